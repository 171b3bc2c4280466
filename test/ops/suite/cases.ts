// A case is one call of an op with TensorFlow's answer. The fixtures hold one to a line, as JSON.

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import * as tf from "millrace";
import { getOrCreate } from "../../../src/core/arrays.ts";
import { type Attrs, getOp } from "../../../src/core/op.ts";
import { resolveAttrs } from "../../../src/core/signature.ts";

export const FIXTURES = fileURLToPath(new URL("../../fixtures/ops", import.meta.url));

/** Bytes are in base64: all of them in `data`, or each string's in `strings`. */
export interface Packed {
  readonly dtype: tf.DType;
  readonly shape: readonly number[];
  readonly data?: string;
  readonly strings?: readonly string[];
}

/** One op of several. Its inputs are positions in a list: the case's inputs, then each earlier step's outputs. */
export interface Step {
  readonly op: string;
  readonly attrs: Readonly<Record<string, unknown>>;
  readonly inputs: readonly number[];
}

export interface Call {
  readonly id: string;
  readonly op: string;
  /** A tensor is packed, and a float that JSON lacks is a string. */
  readonly attrs: Readonly<Record<string, unknown>>;
  readonly inputs: readonly Packed[];
  /** Which inputs are passed as variables that hold them. Their values after the call follow the op's outputs. */
  readonly variables?: readonly number[];
  /** For ops that pass handles: what runs instead of `op` alone. The outputs are all of theirs but the handles. */
  readonly steps?: readonly Step[];
}

export interface Case extends Call {
  /** Null for an output that TensorFlow leaves open, such as scratch space or the sign of a singular vector. */
  readonly outputs?: readonly (Packed | null)[];
  /** One `dy` for each output and one `dx` for each input. Null where none is given or compared. */
  readonly grad?: { readonly dy: readonly (Packed | null)[]; readonly dx: readonly (Packed | null)[] };
  readonly error?: string;
}

const fromBase64 = (text: string): Uint8Array => Buffer.from(text, "base64");
const toBase64 = (bytes: Uint8Array): string => Buffer.from(bytes).toString("base64");

export function unpack({ dtype, shape, data = "", strings }: Packed): tf.Tensor {
  return strings
    ? tf.tensor(strings.map(fromBase64), { dtype, shape })
    : tf.fromBytes(fromBase64(data), { dtype, shape });
}

export function pack({ dtype, sizes: shape, storage }: tf.Tensor): Packed {
  if (dtype !== "string") return { dtype, shape, data: toBase64(storage.bytes()) };
  return { dtype, shape, strings: (storage.objects as Uint8Array[]).map(toBase64) };
}

function mapAttrs(attrs: Call["attrs"], convert: (item: unknown) => unknown): Record<string, unknown> {
  const deeply = (value: unknown): unknown => (Array.isArray(value) ? value.map(deeply) : convert(value));
  return Object.fromEntries(Object.entries(attrs).map(([name, value]) => [name, deeply(value)]));
}

export function unpackAttrs(attrs: Call["attrs"]): Record<string, unknown> {
  return mapAttrs(attrs, (item) => {
    if (item === "NaN" || item === "Infinity" || item === "-Infinity") return Number(item);
    return (item as Packed | null)?.dtype ? unpack(item as Packed) : item;
  });
}

export function packAttrs(attrs: Call["attrs"]): Record<string, unknown> {
  return mapAttrs(attrs, (item) => {
    if (typeof item === "number" && !Number.isFinite(item)) return String(item);
    if (typeof item === "bigint" && Number.isSafeInteger(Number(item))) return Number(item);
    return item instanceof tf.Tensor ? pack(item) : item;
  });
}

/** The call's attributes, with those that it leaves to inference or to their defaults. */
export function allAttrsOf({ op, attrs, inputs, variables }: Call): Attrs {
  const dtypes = inputs.map(({ dtype }, at) => (variables?.includes(at) ? "resource" : dtype));
  return resolveAttrs(getOp(op), dtypes, unpackAttrs(attrs));
}

export function readCases(file: string): Case[] {
  const lines = readFileSync(join(FIXTURES, file), "utf8").split("\n");
  return lines.filter((line) => line).map((line) => JSON.parse(line));
}

export const fixtureFiles = (): string[] => readdirSync(FIXTURES).filter((name) => name.endsWith(".jsonl"));

/** Every recorded case by its op, or those of the ops that MILLRACE_TEST_OPS lists, with commas between. */
export function casesByOp(): Map<string, Case[]> {
  const groups = new Map<string, Case[]>();
  for (const one of fixtureFiles().flatMap(readCases)) {
    if (isSelected(one.op)) getOrCreate(groups, one.op, () => []).push(one);
  }
  return groups;
}

export function isSelected(op: string): boolean {
  return process.env.MILLRACE_TEST_OPS?.split(",").includes(op) ?? true;
}

export function describeCall({ id, op, inputs, attrs }: Call): string {
  const types = inputs.map(({ dtype, shape }) => `${dtype}[${shape}]`);
  return `${op}(${types.join(", ")}) ${JSON.stringify(attrs)}, case ${id}`;
}
