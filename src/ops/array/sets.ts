// Distinct elements and set differences, by hashing. The zeros of both signs are equal, and NaN equals nothing.

import { times } from "../../core/arrays.ts";
import { INDICES, INEXACT, NUMBERS } from "../../core/dtype.ts";
import type { NumberArray } from "../../core/elements.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { checkConcreteShape, elementCount, normalizeAxis, type Shape, showShape, UNKNOWN } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import type { HostResult, HostTensor } from "../../runtime/host.ts";
import { rowCopier, vector, wordsOf } from "../host-elements.ts";
import { requireRank } from "../shape-support.ts";
import { itemsOf, MISSING, type PackedRows } from "../tables/columns.ts";
import { KeyIndex } from "../tables/key-index.ts";
import { blankLike, takeAlong } from "./host-slices.ts";

/** The slices of a tensor along an axis, as the keys of an index. */
interface Slices {
  readonly count: number;
  readonly items: PackedRows;
  /** A slice that holds a NaN equals no other, so it stays out of the index. */
  hasNan(slice: number): boolean;
  newIndex(): KeyIndex;
}

/** The elements, those of each slice together. */
function sliceBySlice(x: HostTensor, axis: number): ArrayLike<unknown> {
  const count = x.shape[axis];
  const outer = x.size && elementCount(x.shape.slice(0, axis));
  if (outer <= 1) return x.elements;
  const gathered = blankLike(x, x.shape);
  const copy = rowCopier(gathered, x, elementCount(x.shape.slice(axis + 1)));
  for (let at = 0; at < outer * count; at++) copy((at % count) * outer + Math.floor(at / count), at);
  return gathered.data;
}

function slicesAlong(x: HostTensor, axis: number): Slices {
  const [count] = checkConcreteShape([x.shape[axis]]);
  const elements = sliceBySlice(x, axis);
  const width = elements.length && elements.length / count;
  if (x.dtype === "string") {
    return { count, items: itemsOf(elements), hasNan: () => false, newIndex: () => new KeyIndex("string", width) };
  }
  const numbers = elements as NumberArray;
  const isInexact = INEXACT.includes(x.dtype);
  // Equal numbers must have equal words. Adding 0 turns -0 into 0.
  const comparable = isInexact ? numbers.map((number) => number + 0) : numbers;
  const items = itemsOf(
    numbers.BYTES_PER_ELEMENT < Int32Array.BYTES_PER_ELEMENT ? new Int32Array(numbers) : comparable,
  );
  const hasNan = (slice: number): boolean => {
    for (let at = slice * width; at < (slice + 1) * width; at++) if (Number.isNaN(numbers[at])) return true;
    return false;
  };
  const newIndex = (): KeyIndex => new KeyIndex("int32", items.length && items.length / count);
  return { count, items, hasNan: isInexact ? hasNan : () => false, newIndex };
}

/** Fills in each item's place among the distinct ones, and the first item of each place. Gives how many those are. */
type Numbering = (places: Int32Array, firsts: Int32Array) => number;

function byHashing({ count, items, hasNan, newIndex }: Slices): Numbering {
  return (places, firsts) => {
    const [index, placeOfKey] = [newIndex(), new Int32Array(count)];
    let distinct = 0;
    for (let at = 0; at < count; at++) {
      const known = index.size;
      const key = hasNan(at) ? known : index.add(items, at);
      if (key === known) {
        placeOfKey[key] = distinct;
        firsts[distinct++] = at;
      }
      places[at] = placeOfKey[key];
    }
    return distinct;
  };
}

/** A table with an entry for each id may be this many times as long as the ids. */
const MOST_ENTRIES_PER_ID = 8;

/** For a vector of ids that are small and not negative, as those of words or items are. They need no hashing. */
function byTable(x: HostTensor): Numbering | undefined {
  if (x.rank !== 1 || !INDICES.includes(x.dtype)) return undefined;
  const { size, data } = x;
  const [words, step] = [wordsOf(data), data.BYTES_PER_ELEMENT / 4];
  let [lowBits, highBits] = [0, 0];
  for (let at = 0; at < words.length; at += step) lowBits |= words[at];
  for (let at = 1; at < words.length && step > 1; at += step) highBits |= words[at];
  if (highBits !== 0 || lowBits < 0 || lowBits > MOST_ENTRIES_PER_ID * size) return undefined;
  return (places, firsts) => {
    const placesAfter = new Int32Array(lowBits + 1);
    let distinct = 0;
    for (let at = 0; at < size; at++) {
      const id = words[at * step];
      if (placesAfter[id] === 0) {
        firsts[distinct++] = at;
        placesAfter[id] = distinct;
      }
      places[at] = placesAfter[id] - 1;
    }
    return distinct;
  };
}

/** The distinct slices in the order of their first appearance, each slice's place among them, and their counts. */
function unique(x: HostTensor, axis: number): HostResult[] {
  const numbering = byTable(x) ?? byHashing(slicesAlong(x, axis));
  const [places, firsts] = times(2, () => new Int32Array(x.shape[axis]));
  const counts = new Int32Array(numbering(places, firsts));
  for (let at = 0; at < places.length; at++) counts[places[at]]++;
  return [takeAlong(x, axis, firsts.subarray(0, counts.length)), vector(places), vector(counts)];
}

const uniqueShapes = (shape: Shape, axis: number): Shape[] => [shape.with(axis, UNKNOWN), [shape[axis]], [UNKNOWN]];

/** An empty `axis` means that x is a vector. */
function axisOf(x: Operand, axis: Operand): number {
  const [length] = requireRank("axis", axis, 1);
  if (length > 1) throw invalidArgument(`axis must have at most one element, but has shape ${showShape(axis.shape)}.`);
  if (length === 0) requireRank("x", x, 1);
  return normalizeAxis(axis.values[0] ?? 0, x.shape.length);
}

const T = attr.type([...NUMBERS, "bool", "string"]);
const out_idx = attr.type(INDICES, "int32");

const UNIQUE_OUTPUTS: Record<string, Record<"y" | "idx", string> & Record<string, string>> = {
  Unique: { y: "T", idx: "out_idx" },
  UniqueWithCounts: { y: "T", idx: "out_idx", count: "out_idx" },
};

for (const [name, named] of Object.entries(UNIQUE_OUTPUTS)) {
  const outputs: Record<"y" | "idx", string> = named;
  defineOp(name, {
    inputs: { x: "T" },
    outputs,
    attrs: { T, out_idx },
    shape: ({ x }) => uniqueShapes(requireRank("x", x, 1), 0),
    host: ({ x }) => unique(x, 0),
  });

  defineOp(`${name}V2`, {
    inputs: { x: "T", axis: "Taxis" },
    outputs,
    attrs: { T, Taxis: attr.type(INDICES, "int64"), out_idx },
    hostInputs: ["axis"],
    shape: ({ x, axis }) => uniqueShapes(x.shape, axisOf(x, axis)),
    host: ({ x, axis }) => unique(x, axisOf(x, axis)),
  });
}

defineOp("ListDiff", {
  inputs: { x: "T", y: "T" },
  outputs: { out: "T", idx: "out_idx" },
  attrs: { T, out_idx },
  shape: ({ x, y }) => {
    requireRank("x", x, 1);
    requireRank("y", y, 1);
    return [[UNKNOWN], [UNKNOWN]];
  },
  host: ({ x, y }) => {
    const [slices, unwanted] = [slicesAlong(x, 0), slicesAlong(y, 0)];
    const index = unwanted.newIndex();
    for (let at = 0; at < unwanted.count; at++) if (!unwanted.hasNan(at)) index.add(unwanted.items, at);
    const kept = new Int32Array(slices.count);
    let count = 0;
    for (let at = 0; at < slices.count; at++) if (index.find(slices.items, at) === MISSING) kept[count++] = at;
    return [takeAlong(x, 0, kept.subarray(0, count)), vector(kept.subarray(0, count))];
  },
});
