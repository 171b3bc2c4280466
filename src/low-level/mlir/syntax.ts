// What the printer and the parser of MLIR's `tf` dialect agree on.

import type { DType } from "../../core/dtype.ts";
import { encodeText } from "../../core/elements.ts";

export const ELEMENT_TYPES: Readonly<Record<DType, string>> = {
  float16: "f16",
  bfloat16: "bf16",
  float32: "f32",
  float64: "f64",
  complex64: "complex<f32>",
  complex128: "complex<f64>",
  int8: "i8",
  int16: "i16",
  int32: "i32",
  int64: "i64",
  uint8: "ui8",
  uint16: "ui16",
  uint32: "ui32",
  uint64: "ui64",
  bool: "i1",
  string: "!tf_type.string",
  resource: "!tf_type.resource",
  variant: "!tf_type.variant",
};

/** The argument attribute that holds a parameter's name. */
export const PARAMETER_NAME = "tf._user_specified_name";

/** The dialect has one op for each of these, whose attribute `is_stateless` tells the two forms apart. */
export const CONTROL_FLOW: readonly string[] = ["If", "Case", "While"];

/** MLIR has no word for an infinity or a NaN: it writes the bits. These are the bits of positive infinity. */
export const INFINITY_BITS: Readonly<Partial<Record<DType, bigint>>> = {
  float16: 0x7c00n,
  bfloat16: 0x7f80n,
  float32: 0x7f80_0000n,
  float64: 0x7ff0_0000_0000_0000n,
};

const hexOf = (byte: number): string => byte.toString(16).toUpperCase().padStart(2, "0");

/** A string literal. Every byte that is not plain ASCII is written as a backslash and two hex digits. */
export function quote(text: string | Uint8Array): string {
  const characters = Array.from(typeof text === "string" ? encodeText(text) : text, (byte) => {
    const character = String.fromCharCode(byte);
    return character < " " || character > "~" || '"\\'.includes(character) ? `\\${hexOf(byte)}` : character;
  });
  return `"${characters.join("")}"`;
}
