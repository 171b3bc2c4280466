// What is known of the tensors inside a list or an optional. It describes what has been put in, not what is allowed
// in, so the elements of a list that a loop fills have known shapes even if the list declared none.

import { sameItems } from "../../core/arrays.ts";
import type { Operand, TensorType } from "../../core/op.ts";
import { isKnown, relaxShapes, showShape } from "../../core/shape.ts";

/** Lists in lists deeper than this are not described, so that the types of a loop always settle. */
const MOST_LEVELS = 6;

export interface Contents extends TensorType {
  /** Nothing has been put in yet. The shape is then the declared one. */
  readonly isBlank?: boolean;
  /** The length of a list, if tracing knows it. */
  readonly length?: number;
  /** The tensors of an optional. */
  readonly components?: readonly TensorType[];
}

export function typeOfOperand(x: Operand): TensorType {
  return { dtype: x.dtype, shape: isKnown(x.rank) ? x.shape : null, contents: x.contents };
}

function shallow(type: TensorType, levels: number): TensorType {
  return type.contents ? { ...type, contents: levels > 0 ? shallow(type.contents, levels - 1) : undefined } : type;
}

function joinContents(a: Contents | undefined, b: Contents | undefined): Contents | undefined {
  if (!a || !b || a.dtype !== b.dtype) return undefined;
  const length = a.length === b.length ? a.length : undefined;
  if (Boolean(a.isBlank) !== Boolean(b.isBlank)) return { ...(a.isBlank ? b : a), length };
  const others = b.components ?? [];
  const components =
    a.components?.length === others.length ? a.components.map((type, at) => joinTypes(type, others[at])) : undefined;
  return { ...joinTypes(a, b), isBlank: a.isBlank, length, components };
}

/** What is known of a tensor that has either type. */
export function joinTypes(a: TensorType, b: TensorType): TensorType {
  if (a === b) return a;
  return { dtype: a.dtype, shape: relaxShapes(a.shape, b.shape), contents: joinContents(a.contents, b.contents) };
}

/** The contents of a list once an item of that type has been put in. */
export function contentsWith(contents: Contents | undefined, item: TensorType, length?: number): Contents | undefined {
  if (!contents || contents.dtype !== item.dtype) return undefined;
  // A loop puts in items of one shape, and need not make a new description for each.
  const isPlain = !contents.isBlank && !contents.contents && !contents.components && contents.length === length;
  if (isPlain && contents.shape && item.shape && sameItems(contents.shape, item.shape)) return contents;
  return { ...(contents.isBlank ? shallow(item, MOST_LEVELS) : joinTypes(contents, item)), length };
}

/** Text that is equal for equal types. */
export function typeKey(type: Contents | undefined): string {
  if (!type) return "";
  const { dtype, shape, contents, isBlank = false, length, components } = type;
  return `${dtype} ${showShape(shape)} ${isBlank} ${length} (${typeKey(contents)}) (${components?.map(typeKey)})`;
}
