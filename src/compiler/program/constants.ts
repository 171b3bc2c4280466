// Computes, while compiling, a result that depends only on literals. Evaluating one is far quicker than generating code.

import { getOrCreate } from "../../core/arrays.ts";
import { arrayClassOf } from "../../core/elements.ts";
import { internal } from "../../core/errors.ts";
import { isOpen } from "../../core/size.ts";
import { PLAIN_CAPABILITIES } from "../capabilities.ts";
import { currentCompilation } from "../ir/compilation.ts";
import { ofSizes } from "../ir/map.ts";
import { bytesOf, ownerOf, type Primitive, type StoredElements } from "../ir/primitive.ts";
import { Value } from "../ir/value.ts";
import { evaluatorOf } from "../schedule/evaluate.ts";
import { fuse } from "../schedule/fuse.ts";
import { targetsOf } from "../schedule/kernel.ts";
import { MOST_OPEN_ELEMENTS } from "./size-choice.ts";

/** A larger result is left to a back end, which is faster at it and keeps to a memory budget. */
const MOST_EVALUATED_ELEMENTS = 1 << 16;

const isObjects = ({ type }: Primitive): boolean => type === "object";

/** An open size has no place in a typed array. */
function newElements(primitive: Primitive, mayHoldSizes: boolean): StoredElements {
  const { type, size } = primitive;
  if (type === "object" || (mayHoldSizes && (type === "int32" || type === "int64"))) return new Array(size);
  return new (arrayClassOf(type))(new ArrayBuffer(bytesOf(primitive)), 0, size);
}

function asStored(primitive: Primitive, elements: StoredElements): StoredElements {
  if (!Array.isArray(elements) || isObjects(primitive)) return elements;
  return Object.assign(newElements(primitive, false), elements);
}

/** Undefined if it is large, or if a target might give other bits. */
export function evaluatePortably({ dtype, shape, primitive: result }: Value): Value | undefined {
  const { main } = fuse([ownerOf(result)], PLAIN_CAPABILITIES);
  if (main.flatMap(targetsOf).some(({ size }) => size > MOST_EVALUATED_ELEMENTS)) return undefined;
  const mayHoldSizes = currentCompilation().sizeSpace !== undefined;
  const computed = new Map<Primitive, StoredElements>();
  const elementsOf = (primitive: Primitive): StoredElements => {
    if (primitive.kind === "input") throw internal("a value that is needed while compiling depends on an input.");
    if (primitive.kind === "literal") return primitive.elements;
    if (primitive.kind !== "reinterpret")
      return getOrCreate(computed, primitive, () => newElements(primitive, mayHoldSizes));
    const { buffer, byteOffset } = asStored(primitive.source, elementsOf(primitive.source)) as ArrayBufferView;
    return new (arrayClassOf(primitive.type as "uint8"))(buffer, byteOffset, primitive.size);
  };
  let isPortable = true;
  const noteUnportable = (): void => {
    isPortable = false;
  };
  const evaluators = main.map((kernel) => evaluatorOf(kernel, noteUnportable));
  for (const evaluate of evaluators) if (isPortable) evaluate(elementsOf);
  if (!isPortable) return undefined;

  const elements = elementsOf(result);
  if (!Array.isArray(elements) || !elements.some(isOpen))
    return Value.literal(dtype, shape, asStored(result, elements));
  const sizes = elements.map((element) => (isOpen(element) ? (element as number) : Number(element)));
  return sizes.length <= MOST_OPEN_ELEMENTS && sizes.every((size) => isOpen(size) || Number.isSafeInteger(size))
    ? ofSizes(dtype, shape, sizes)
    : undefined;
}
