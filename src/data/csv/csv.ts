// The source for CSV files, and its options.

import { describe } from "../../core/describe.ts";
import { invalidArgument } from "../../core/errors.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import { TEXT_LIST } from "../../formats/options.ts";
import type { PathLike } from "../../io/paths.ts";
import type { Dataset } from "../dataset.ts";
import { fileDataset } from "../files.ts";
import { type CsvColumn, type CsvRow, checkColumns } from "./columns.ts";
import { CsvParser } from "./parser.ts";

/** For `csv`. */
export interface CsvOptions<Columns extends Record<string, CsvColumn> = Record<string, CsvColumn>> {
  /** The columns to read, by their names in the header. The file may have others, in any order. */
  columns: Columns;
  /** For a file without a header: the names of all its columns. */
  header?: readonly string[];
  /** By default the comma, semicolon, tab or bar under which the header has the columns. */
  separator?: string;
  /** The decimal mark; the other of the two then groups thousands. By default the file's numbers must show it. */
  decimal?: "." | ",";
  /** What counts as an empty cell, except in a string column. By default NA, N/A, n/a, #N/A, NaN, nan, null and NULL. */
  missing?: readonly string[];
  /** How many lines to pass over first. Those above a header are passed over anyway. */
  skipLines?: number;
  /** A name that `TextDecoder` knows. "utf-8" by default. */
  encoding?: string;
  /** Whether strings lose the spaces around them. True by default. */
  trim?: boolean;
}

const USUAL_MISSING = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL"];

function isEncoding(name: unknown): boolean {
  try {
    return typeof name === "string" && Boolean(new TextDecoder(name));
  } catch {
    return false;
  }
}

const CSV_RULES = {
  columns: is.plainObject,
  header: TEXT_LIST,
  separator: is.satisfying(
    "one character other than a quote or a line end",
    (value) => typeof value === "string" && /^[^"\r\n\ufeff]$/.test(value),
  ),
  decimal: is.satisfying('"." or ","', (value) => value === "." || value === ","),
  missing: TEXT_LIST,
  skipLines: is.integer(0),
  encoding: is.satisfying('the name of an encoding, such as "windows-1252"', isEncoding),
  trim: is.flag,
};

/** The rows of a CSV file, or of several in turn, each as an object with the values of `columns`. */
export function csv<const Columns extends Record<string, CsvColumn>>(
  paths: PathLike | readonly PathLike[],
  options: CsvOptions<Columns>,
  ...surplus: []
): Dataset<CsvRow<Columns>> {
  checkNoSurplus("csv", surplus);
  const {
    separator,
    decimal,
    skipLines = 0,
    encoding = "utf-8",
    trim = true,
  } = checkOptions("csv", options, CSV_RULES);
  const columns = checkColumns(options.columns);
  const names = columns.map(({ name }) => name);
  const header = options.header && [...options.header];
  const stray = header && names.find((name) => header.filter((one) => one === name).length !== 1);
  if (stray !== undefined)
    throw invalidArgument(`csv: header must name the column ${describe(stray)} once, but is ${describe(header)}.`);
  const missing = new Set(options.missing ?? USUAL_MISSING);
  const settings = { columns, names, header, separator, decimal, missing, skipLines, encoding, trim };
  return fileDataset("csv", paths, () => new CsvParser(settings)) as Dataset<CsvRow<Columns>>;
}
