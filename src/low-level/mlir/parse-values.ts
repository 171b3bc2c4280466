// Parses MLIR's types and attribute values.

import { ALL_DTYPES, type DType, INTEGERS } from "../../core/dtype.ts";
import { decodeText } from "../../core/elements.ts";
import type { ScalarAttrKind, TensorType } from "../../core/op.ts";
import { checkSizes, type Shape, UNKNOWN } from "../../core/shape.ts";
import { type DenseAttribute, floatOf, NUMBER, parseDense } from "./parse-dense.ts";
import { IDENTIFIER, type Scanner } from "./scanner.ts";
import { ELEMENT_TYPES } from "./syntax.ts";

export interface MlirSignature {
  readonly inputs: readonly TensorType[];
  readonly outputs: readonly TensorType[];
}

export type Dictionary = ReadonlyMap<string, Attribute>;

/** A value of one of an op's kinds is in the form that ops take, except that a function is its name. */
export type Attribute =
  | { readonly kind: ScalarAttrKind; readonly value: unknown }
  | DenseAttribute
  | { readonly kind: "list"; readonly value: readonly Attribute[] }
  | { readonly kind: "dictionary"; readonly value: Dictionary }
  | { readonly kind: "signature"; readonly value: MlirSignature };

const DTYPES = new Map(ALL_DTYPES.map((dtype) => [ELEMENT_TYPES[dtype], dtype]));
const ELEMENT_TYPE = /complex<\w+>|!?[a-z][\w.]*/y;

function parseElementType(scanner: Scanner): DType {
  const name = scanner.require(ELEMENT_TYPE, "a type or a value");
  const dtype = DTYPES.get(name);
  if (!dtype) throw scanner.failure(`${name} is not a supported element type`);
  return dtype;
}

/** Reads "2x?x" or "*x". The last "x" may be missing. */
function parseSizes(scanner: Scanner): Shape | null {
  if (scanner.match(/\*x?/y)) return null;
  const size = /(\d+|\?)x?/y;
  const sizes: number[] = [];
  for (let text = scanner.match(size); text; text = scanner.match(size)) {
    sizes.push(text.startsWith("?") ? UNKNOWN : Number.parseInt(text, 10));
  }
  return checkSizes(sizes);
}

export function parseType(scanner: Scanner): TensorType {
  scanner.expect("tensor<");
  const shape = parseSizes(scanner);
  const dtype = parseElementType(scanner);
  const [contents] = scanner.sees("<") ? scanner.list("<", ">", () => parseType(scanner)) : [];
  scanner.expect(">");
  return { dtype, shape, contents: dtype === "resource" ? contents : undefined };
}

/** One type, or several in parentheses, where those of a function may have attributes. */
export function parseResultTypes(scanner: Scanner): TensorType[] {
  if (!scanner.sees("(")) return [parseType(scanner)];
  return scanner.list("(", ")", () => {
    const type = parseType(scanner);
    parseDictionary(scanner);
    return type;
  });
}

export function parseSignature(scanner: Scanner): MlirSignature {
  const inputs = scanner.list("(", ")", () => parseType(scanner));
  scanner.expect("->");
  return { inputs, outputs: parseResultTypes(scanner) };
}

/** A bare word or a string. */
export function parseName(scanner: Scanner): string {
  return scanner.sees('"') ? decodeText(scanner.string()) : scanner.require(IDENTIFIER, "a name");
}

function parseNumber(scanner: Scanner, text: string): Attribute {
  const unstated = text.includes(".") ? "float64" : "int64";
  const dtype = scanner.accept(":") ? parseElementType(scanner) : unstated;
  if (!INTEGERS.includes(dtype)) return { kind: "float", value: floatOf(scanner, text, dtype) };
  const value = /^(-?\d+|0x\w+)$/.test(text) ? BigInt(text) : undefined;
  if (value === undefined || value !== BigInt.asIntN(64, value)) throw scanner.failure(`${text} is not an int64`);
  return { kind: "int", value };
}

function parseAttribute(scanner: Scanner): Attribute {
  const next = (): Attribute => parseAttribute(scanner);
  if (scanner.sees('"')) return { kind: "string", value: parseName(scanner) };
  if (scanner.accept("@")) return { kind: "func", value: parseName(scanner) };
  if (scanner.sees("[")) return { kind: "list", value: scanner.list("[", "]", next) };
  if (scanner.match(/array<\w+/y)) {
    return { kind: "list", value: scanner.accept(">") ? [] : scanner.list(":", ">", next) };
  }
  if (scanner.sees("{")) return { kind: "dictionary", value: parseDictionary(scanner) };
  if (scanner.sees("(")) return { kind: "signature", value: parseSignature(scanner) };
  if (scanner.accept("dense<")) return parseDense(scanner, () => parseType(scanner));
  if (scanner.accept("#tf_type.shape<")) {
    const value = parseSizes(scanner);
    scanner.expect(">");
    return { kind: "shape", value };
  }
  const truth = scanner.match(/(true|false|unit)\b/y);
  if (truth) return { kind: "bool", value: truth !== "false" };
  const number = scanner.match(NUMBER);
  return number ? parseNumber(scanner, number) : { kind: "type", value: parseElementType(scanner) };
}

/** Empty if none stands here. A name without a value is true. */
export function parseDictionary(scanner: Scanner): Dictionary {
  const parseEntry = (): [string, Attribute] => [
    parseName(scanner),
    scanner.accept("=") ? parseAttribute(scanner) : { kind: "bool", value: true },
  ];
  return new Map(scanner.sees("{") ? scanner.list("{", "}", parseEntry) : []);
}
