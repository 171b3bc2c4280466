// Finds where a file's table starts and what separates its cells. The columns that were asked for settle both: the
// header is the row that has their names, under the separator that brings them out.

import { describe } from "../../core/describe.ts";
import { invalidArgument } from "../../core/errors.ts";
import { atLine, isBlank, RowSplitter, type TextRow, trimmed } from "./rows.ts";

export interface TableLayout {
  readonly separator: string;
  /** The rows that start on this line or before it are not data. */
  readonly lastLineAbove: number;
  /** The name of each column of the file. */
  readonly header: readonly string[];
  /** Where the wanted columns are among those. */
  readonly positions: readonly number[];
}

export interface LayoutRequest {
  readonly names: readonly string[];
  readonly separator: string | undefined;
  /** The names of a file that has no header. */
  readonly header: readonly string[] | undefined;
  readonly skipLines: number;
}

const SEPARATORS = [",", ";", "\t", "|"];
/** For a file of one column, in which a comma is part of a value. */
const NO_SEPARATOR = "\x1f";
const MOST_ROWS_ABOVE_HEADER = 100;
/** Excel reads this from a file's first line. */
const SEPARATOR_LINE = /^"?sep=(.)"?[ ,;\t]*\n/i;

interface Candidate extends TextRow {
  readonly separator: string;
}

const widthOf = ({ cells }: TextRow): number => cells.filter((cell) => !isBlank(cell)).length;

/** What is left of a name without the differences that editing a spreadsheet brings. */
const looseName = (name: string): string =>
  name
    .normalize()
    .toLowerCase()
    .replace(/[\s_-]+/g, " ")
    .trim();

function positionsOf(name: string, header: readonly string[]): number[] {
  const where = (matches: (cell: string) => boolean): number[] =>
    header.flatMap((cell, at) => (matches(cell) ? [at] : []));
  const exact = where((cell) => cell === name);
  return exact.length > 0 ? exact : where((cell) => looseName(cell) === looseName(name));
}

function noHeader(rows: readonly Candidate[], missingFrom: (row: TextRow) => string[]): Error {
  const [nearest] = rows.toSorted((a, b) => missingFrom(a).length - missingFrom(b).length || widthOf(b) - widthOf(a));
  if (!nearest) return invalidArgument("the file is empty, so it has no header.");
  const missing = missingFrom(nearest).map(describe).join(", ");
  const found = nearest.cells.slice(0, 100).map(trimmed).map(describe).join(", ");
  return atLine(
    nearest.line,
    `no column is named ${missing}. This row has ${found}. If the file has no header, name its columns with the option header`,
  );
}

function fromHeader(rows: readonly Candidate[], names: readonly string[]): TableLayout {
  const missingFrom = ({ cells }: TextRow): string[] => {
    const header = cells.map(trimmed);
    return names.filter((name) => positionsOf(name, header).length === 0);
  };
  const inOrder = rows.toSorted((a, b) => a.line - b.line || widthOf(b) - widthOf(a));
  const fits = (row: TextRow): boolean => !row.flaw && missingFrom(row).length === 0;
  // A lone name may be the title of a table that has a column of that name.
  const row = inOrder.find((one) => widthOf(one) > 1 && fits(one)) ?? inOrder.find(fits);
  if (!row) throw noHeader(inOrder, missingFrom);
  const header = row.cells.map(trimmed);
  const positions = names.map((name) => {
    const [position, second] = positionsOf(name, header);
    if (second === undefined) return position;
    throw atLine(row.line, `columns ${position + 1} and ${second + 1} are both named ${describe(name)}`);
  });
  return { separator: row.separator, lastLineAbove: row.line, header, positions };
}

function withoutHeader(
  firstRows: readonly Candidate[],
  names: readonly string[],
  header: readonly string[],
): TableLayout {
  const fitting = firstRows.filter(
    ({ cells }) => cells.length >= header.length && cells.slice(header.length).every(isBlank),
  );
  const [row = firstRows.toSorted((a, b) => b.cells.length - a.cells.length)[0], rival] = fitting;
  if (rival && header.length > 1) {
    const both = `${describe(row.separator)} or ${describe(rival.separator)}`;
    throw atLine(row.line, `the separator could be ${both}. Say which with the option separator`);
  }
  const positions = names.map((name) => header.indexOf(name));
  return { separator: row?.separator ?? NO_SEPARATOR, lastLineAbove: (row?.line ?? Infinity) - 1, header, positions };
}

/** @param head The start of what follows the skipped lines, or all of it if `isWhole`. */
export function findLayout(head: string, isWhole: boolean, request: LayoutRequest): TableLayout {
  const declared = SEPARATOR_LINE.exec(head)?.[1];
  const known = request.separator ?? declared;
  const firstLine = request.skipLines + 1;
  const readings = (known ? [known] : SEPARATORS).map((separator) =>
    new RowSplitter(separator, firstLine)
      .split(head, isWhole)
      .filter(({ cells, line }) => !(declared && line === firstLine) && !cells.every(isBlank))
      .slice(0, request.header ? 1 : MOST_ROWS_ABOVE_HEADER + 1)
      .map((row) => ({ ...row, separator })),
  );
  const { names, header } = request;
  const layout = header ? withoutHeader(readings.flat(), names, header) : fromHeader(readings.flat(), names);
  return layout.header.length === 1 && !known ? { ...layout, separator: NO_SEPARATOR } : layout;
}
