// Turns the bytes of one CSV file into typed rows. It holds the file's start back until that has shown the layout and,
// if it can, the decimal mark.

import { describe } from "../../core/describe.ts";
import { invalidArgument, messageOf } from "../../core/errors.ts";
import type { FileParser } from "../files.ts";
import { CELL_READERS, type TypedColumn } from "./columns.ts";
import { findLayout, type LayoutRequest, type TableLayout } from "./layout.ts";
import { type DecimalMark, NumberReader } from "./numbers.ts";
import { atLine, countLineEnds, isBlank, MOST_ROW_CHARACTERS, RowSplitter, type TextRow, trimmed } from "./rows.ts";

export interface CsvSettings extends LayoutRequest {
  readonly columns: readonly TypedColumn[];
  readonly decimal: DecimalMark | undefined;
  readonly missing: ReadonlySet<string>;
  readonly encoding: string;
  readonly trim: boolean;
}

type Row = Record<string, unknown>;

const HEAD_CHARACTERS = 2 ** 18;

class Table {
  private readonly splitter: RowSplitter;
  private readonly numbers: NumberReader;
  /** Columns without a name at the end of the header need no cells. */
  private readonly leastCells: number;
  /** Copies of it have their properties already, even one that is called `__proto__`. */
  private readonly blankRow: Row;

  constructor(
    private readonly layout: TableLayout,
    private readonly settings: CsvSettings,
  ) {
    this.splitter = new RowSplitter(layout.separator, settings.skipLines + 1);
    // Where commas separate cells, they are not the decimal mark.
    this.numbers = new NumberReader(settings.decimal, layout.separator === "," ? "." : undefined);
    this.leastCells =
      Math.max(
        layout.header.findLastIndex((name) => name !== ""),
        ...layout.positions,
      ) + 1;
    this.blankRow = Object.fromEntries(settings.names.map((name) => [name, undefined]));
  }

  *read(text: string, isLast: boolean, isHead: boolean): Iterable<Row> {
    const { lastLineAbove } = this.layout;
    const rows = this.splitter
      .split(text, isLast)
      .filter(({ cells, line, flaw }) => line > lastLineAbove && (flaw || !cells.every(isBlank)));
    if (isHead) for (const row of rows) this.noteNumbers(row);
    for (const row of rows) if (!this.repeatsHeader(row)) yield this.convert(row);
  }

  /** As where files were joined. In a table of one column it may be a value. */
  private repeatsHeader({ cells }: TextRow): boolean {
    const { header } = this.layout;
    return this.leastCells > 1 && header.every((name, at) => name === trimmed(cells[at] ?? ""));
  }

  private noteNumbers({ cells, line }: TextRow): void {
    for (const [at, { type }] of this.settings.columns.entries()) {
      if (type === "number" || type === "bigint")
        this.numbers.note(trimmed(cells[this.layout.positions[at]] ?? ""), line);
    }
  }

  private convert({ cells, line, flaw }: TextRow): Row {
    if (flaw) throw atLine(line, flaw);
    const { header, positions, separator } = this.layout;
    if (
      cells.length < this.leastCells ||
      (cells.length > this.leastCells && !cells.slice(header.length).every(isBlank))
    ) {
      const advice = cells.length > header.length ? `. A cell that holds ${describe(separator)} needs quotes` : "";
      throw atLine(
        line,
        `the table has ${this.leastCells} columns, but this row has ${cells.length}: ${describe(cells)}${advice}`,
      );
    }
    const { columns } = this.settings;
    const row = { ...this.blankRow };
    for (let at = 0; at < columns.length; at++)
      row[columns[at].name] = this.valueOf(cells[positions[at]], columns[at], line);
    return row;
  }

  private valueOf(cell: string, { name, type, whenEmpty }: TypedColumn, line: number): unknown {
    const { trim, missing } = this.settings;
    const text = trim || type !== "string" ? trimmed(cell) : cell;
    try {
      if (text !== "" && (type === "string" || !missing.has(text))) return CELL_READERS[type](text, this.numbers, line);
      if (whenEmpty !== undefined) return whenEmpty;
      throw invalidArgument(`is no value, and a ${type} column without a default needs one`);
    } catch (error) {
      throw atLine(line, `${describe(text)} in column ${describe(name)} ${messageOf(error)}`);
    }
  }
}

export class CsvParser implements FileParser<Row> {
  private readonly decoder: TextDecoder;
  private head = "";
  private table: Table | undefined = undefined;
  private linesDecoded = 0;
  private linesSkipped = 0;
  private endedInReturn = false;

  constructor(private readonly settings: CsvSettings) {
    this.decoder = new TextDecoder(settings.encoding, { fatal: true });
  }

  push(bytes: Uint8Array): Iterable<Row> {
    return this.read(this.textOf(bytes), false);
  }

  end(): Iterable<Row> {
    return this.read(this.textOf(undefined), true);
  }

  private read(text: string, isLast: boolean): Iterable<Row> {
    if (this.table) return this.table.read(text, isLast, false);
    this.head += this.afterSkipped(text);
    const isWhole = isLast || this.head.length > MOST_ROW_CHARACTERS;
    const hasEnough = this.head.length >= HEAD_CHARACTERS && this.linesDecoded > this.settings.skipLines + 1;
    if (!hasEnough && !isWhole) return [];
    this.table = new Table(findLayout(this.head, isWhole, this.settings), this.settings);
    return this.table.read(this.head, isLast, true);
  }

  /** Skipped lines are not parsed, so they may hold anything. */
  private afterSkipped(text: string): string {
    let start = 0;
    for (; this.linesSkipped < this.settings.skipLines; this.linesSkipped++) {
      start = text.indexOf("\n", start) + 1;
      if (start === 0) return "";
    }
    return text.slice(start);
  }

  /** With a line feed for every kind of line end, of which one file may have several. */
  private textOf(bytes: Uint8Array | undefined): string {
    const decoded = this.decode(bytes);
    const text = (this.endedInReturn ? decoded.replace(/^\n/, "") : decoded).replace(/\r\n?/g, "\n");
    if (decoded !== "") this.endedInReturn = decoded.endsWith("\r");
    this.linesDecoded += countLineEnds(text);
    return text;
  }

  private decode(bytes: Uint8Array | undefined): string {
    try {
      return this.decoder.decode(bytes, { stream: bytes !== undefined });
    } catch (cause) {
      throw invalidArgument(
        `at or after line ${this.linesDecoded + 1}: the text is not ${this.decoder.encoding}. ` +
          'Save the file as UTF-8, or give the option encoding, such as "windows-1252" or "utf-16le".',
        { cause },
      );
    }
  }
}
