// What crosses between threads: nests with copies of tensors in them, and errors.

import type { ThreadOptions } from "../../backends/cpu/thread-options.ts";
import { isTensorSource } from "../../core/convert.ts";
import { describe } from "../../core/describe.ts";
import { type DType, isHandle } from "../../core/dtype.ts";
import { type ErrorCode, invalidArgument, MillraceError } from "../../core/errors.ts";
import { fromBytes, fromElements } from "../../core/literal.ts";
import { mapLeaves, withLeaves } from "../../core/nest.ts";
import type { Shape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";

interface PackedTensor {
  readonly dtype: DType;
  readonly shape: Shape;
  readonly contents: ArrayBuffer | Uint8Array[];
}

type PackedLeaf = { readonly tensor: PackedTensor } | { readonly value: unknown };

export interface PackedNest {
  readonly skeleton: unknown;
  readonly leaves: readonly PackedLeaf[];
}

export interface PackedError {
  readonly name: string;
  readonly message: string;
  readonly stack?: string;
  readonly code?: string | number;
}

/** What a thread is started with. */
export interface ThreadOrder {
  readonly url: string;
  readonly name: string;
  readonly options: ThreadOptions;
  readonly argument: PackedNest;
}

export type Outcome = { readonly result: PackedNest } | { readonly error: PackedError };

function packTensor({ dtype, sizes: shape, storage }: Tensor): PackedTensor {
  if (isHandle(dtype)) {
    throw invalidArgument(`a ${dtype} tensor refers to an object of its own thread, and cannot be sent to another.`);
  }
  // Copies, since a view would take its whole buffer along.
  const strings = storage.objects?.map((bytes) => new Uint8Array(bytes as Uint8Array));
  return { dtype, shape, contents: strings ?? storage.bytes().slice().buffer };
}

/** Any other object would arrive without its class, and so would the tensors in it. */
function arrivesWhole(value: unknown): boolean {
  if (typeof value === "function" || typeof value === "symbol") return false;
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) return true;
  return [ArrayBuffer, globalThis.SharedArrayBuffer, Date].some((type) => value.constructor === type);
}

function packLeaf(leaf: unknown): PackedLeaf {
  if (isTensorSource(leaf)) {
    const value = leaf.read();
    const tensor = packTensor(value);
    if (value !== leaf) value.dispose();
    return { tensor };
  }
  if (arrivesWhole(leaf)) return { value: leaf };
  throw invalidArgument(
    `${describe(leaf)} cannot be sent to another thread. Use tensors, primitives and buffers in arrays, plain objects and Maps.`,
  );
}

export function packNest(nest: unknown): PackedNest {
  const leaves: PackedLeaf[] = [];
  return { skeleton: mapLeaves(nest, (leaf) => leaves.push(packLeaf(leaf))), leaves };
}

/** The buffers that were made for the message, and so can be moved rather than copied again. */
export function transferablesOf({ leaves }: PackedNest): ArrayBuffer[] {
  return leaves.flatMap((leaf) =>
    "tensor" in leaf && !Array.isArray(leaf.tensor.contents) ? leaf.tensor.contents : [],
  );
}

function unpackLeaf(leaf: PackedLeaf): unknown {
  if ("value" in leaf) return leaf.value;
  const { dtype, shape, contents } = leaf.tensor;
  return Array.isArray(contents) ? fromElements(dtype, shape, contents) : fromBytes(contents, { dtype, shape });
}

export const unpackNest = ({ skeleton, leaves }: PackedNest): unknown => withLeaves(skeleton, leaves.map(unpackLeaf));

/** Cloning an error would drop its code. */
export function packError(thrown: unknown): PackedError {
  const error = thrown instanceof Error ? thrown : new MillraceError("UNKNOWN", `a thread threw ${describe(thrown)}.`);
  const { name, message, stack, code }: Error & { code?: unknown } = error;
  return typeof code === "string" || typeof code === "number"
    ? { name, message, stack, code }
    : { name, message, stack };
}

export function unpackError({ message, ...fields }: PackedError): Error {
  const isOurs = fields.name === "MillraceError";
  return Object.assign(isOurs ? new MillraceError(fields.code as ErrorCode, message) : new Error(message), fields);
}
