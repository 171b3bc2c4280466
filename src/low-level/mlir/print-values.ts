// Prints types and attribute values as MLIR.

import { times } from "../../core/arrays.ts";
import { bytesPerElement, type DType, holdsObjects, isComplex, isFloat, realPartOf } from "../../core/dtype.ts";
import { decodeText, encodeText, readElements } from "../../core/elements.ts";
import { unimplemented } from "../../core/errors.ts";
import type { AttrDef, ScalarAttrKind, TensorType } from "../../core/op.ts";
import { shortestFloat32 } from "../../core/print.ts";
import { elementCount, isKnown, type Shape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { ELEMENT_TYPES, INFINITY_BITS, quote } from "./syntax.ts";

/** A larger tensor is written as its bytes, which is shorter and much faster to read. */
const MOST_LISTED_ELEMENTS = 100;

const HEX_DIGITS = encodeText("0123456789ABCDEF");

const printSizes = (shape: Shape | null): string[] => shape?.map((size) => (isKnown(size) ? `${size}` : "?")) ?? ["*"];

export function printType({ dtype, shape, contents }: TensorType): string {
  const held = dtype === "resource" && contents ? `<${printType(contents)}>` : "";
  return `tensor<${[...printSizes(shape), ELEMENT_TYPES[dtype]].join("x")}${held}>`;
}

export const printSymbol = (name: string): string => `@${/^[a-z_]\w*$/i.test(name) ? name : quote(name)}`;

function printNonFinite(value: number, dtype: DType): string {
  const infinity = INFINITY_BITS[dtype] as bigint;
  const sign = value < 0 ? 1n << BigInt(8 * bytesPerElement(dtype) - 1) : 0n;
  // A quiet NaN also has the first bit after the exponent.
  const bits = Number.isNaN(value) ? infinity | (infinity >> 1n) : infinity | sign;
  return `0x${bits.toString(16).toUpperCase()}`;
}

function printFloat(value: number, dtype: DType): string {
  if (!Number.isFinite(value)) return printNonFinite(value, dtype);
  if (Object.is(value, -0)) return "-0.0";
  const text = String(dtype === "float64" ? value : shortestFloat32(value));
  // Without a point MLIR would read an integer.
  return text.includes(".") ? text : text.replace(/e|$/, ".0$&");
}

function printElements({ dtype, storage, sizes }: Tensor): string[] {
  if (dtype === "string") return (storage.objects as Uint8Array[]).map(quote);
  const part = realPartOf(dtype);
  const parts = Array.from(readElements(storage, dtype) as ArrayLike<number>, (value) => {
    if (isFloat(part)) return printFloat(value, part);
    return String(dtype === "bool" ? value !== 0 : value);
  });
  return isComplex(dtype) ? times(elementCount(sizes), (at) => `(${parts[2 * at]},${parts[2 * at + 1]})`) : parts;
}

function printBytes(bytes: Uint8Array): string {
  const digits = new Uint8Array(2 * bytes.length);
  for (let at = 0; at < bytes.length; at++) {
    digits[2 * at] = HEX_DIGITS[bytes[at] >> 4];
    digits[2 * at + 1] = HEX_DIGITS[bytes[at] & 15];
  }
  return decodeText(digits);
}

function printContent(tensor: Tensor): string {
  const { dtype, sizes, storage } = tensor;
  if (dtype !== "string" && holdsObjects(dtype)) throw unimplemented(`a ${dtype} tensor cannot be stored.`);
  const count = elementCount(sizes);
  if (count === 0) return "";
  // MLIR packs booleans differently from one version to the next, so they are always listed.
  if (count > MOST_LISTED_ELEMENTS && dtype !== "string" && dtype !== "bool") {
    return `"0x${printBytes(storage.bytes())}"`;
  }
  const elements = printElements(tensor);
  let next = 0;
  const nest = (axis: number): string =>
    axis === sizes.length ? elements[next++] : `[${times(sizes[axis], () => nest(axis + 1)).join(", ")}]`;
  return nest(0);
}

/** A function is given by its name. */
const PRINTERS: Record<ScalarAttrKind, (value: never) => string> = {
  string: quote,
  int: (value: number | bigint) => `${BigInt(value)} : i64`,
  float: (value: number) => `${printFloat(value, "float32")} : f32`,
  bool: String,
  type: (value: DType) => ELEMENT_TYPES[value],
  shape: (value: Shape | null) => `#tf_type.shape<${printSizes(value).join("x")}>`,
  tensor: (value: Tensor) => `dense<${printContent(value)}> : ${printType(value.type)}`,
  func: printSymbol,
};

export function printAttr(value: unknown, { kind, isList }: AttrDef): string {
  const print = PRINTERS[kind];
  return isList ? `[${(value as never[]).map((item) => print(item)).join(", ")}]` : print(value as never);
}
