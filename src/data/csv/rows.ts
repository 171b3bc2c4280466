// Cuts text into rows of cells with Papa Parse, and numbers their lines.

import Papa from "papaparse";
import { invalidArgument } from "../../core/errors.ts";

export interface TextRow {
  readonly cells: readonly string[];
  /** Where it starts, from 1. */
  readonly line: number;
  /** Why its cells cannot be trusted. */
  readonly flaw: string | undefined;
}

/** Without a limit, one stray quote would bring the rest of the file into memory. */
export const MOST_ROW_CHARACTERS = 2 ** 23;

const FLAWS: Readonly<Record<string, string>> = {
  MissingQuotes: "a quote opens a cell, and none closes it",
  InvalidQuotes: 'a quoted cell goes on after its closing quote. A quote within such a cell is written as ""',
};

export const atLine = (line: number, problem: string): Error => invalidArgument(`line ${line}: ${problem}.`);

export function countLineEnds(text: string): number {
  let count = 0;
  for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) count++;
  return count;
}

export class RowSplitter {
  private readonly parser: Papa.Parser;
  /** The start of a row whose end has not come yet. */
  private unfinished = "";

  constructor(
    separator: string,
    private line: number,
  ) {
    this.parser = new Papa.Parser({ delimiter: separator, newline: "\n" });
  }

  /** @param more Text whose lines end in line feeds. */
  split(more: string, isLast: boolean): TextRow[] {
    if (this.unfinished.length > MOST_ROW_CHARACTERS) {
      throw atLine(
        this.line,
        `the row has more than ${MOST_ROW_CHARACTERS} characters, so a closing quote may be missing`,
      );
    }
    const text = this.unfinished + more;
    const { data, errors, meta }: Papa.ParseResult<string[]> = this.parser.parse(text, 0, !isLast);
    this.unfinished = text.slice(meta.cursor);
    const flaws = new Map(errors.toReversed().map(({ row, code }) => [row, FLAWS[code]]));
    const hasQuotes = text.includes('"');
    return data.map((cells, at) => {
      const row = { cells, line: this.line++, flaw: flaws.get(at) };
      if (hasQuotes) for (const cell of cells) this.line += countLineEnds(cell);
      return row;
    });
  }
}

/** A cell without its padding. After a space, the parser has taken a cell's quotes for part of its text. */
export function trimmed(cell: string): string {
  const text = cell.trim();
  const isQuoted = text.length > 1 && cell[0] !== '"' && text[0] === '"' && text.endsWith('"');
  return isQuoted ? text.slice(1, -1).replaceAll('""', '"') : text;
}

export const isBlank = (cell: string): boolean => cell.trim() === "";
