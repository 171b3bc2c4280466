// Ops that turn other values into strings and back.

import { INEXACT, isComplex, isInteger, isSignedInteger, NUMBERS } from "../../core/dtype.ts";
import { byteKey, encodeText, fromByteKey } from "../../core/elements.ts";
import { invalidArgument } from "../../core/errors.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import type { HostTensor } from "../../runtime/host.ts";
import { checkByteCount, mapStrings, rewriteStrings, showBytes } from "./bytes.ts";
import { elementParser } from "./numbers.ts";
import { formatFloat, formatInteger, formatText, type NumberFormat } from "./printf.ts";
import { StringsWriter } from "./strings-writer.ts";

const DEFAULT_PRECISION = 6;
const USUAL_LENGTH = 8;
const ZERO_DIGIT = 48;

/** Ids are most of what is turned to text, and this makes no object for one. */
function addDigits(writer: StringsWriter, whole: number): void {
  let length = 1;
  for (let power = 10; power <= whole; power *= 10) length++;
  const start = writer.claim(length);
  for (let at = start + length - 1, rest = whole; at >= start; at--) {
    const tens = (rest / 10) | 0;
    writer.bytes[at] = ZERO_DIGIT + rest - 10 * tens;
    rest = tens;
  }
}

function elementText(input: HostTensor, at: number, format: NumberFormat): string {
  const { dtype } = input;
  if (dtype === "string") return formatText(byteKey(input.strings[at]), format);
  if (dtype === "bool") return input.data[at] ? "true" : "false";
  if (isInteger(dtype)) return formatInteger(input.data[at], isSignedInteger(dtype), format);
  const floatAt = (position: number): string => formatFloat(input.numbers[position], format);
  return isComplex(dtype) ? `(${floatAt(2 * at)},${floatAt(2 * at + 1)})` : floatAt(at);
}

defineOp("AsString", {
  inputs: { input: "T" },
  outputs: { output: "string" },
  attrs: {
    T: attr.type([...NUMBERS, "bool", "string"]),
    precision: attr.int(-1),
    scientific: attr.bool(false),
    shortest: attr.bool(false),
    width: attr.int(-1),
    fill: attr.choice(["", " ", "+", "-", "0", "#"], ""),
  },
  shape: ({ input }, { T, precision, scientific, shortest }) => {
    if (scientific && shortest) throw invalidArgument("choose scientific or shortest notation, not both.");
    if (!INEXACT.includes(T) && (scientific || shortest || (precision >= 0 && T !== "string"))) {
      throw invalidArgument(`precision, scientific and shortest are for floats, but the input is ${T}.`);
    }
    return input.shape;
  },
  host: ({ input }, { precision, scientific, shortest, width, fill }) => {
    checkByteCount(input.size * Math.max(width, precision));
    const format: NumberFormat = {
      notation: scientific ? "scientific" : shortest ? "shortest" : "fixed",
      precision: precision < 0 ? DEFAULT_PRECISION : precision,
      flag: fill,
      width,
    };
    const { size, shape, dtype } = input;
    const writer = new StringsWriter(size, size * Math.max(width, USUAL_LENGTH));
    const wholeNumbers = isInteger(dtype) && width <= 0 && fill === "" ? input.numbers : undefined;
    for (let at = 0; at < size; at++) {
      if (wholeNumbers && wholeNumbers[at] >= 0 && wholeNumbers[at] < 2 ** 31) addDigits(writer, wholeNumbers[at] | 0);
      else writer.addText(elementText(input, at, format));
      writer.endString();
    }
    return { shape, data: writer.finish() };
  },
  grad: null,
});

defineOp("StringToNumber", {
  inputs: { string_tensor: "string" },
  outputs: { output: "out_type" },
  attrs: { out_type: attr.type(["float32", "float64", "int32", "int64", "uint32", "uint64"], "float32") },
  shape: ({ string_tensor }) => string_tensor.shape,
  host: ({ string_tensor }, { out_type }) => mapStrings(string_tensor, elementParser(out_type)),
  grad: null,
});

// TensorFlow's base64 is the web-safe one, with "-" and "_" for "+" and "/". They are swapped as bytes, since replacing
// them in text takes an object for each.
const [PLUS, SLASH, MINUS, UNDERSCORE, EQUALS] = encodeText("+/-_=");
const toWebSafe = (byte: number): number => (byte === PLUS ? MINUS : byte === SLASH ? UNDERSCORE : byte);
const fromWebSafe = (byte: number): number => (byte === MINUS ? PLUS : byte === UNDERSCORE ? SLASH : byte);

function withoutPadding(bytes: Uint8Array): Uint8Array {
  if (bytes.length % 4 > 0 || bytes.at(-1) !== EQUALS) return bytes;
  return bytes.subarray(0, bytes.at(-2) === EQUALS ? -2 : -1);
}

defineOp("EncodeBase64", {
  inputs: { input: "string" },
  outputs: { output: "string" },
  attrs: { pad: attr.bool(false) },
  shape: ({ input }) => input.shape,
  host: ({ input }, { pad }) =>
    rewriteStrings(input, (bytes) => {
      const padded = fromByteKey(btoa(byteKey(bytes)));
      return (pad ? padded : withoutPadding(padded)).map(toWebSafe);
    }),
  grad: null,
});

defineOp("DecodeBase64", {
  inputs: { input: "string" },
  outputs: { output: "string" },
  shape: ({ input }) => input.shape,
  host: ({ input }) =>
    rewriteStrings(input, (bytes) => {
      const digits = withoutPadding(bytes);
      if (digits.length % 4 === 1 || /[^\w-]/.test(byteKey(digits))) {
        throw invalidArgument(`${showBytes(bytes)} is not web-safe base64, which has letters, digits, "-" and "_".`);
      }
      return fromByteKey(atob(byteKey(digits.map(fromWebSafe))));
    }),
  grad: null,
});
