// Parses a `dense` attribute, which is a tensor: nested lists, one element that fills it, or its bytes in hex.

import { sameItems } from "../../core/arrays.ts";
import { toIntegers } from "../../core/convert.ts";
import { call, rootInterpreter, withInterpreter } from "../../core/dispatch.ts";
import {
  bytesPerElement,
  type DType,
  integerRange,
  isComplex,
  isFloat,
  isInteger,
  realPartOf,
} from "../../core/dtype.ts";
import { decodeText, readNumbers } from "../../core/elements.ts";
import { fromBytes, fromElements } from "../../core/literal.ts";
import type { TensorType } from "../../core/op.ts";
import { checkConcreteShape, elementCount, isFullyKnown, type Shape, showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { MOST_REPEATED_ELEMENTS } from "../../graphdef/import/constant.ts";
import type { Scanner } from "./scanner.ts";

export const NUMBER = /0x[\da-f]+|-?\d+(\.\d*(e[+-]?\d+)?)?/iy;

/** A number or a truth value as it was written, or the bytes of a string. Its type comes only after it. */
type Part = string | Uint8Array;

/** Hex digits stand for the bits of the float. */
export function floatOf(scanner: Scanner, text: string, dtype: DType): number {
  if (!isFloat(dtype) || !/^-?\d/.test(text)) throw scanner.failure(`${text} is not a ${dtype}`);
  if (!text.startsWith("0x")) return Number(text);
  const size = bytesPerElement(dtype);
  if (BigInt(text) >> BigInt(8 * size)) throw scanner.failure(`${text} has too many bits for a ${dtype}`);
  const bytes = new Uint8Array(BigUint64Array.of(BigInt(text)).buffer, 0, size);
  return readNumbers(fromBytes(bytes, { dtype, shape: [] }).storage, dtype)[0];
}

function elementOf(scanner: Scanner, part: Part, dtype: DType): unknown {
  if (typeof part !== "string") {
    if (dtype === "string") return part;
    throw scanner.failure(`a string is not a ${dtype}`);
  }
  if (dtype === "bool" && /^(true|false|0|1)$/.test(part)) return part === "true" || part === "1";
  if (!isInteger(dtype)) return floatOf(scanner, part, dtype);
  const { min, max } = integerRange(dtype);
  const value = /^(-?\d+|0x\w+)$/.test(part) ? BigInt(part) : undefined;
  if (value === undefined || value < min || value > max) throw scanner.failure(`${part} is not a ${dtype}`);
  return value;
}

/** Adds the parts of a literal to `parts`, and gives the shape in which they were nested. */
function parseLiteral(scanner: Scanner, parts: Part[]): Shape {
  if (scanner.sees("[")) {
    const shapes = scanner.list("[", "]", () => parseLiteral(scanner, parts));
    if (shapes.some((shape) => !sameItems(shape, shapes[0]))) throw scanner.failure("a tensor is ragged");
    return [shapes.length, ...(shapes[0] ?? [])];
  }
  const parseScalar = (): Part => scanner.match(NUMBER) ?? scanner.require(/true|false/y, "an element");
  if (scanner.sees("(")) for (const part of scanner.list("(", ")", parseScalar)) parts.push(part);
  else parts.push(scanner.sees('"') ? scanner.string() : parseScalar());
  return [];
}

function fromHex(scanner: Scanner, text: string, dtype: DType, shape: Shape): Tensor {
  if (!/^0x[\da-f]*$/i.test(text) || text.length % 2 !== 0) throw scanner.failure("a tensor's bytes are not in hex");
  const bytes = new Uint8Array(text.length / 2 - 1);
  for (let at = 0; at < bytes.length; at++) bytes[at] = Number.parseInt(text.slice(2 * at + 2, 2 * at + 4), 16);
  const count = elementCount(shape);
  if (dtype === "bool" && bytes.length === Math.ceil(count / 8)) {
    const bits = Uint8Array.from({ length: count }, (_, at) => (bytes[at >> 3] >> (at % 8)) & 1);
    return fromElements(dtype, shape, bits);
  }
  return fromBytes(bytes, { dtype, shape: bytes.length === bytesPerElement(dtype) ? [] : shape });
}

function fromParts(scanner: Scanner, parts: readonly Part[], nesting: Shape, dtype: DType): Tensor {
  if (parts.length !== elementCount(nesting) * (isComplex(dtype) ? 2 : 1)) {
    throw scanner.failure(`the elements do not make a tensor of ${dtype}`);
  }
  const elements = parts.map((part) => elementOf(scanner, part, realPartOf(dtype)));
  return fromElements(dtype, nesting, elements);
}

/** A large tensor with one value throughout. It is never written out. */
export interface Splat {
  readonly element: Tensor;
  readonly shape: Shape;
}

export type DenseAttribute =
  { readonly kind: "tensor"; readonly value: Tensor } | { readonly kind: "splat"; readonly value: Splat };

/** Reads what follows "dense<". */
export function parseDense(scanner: Scanner, parseType: () => TensorType): DenseAttribute {
  const parts: Part[] = [];
  const nesting = scanner.sees(">") ? [0] : parseLiteral(scanner, parts);
  scanner.expect(">");
  scanner.expect(":");
  const { dtype, shape } = parseType();
  if (!isFullyKnown(shape)) throw scanner.failure("a tensor's shape must be known");
  if (elementCount(checkConcreteShape(shape)) === 0 && parts.length === 0) {
    return { kind: "tensor", value: fromElements(dtype, shape, []) };
  }
  if (nesting.length > 0 && !sameItems(nesting, shape)) {
    throw scanner.failure(`elements of shape ${showShape(nesting)} do not make a tensor of ${showShape(shape)}`);
  }
  const [first] = parts;
  const isHex = nesting.length === 0 && first instanceof Uint8Array && dtype !== "string";
  const given = isHex ? fromHex(scanner, decodeText(first), dtype, shape) : fromParts(scanner, parts, nesting, dtype);
  if (sameItems(given.sizes, shape)) return { kind: "tensor", value: given };
  if (elementCount(shape) > MOST_REPEATED_ELEMENTS) return { kind: "splat", value: { element: given, shape } };
  return {
    kind: "tensor",
    value: withInterpreter(rootInterpreter(), "dense", () => call("Fill", [toIntegers(shape), given])),
  };
}
