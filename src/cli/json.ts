// Tensors as JSON. What a JSON number cannot hold is a string: "NaN", "Infinity", "-Infinity", and
// integers beyond 2^53. Bytes that are not UTF-8 are { "b64": ... }, as in TensorFlow Serving.

import { isUtf8 } from "node:buffer";
import { times } from "../core/arrays.ts";
import { describe } from "../core/describe.ts";
import { type DType, isComplex, isInteger, realPartOf } from "../core/dtype.ts";
import { decodeText } from "../core/elements.ts";
import { invalidArgument, messageOf } from "../core/errors.ts";
import { fromLiteral } from "../core/literal.ts";
import { checkNestDepth, isPlainObject } from "../core/nest.ts";
import { shortestFloat32 } from "../core/print.ts";
import { elementCount, type Shape } from "../core/shape.ts";
import type { Tensor } from "../core/tensor.ts";

interface TensorJson {
  readonly dtype: DType;
  readonly shape: Shape;
  readonly values: unknown;
}

/** An escape, a quotation mark, an integer that JSON.parse may round, or one of the words that Python writes. */
const SPECIAL_TOKENS = /\\.|"|(?<![\w.+-])(?:-?[1-9]\d{15,}|NaN|-?Infinity)(?![\w.])/g;
/** The key of the object that carries such a number's text through JSON.parse. */
const NUMBER_KEY = "#number";
/** No string of a tensor equals it, since UTF-8 has no lone surrogate. */
const NEGATIVE_ZERO = "\ud800";
const BASE64 = /^[\w+/-]*={0,2}$/;

function wrapSpecialNumbers(text: string): string {
  let isInString = false;
  return text.replace(SPECIAL_TOKENS, (token) => {
    if (token === '"') isInString = !isInString;
    return isInString || token === '"' || token.startsWith("\\") ? token : `{"${NUMBER_KEY}":"${token}"}`;
  });
}

export function parseJson(bytes: Uint8Array): unknown {
  if (!isUtf8(bytes)) throw invalidArgument("JSON must be encoded as UTF-8.");
  const text = wrapSpecialNumbers(new TextDecoder().decode(bytes));
  try {
    return JSON.parse(text);
  } catch (cause) {
    const lineAt = (position: string): number => text.slice(0, Number(position)).split("\n").length;
    const reason = messageOf(cause)
      .replace(/( in JSON)? at position (\d+).*/, (_match, _words, position) => ` in line ${lineAt(position)}`)
      .replace(/\.* is not valid JSON$/, "")
      .replace(/\s+/g, " ");
    throw invalidArgument(`not valid JSON: ${reason}.`, { cause });
  }
}

const isBytesJson = (value: unknown): value is { b64: string } => isPlainObject(value) && typeof value.b64 === "string";

const isNumberJson = (value: unknown): value is { [NUMBER_KEY]: string } =>
  isPlainObject(value) && typeof value[NUMBER_KEY] === "string";

const isTensorJson = (value: unknown): value is TensorJson =>
  isPlainObject(value) && typeof value.dtype === "string" && Array.isArray(value.shape) && "values" in value;

/** Whether the JSON holds arrays by name, rather than one array. */
export const holdsNamedArrays = (json: unknown): json is Record<string, unknown> =>
  isPlainObject(json) && !isTensorJson(json) && !isBytesJson(json) && !isNumberJson(json);

function reviveNumber(text: string, dtype: DType): unknown {
  if (!/^(-?\d+|NaN|-?Infinity)$/.test(text)) return text;
  return isInteger(dtype) && /\d/.test(text) ? BigInt(text) : Number(text);
}

function revive(json: unknown, dtype: DType, depth = 0): unknown {
  checkNestDepth(depth);
  if (Array.isArray(json)) return json.map((item) => revive(item, dtype, depth + 1));
  if (isNumberJson(json)) return reviveNumber(json[NUMBER_KEY], dtype);
  if (isBytesJson(json)) {
    if (dtype !== "string") throw invalidArgument(`b64 is for strings, not for ${dtype}.`);
    if (!BASE64.test(json.b64)) throw invalidArgument(`${describe(json.b64)} is not base64.`);
    return Buffer.from(json.b64, "base64");
  }
  return typeof json === "string" && dtype !== "string" ? reviveNumber(json, dtype) : json;
}

export function tensorFromJson(json: unknown, dtype: DType): Tensor {
  if (isTensorJson(json)) return fromLiteral(revive(json.values, dtype), dtype, json.shape);
  return fromLiteral(revive(json, dtype), dtype);
}

function elementToJson(element: number | bigint | Uint8Array, dtype: DType): unknown {
  if (typeof element === "bigint") return Number.isSafeInteger(Number(element)) ? Number(element) : String(element);
  if (typeof element === "object") {
    return isUtf8(element) ? decodeText(element) : { b64: Buffer.from(element).toString("base64") };
  }
  if (dtype === "bool") return element !== 0;
  if (!Number.isFinite(element)) return String(element);
  return realPartOf(dtype) === "float32" && element !== 0 ? shortestFloat32(element) : element;
}

async function tensorToJson(tensor: Tensor): Promise<TensorJson> {
  const { dtype, sizes: shape } = tensor;
  const elements = await tensor.data();
  const nesting = isComplex(dtype) ? [...shape, 2] : shape;
  let position = 0;
  const nest = (axis: number): unknown =>
    axis === nesting.length ? elementToJson(elements[position++], dtype) : times(nesting[axis], () => nest(axis + 1));
  return { dtype, shape, values: elementCount(shape) === 0 ? [] : nest(0) };
}

/** `JSON.stringify` would drop the sign of a zero. The point is for readers that take "-0" for an integer. */
export function stringifyJson(value: unknown): string {
  const text = JSON.stringify(value, (_, item) => (Object.is(item, -0) ? NEGATIVE_ZERO : item));
  return text.replaceAll(JSON.stringify(NEGATIVE_ZERO), "-0.0");
}

export async function tensorsToJson(tensors: Readonly<Record<string, Tensor>>): Promise<Record<string, TensorJson>> {
  const entries = new Map<string, TensorJson>();
  for (const [name, tensor] of Object.entries(tensors)) entries.set(name, await tensorToJson(tensor));
  return Object.fromEntries(entries);
}
