// The types of columns, and how a cell becomes a value of each.

import { describe } from "../../core/describe.ts";
import { invalidArgument } from "../../core/errors.ts";
import { isPlainObject } from "../../core/nest.ts";
import { checkOptions } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import type { NumberReader } from "./numbers.ts";

/** The types that a column may have, by the names that `typeof` gives them. */
export interface CsvTypes {
  /** An empty cell is NaN. */
  number: number;
  /** Whole numbers of any size, which `batch` makes int64. An empty cell is an error. */
  bigint: bigint;
  /** True, yes or 1, and false, no or 0, in any case. An empty cell is an error. */
  boolean: boolean;
  /** An empty cell is the empty string. */
  string: string;
}

/** A column's type, alone or with the value of its empty cells. */
export type CsvColumn =
  keyof CsvTypes | { [Type in keyof CsvTypes]: { type: Type; default?: CsvTypes[Type] } }[keyof CsvTypes];

/** What `csv` gives for each row. */
export type CsvRow<Columns extends Record<string, CsvColumn>> = {
  -readonly [Name in keyof Columns]: CsvTypes[(Columns[Name] extends { type: infer Type } ? Type : Columns[Name]) &
    keyof CsvTypes];
};

export interface TypedColumn {
  readonly name: string;
  readonly type: keyof CsvTypes;
  /** Undefined if a cell must not be empty. */
  readonly whenEmpty: unknown;
}

const TYPE = is.oneOf(["number", "bigint", "boolean", "string"]);
const WHEN_EMPTY: Partial<CsvTypes> = { number: Number.NaN, string: "" };

export function checkColumns(columns: Readonly<Record<string, CsvColumn>> | undefined): TypedColumn[] {
  if (!columns || Object.keys(columns).length === 0) {
    throw invalidArgument('csv: name the columns to read and their types, as in { columns: { age: "number" } }.');
  }
  return Object.entries(columns).map(([name, column]) => {
    const place = `csv: column ${describe(name)}`;
    const full = (isPlainObject(column) ? column : { type: column }) as Exclude<CsvColumn, string>;
    const type = check(`${place}: its type`, full.type, TYPE);
    checkOptions(place, full, { type: TYPE, default: is.satisfying(`a ${type}`, (value) => typeof value === type) });
    return { name, type, whenEmpty: full.default ?? WHEN_EMPTY[type] };
  });
}

const BOOLEANS = new Map(Object.entries({ true: true, yes: true, 1: true, false: false, no: false, 0: false }));

/** Each takes a cell that is not empty. Its errors complete a sentence that starts with the cell. */
export const CELL_READERS: {
  [Type in keyof CsvTypes]: (cell: string, numbers: NumberReader, line: number) => CsvTypes[Type];
} = {
  string: (cell) => cell,
  number: (cell, numbers, line) => Number(numbers.plain(cell, line)),
  bigint(cell, numbers, line) {
    // A spreadsheet shortens a long integer to 1.23E+17, which has lost its last digits.
    const digits = /^([+-]?\d+)(\.0*)?$/.exec(numbers.plain(cell, line))?.[1];
    if (digits === undefined) throw invalidArgument("is not a whole number that is written in full");
    return BigInt(digits);
  },
  boolean(cell) {
    const value = BOOLEANS.get(cell.toLowerCase());
    if (value === undefined) throw invalidArgument("is none of true, false, yes, no, 1 and 0");
    return value;
  },
};
