// Distinct elements and set differences, by hashing. The zeros of both signs are equal, and NaN equals nothing.

import { times } from "../../core/arrays.ts";
import { INDICES, NUMBERS } from "../../core/dtype.ts";
import { byteKey } from "../../core/elements.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { checkConcreteShape, normalizeAxis, type Shape, showShape, UNKNOWN } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import type { HostResult, HostTensor } from "../../runtime/host.ts";
import { requireRank } from "../shape-support.ts";
import { takeAlong, widthOf } from "./host-slices.ts";

/** A Map holds at most 2^24 entries, so a larger table goes on in further ones. */
const MOST_MAP_ENTRIES = 2 ** 23;

class KeyTable {
  private readonly maps = [new Map<unknown, number>()];

  get(key: unknown): number | undefined {
    for (const map of this.maps) {
      const found = map.get(key);
      if (found !== undefined) return found;
    }
    return undefined;
  }

  add(key: unknown, value: number): void {
    if (Number.isNaN(key)) return;
    if (this.maps[0].size === MOST_MAP_ENTRIES) this.maps.unshift(new Map());
    this.maps[0].set(key, value);
  }
}

/** For each slice along an axis, a key that equal slices share. It is NaN if the slice holds one. */
function keysAlong(x: HostTensor, axis: number): ArrayLike<unknown> {
  const [count] = checkConcreteShape([x.shape[axis]]);
  if (x.size === 0) return new Uint8Array(count);
  const items: ArrayLike<unknown> = x.dtype === "string" ? x.strings.map(byteKey) : x.data;
  if (items.length === count) return items;
  const width = widthOf(x, x.shape.slice(axis + 1));
  return times(count, (slice) => {
    const parts: unknown[] = [];
    for (let start = slice * width; start < items.length; start += count * width) {
      for (let at = start; at < start + width; at++) parts.push(items[at]);
    }
    if (parts.some(Number.isNaN)) return Number.NaN;
    return x.dtype === "string" ? JSON.stringify(parts) : parts.join();
  });
}

/** The distinct slices in the order of their first appearance, each slice's place among them, and their counts. */
function unique(x: HostTensor, axis: number): HostResult[] {
  const keys = keysAlong(x, axis);
  const table = new KeyTable();
  const places = new Int32Array(keys.length);
  const firsts: number[] = [];
  const counts: number[] = [];
  for (let at = 0; at < keys.length; at++) {
    const place = table.get(keys[at]) ?? firsts.length;
    if (place === firsts.length) {
      table.add(keys[at], place);
      firsts.push(at);
      counts.push(0);
    }
    places[at] = place;
    counts[place]++;
  }
  return [
    takeAlong(x, axis, firsts),
    { shape: [places.length], data: places },
    { shape: [counts.length], data: counts },
  ];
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
    const [keys, unwanted, table] = [keysAlong(x, 0), keysAlong(y, 0), new KeyTable()];
    for (let at = 0; at < unwanted.length; at++) table.add(unwanted[at], at);
    const kept: number[] = [];
    for (let at = 0; at < keys.length; at++) if (table.get(keys[at]) === undefined) kept.push(at);
    return [takeAlong(x, 0, kept), { shape: [kept.length], data: kept }];
  },
});
