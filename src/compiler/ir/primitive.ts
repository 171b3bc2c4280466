// Primitives: the few computations that every op is lowered to. Each gives one flat array, so a reshape costs
// nothing. Nothing is computed until a schedule decides which results are stored and which are fused into their readers.

import { byteKey, type TypedArray } from "../../core/elements.ts";
import { scaled } from "../../core/size.ts";
import { currentCompilation } from "./compilation.ts";
import { type Expr, type Read, type ScalarValue, type StoredType, storedBytes } from "./expr.ts";
import type { Counter, Index } from "./indexing.ts";

interface Result {
  /** Greater than that of every primitive it reads. */
  readonly id: number;
  readonly type: StoredType;
  readonly size: number;
  /** The node or op that it was made for. */
  readonly origin: string;
}

/** Storage that is passed in on each run. */
export interface Input extends Result {
  readonly kind: "input";
}

/** The elements of a result as they lie in memory. */
export type StoredElements = TypedArray | unknown[];

export interface LiteralPrimitive extends Result {
  readonly kind: "literal";
  /** Nothing changes them. */
  readonly elements: StoredElements;
}

/** The bytes of another result, read as another type. */
export interface Reinterpretation extends Result {
  readonly kind: "reinterpret";
  readonly source: Primitive;
}

/** One element for each pass of nested loops. With reductions in its body, it also serves for sums and windows. */
export interface Mapping extends Result {
  readonly kind: "map";
  readonly loops: readonly Counter[];
  readonly body: Expr;
  /** Whether the result must be stored rather than computed where it is read. */
  readonly stored: boolean;
  /** Its elements, if they are known but some are open sizes. */
  readonly sizes?: readonly number[];
}

/** A sum of products in which `left` does not depend on the last loop, so that a tile of sums shares its reads. */
export interface Contraction extends Result {
  readonly kind: "contract";
  readonly loops: readonly Counter[];
  readonly depth: readonly Counter[];
  readonly left: Read;
  readonly right: Read;
}

export interface Store {
  readonly position: Index;
  readonly value: Expr;
}

/** Nested loops that write elements of a result. All values of one pass are computed before any is stored. */
export interface Pass {
  readonly loops: readonly Counter[];
  /** Loops whose passes may touch the same element, and so run one after the other. */
  readonly ordered: readonly Counter[];
  readonly stores: readonly Store[];
}

export interface Repetition {
  /** The number of the block. Its first pass runs before them all, and its second moves it on at the start of each. */
  readonly cursor: Assembly;
  readonly count: number;
}

/** A result written by several passes, which may read it: concatenation, scatter and scan. */
export interface Assembly extends Result {
  readonly kind: "assemble";
  readonly passes: readonly Pass[];
  /** Given if its pass writes one block of it. All that depends on the cursor is computed again for each block. */
  readonly repetition?: Repetition;
}

export type Primitive = Input | LiteralPrimitive | Reinterpretation | Mapping | Contraction | Assembly;

export const bytesOf = ({ size, type }: Result): number => scaled(size, storedBytes(type));

/** The fields that every primitive has. */
export function newResult(type: StoredType, size: number): Result {
  const compilation = currentCompilation();
  return { id: compilation.primitives++, type, size, origin: compilation.origin };
}

/** Equal for literals with the same bytes or strings. None holds a handle. */
export function contentsKey(elements: StoredElements): string {
  if (Array.isArray(elements)) return elements.map((bytes) => contentsKey(bytes as Uint8Array)).join();
  return `${elements.byteLength}:${byteKey(new Uint8Array(elements.buffer, elements.byteOffset, elements.byteLength))}`;
}

/** The element at a position, if it is known while compiling. A string stays in memory, or a kernel's text would hold it. */
export function constantAt(source: Primitive, position: Index): { value: ScalarValue } | undefined {
  if (source.kind === "map" && source.body.kind === "constant") return source.body;
  if (source.kind !== "literal" || source.type === "object" || !position.isConstant) return undefined;
  return { value: source.elements[position.clamp(0, source.size - 1).offset] };
}

/** The primitive whose memory holds a result. */
export function ownerOf(primitive: Primitive): Primitive {
  return primitive.kind === "reinterpret" ? ownerOf(primitive.source) : primitive;
}
