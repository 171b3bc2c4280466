// Reads numbers from strings, by the rules that TensorFlow uses in StringToNumber, CSV fields and vocabulary files.

import { type DType, integerRange, isBigInteger, isFloat } from "../../core/dtype.ts";
import { byteKey } from "../../core/elements.ts";
import { invalidArgument } from "../../core/errors.ts";
import { showBytes, stripSpaces } from "./bytes.ts";

const INTEGER = /^[+-]?\d+$/;
const DECIMAL = /^(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/;
const HEXADECIMAL = /^0x(?=\.?[\da-f])([\da-f]*)(?:\.([\da-f]*))?(?:p([+-]?\d+))?$/;

function parseMagnitude(text: string): number | undefined {
  if (DECIMAL.test(text)) return Number(text);
  if (text === "inf" || text === "infinity") return Number.POSITIVE_INFINITY;
  if (/^nan(?:\(\w*\))?$/.test(text)) return Number.NaN;
  const match = HEXADECIMAL.exec(text);
  if (!match) return undefined;
  const [, whole, fraction = "", exponent = "0"] = match;
  const significand = Number.parseInt(whole + fraction, 16);
  const twos = Number(exponent) - 4 * fraction.length;
  // In two steps, since the power alone may overflow or vanish where the product does not.
  return significand && significand * 2 ** Math.floor(twos / 2) * 2 ** Math.ceil(twos / 2);
}

function parseReal(text: string): number | undefined {
  const magnitude = parseMagnitude(text.toLowerCase().replace(/^[+-]/, ""));
  return magnitude !== undefined && text.startsWith("-") ? -magnitude : magnitude;
}

function integerParser(dtype: DType): (text: string) => number | bigint | undefined {
  const { min, max } = integerRange(dtype);
  return (text) => {
    if (!INTEGER.test(text) || (min === 0n && text.startsWith("-")) || Math.abs(Number(text)) > 2 ** 64)
      return undefined;
    const value = BigInt(text);
    if (value < min || value > max) return undefined;
    return isBigInteger(dtype) ? value : Number(value);
  };
}

/** Reads one element of a dtype. Spaces around a number are ignored, and a string stays as it is. */
export function elementParser(dtype: DType): (bytes: Uint8Array) => unknown {
  if (dtype === "string") return (bytes) => bytes;
  const parse = isFloat(dtype) ? parseReal : integerParser(dtype);
  return (bytes) => {
    const value = parse(byteKey(stripSpaces(bytes)));
    if (value === undefined) throw invalidArgument(`${showBytes(bytes)} is not a valid ${dtype}.`);
    return value;
  };
}
