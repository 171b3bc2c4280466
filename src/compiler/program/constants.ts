// Computes, while compiling, a result that depends only on literals. Evaluating one is far quicker than generating code.

import { getOrCreate } from "../../core/arrays.ts";
import { arrayClassOf } from "../../core/elements.ts";
import { internal } from "../../core/errors.ts";
import { PLAIN_CAPABILITIES } from "../capabilities.ts";
import { ownerOf, type Primitive, type StoredElements } from "../ir/primitive.ts";
import { evaluatorOf } from "../schedule/evaluate.ts";
import { fuse } from "../schedule/fuse.ts";
import { targetsOf } from "../schedule/kernel.ts";
import { bytesOf } from "../schedule/memory-plan.ts";

/** A larger result is left to a back end, which is faster at it and keeps to a memory budget. */
const MOST_EVALUATED_ELEMENTS = 1 << 16;

function newElements(primitive: Primitive): StoredElements {
  const { type, size } = primitive;
  return type === "object" ? new Array(size) : new (arrayClassOf(type))(new ArrayBuffer(bytesOf(primitive)), 0, size);
}

/** Undefined if it is large, or if a target might give other bits. */
export function evaluatePortably(result: Primitive): StoredElements | undefined {
  const { main } = fuse([ownerOf(result)], PLAIN_CAPABILITIES);
  if (main.flatMap(targetsOf).some(({ size }) => size > MOST_EVALUATED_ELEMENTS)) return undefined;
  const computed = new Map<Primitive, StoredElements>();
  const elementsOf = (primitive: Primitive): StoredElements => {
    if (primitive.kind === "input") throw internal("a value that is needed while compiling depends on an input.");
    if (primitive.kind === "literal") return primitive.elements;
    if (primitive.kind !== "reinterpret") return getOrCreate(computed, primitive, newElements);
    const { buffer, byteOffset } = elementsOf(primitive.source) as ArrayBufferView;
    return new (arrayClassOf(primitive.type as "uint8"))(buffer, byteOffset, primitive.size);
  };
  let isPortable = true;
  const noteUnportable = (): void => {
    isPortable = false;
  };
  const evaluators = main.map((kernel) => evaluatorOf(kernel, noteUnportable));
  for (const evaluate of evaluators) if (isPortable) evaluate(elementsOf);
  return isPortable ? elementsOf(result) : undefined;
}
