// Gathers the named features of tf.Example records into sparse, dense and ragged tensors.

import { mapItems, range } from "../../core/arrays.ts";
import { describe } from "../../core/describe.ts";
import type { DType } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { elementCount, isFullyKnown, isKnown, type Shape, shapesAgree, showShape, UNKNOWN } from "../../core/shape.ts";
import type { Feature, Features } from "../../proto/example_pb.ts";
import type { HostResult, HostTensor } from "../../runtime/host.ts";
import { byOutput, vector, zeros } from "../host-elements.ts";
import { longestLength, type Rows, raggedFromRows, sparseFromRows } from "../ragged/splits.ts";
import { sparseResultShapes } from "../sparse/coordinates.ts";

export const FEATURE_DTYPES: readonly DType[] = ["float32", "int64", "string"];
const DTYPE_OF_LIST = { bytesList: "string", floatList: "float32", int64List: "int64" } as const;

/** What an op's attributes say of the features to read, in the order of its outputs. */
export interface FeatureTypes {
  readonly sparse: readonly DType[];
  readonly dense: readonly DType[];
  readonly denseShapes: readonly (Shape | null)[];
  readonly ragged: readonly DType[];
}

export type FeatureKeys = Readonly<Record<"sparse" | "dense" | "ragged", readonly string[]>>;

/** Refuses lists that should each have one item per feature, but differ in length. */
export function requireSameCount(counts: Readonly<Record<string, number>>): void {
  if (new Set(Object.values(counts)).size <= 1) return;
  const listed = Object.entries(counts).map(([name, count]) => `${name} has ${count}`);
  throw invalidArgument(`the numbers of features differ: ${listed.join(", ")}.`);
}

export function checkKeys(keys: FeatureKeys, types: FeatureTypes): void {
  for (const kind of ["sparse", "dense", "ragged"] as const) {
    requireSameCount({ [`${kind}_keys`]: keys[kind].length, "the list of their dtypes": types[kind].length });
  }
}

/** The shapes of the dense features. The first size alone may be unknown, and then lists are padded to the longest. */
export function denseShapesOf({ dense, denseShapes }: FeatureTypes): Shape[] {
  requireSameCount({ dense_shapes: denseShapes.length, "the list of dense dtypes": dense.length });
  return denseShapes.map((shape) => {
    if (shape && isFullyKnown(shape.slice(1))) return shape;
    throw invalidArgument(`only the first size of a dense feature may be unknown, but a shape is ${showShape(shape)}.`);
  });
}

/** The shapes of the indices, then of the values, then of the dense shapes, for sparse features of one rank. */
export function sparseOutputShapes(count: number, rank: number): Shape[] {
  return sparseResultShapes(rank).flatMap((shape) => new Array(count).fill(shape));
}

/** The shapes that `collectFeatures` gives. `batch` is empty for a single record. */
export function featureShapes(batch: Shape, types: FeatureTypes): Shape[] {
  return [
    ...sparseOutputShapes(types.sparse.length, batch.length + 1),
    ...denseShapesOf(types).map((shape) => [...batch, ...shape]),
    ...types.ragged.map(() => [UNKNOWN]),
    ...types.ragged.map(() => [batch.length > 0 ? batch[0] + 1 : 0]),
  ];
}

export const entryOf = <T>(map: Record<string, T> | undefined, key: string): T | undefined =>
  map && Object.hasOwn(map, key) ? map[key] : undefined;

/** Undefined if the feature is absent or holds no list at all. */
export function valuesOf(feature: Feature | undefined, key: string, dtype: DType): readonly unknown[] | undefined {
  if (!feature?.kind.case) return undefined;
  const actual = DTYPE_OF_LIST[feature.kind.case];
  if (actual !== dtype)
    throw invalidArgument(`feature ${describe(key)} holds ${actual} values, but must hold ${dtype}.`);
  return feature.kind.value.value;
}

function sparseFromList(values: readonly unknown[]): HostResult[] {
  return [{ shape: [values.length, 1], data: range(0, values.length) }, vector(values), vector([values.length])];
}

/** Lays rows one after another in a tensor of the given shape. Short ones are filled up with `padding`, or zeros. */
export function padRows(rows: Rows, dtype: DType, shape: Shape, padding?: unknown): HostResult {
  const { data } = zeros(dtype, shape);
  const width = data.length / rows.length;
  rows.forEach((row, number) => {
    const filled = padding === undefined ? row.length : width;
    for (let at = 0; at < filled; at++) data[number * width + at] = row[at] ?? padding;
  });
  return { shape, data };
}

export function wrongCount(key: string, count: number, shape: Shape): Error {
  return invalidArgument(`feature ${describe(key)} has ${count} values, which do not make shape ${showShape(shape)}.`);
}

type Lists = readonly (readonly unknown[] | undefined)[];

function fixedFeature(lists: Lists, key: string, fallback: HostTensor, batch: Shape, shape: Shape): HostResult {
  if (fallback.size > 0 && !shapesAgree(fallback.shape, shape)) {
    const shapes = `${showShape(shape)}, but its default has ${showShape(fallback.shape)}`;
    throw invalidArgument(`feature ${describe(key)} has shape ${shapes}.`);
  }
  const defaults = fallback.size > 0 ? mapItems(fallback.elements, (element) => element) : undefined;
  const rows = mapItems(lists, (list = defaults, number) => {
    if (!list) throw invalidArgument(`feature ${describe(key)} is required, but example ${number} lacks it.`);
    if (list.length !== elementCount(shape)) throw wrongCount(key, list.length, shape);
    return list;
  });
  return padRows(rows, fallback.dtype, [...batch, ...shape]);
}

function paddedFeature(lists: Lists, key: string, padding: HostTensor, batch: Shape, shape: Shape): HostResult {
  if (padding.size !== 1) {
    throw invalidArgument(
      `the padding of feature ${describe(key)} must be one value, not ${showShape(padding.shape)}.`,
    );
  }
  const [rows, stride] = [mapItems(lists, (list) => list ?? []), elementCount(shape.slice(1))];
  const misfit = rows.find((row) => row.length > 0 && row.length % stride !== 0);
  if (misfit) throw wrongCount(key, misfit.length, shape);
  const steps = longestLength(rows) / Math.max(stride, 1);
  return padRows(rows, padding.dtype, [...batch, ...shape.with(0, steps)], padding.elements[0]);
}

/** The sparse, dense and ragged outputs of an op that parses examples. */
export function collectFeatures(
  examples: readonly (Features | undefined)[],
  batch: Shape,
  keys: FeatureKeys,
  types: FeatureTypes,
  defaults: readonly HostTensor[],
): HostResult[] {
  checkKeys(keys, types);
  const listsOf = (key: string, dtype: DType): Lists =>
    mapItems(examples, (example) => valuesOf(entryOf(example?.feature, key), key, dtype));
  const rowsOf = (key: string, dtype: DType): Rows => mapItems(listsOf(key, dtype), (list) => list ?? []);

  const sparse = keys.sparse.map((key, at) => {
    const rows = rowsOf(key, types.sparse[at]);
    return batch.length > 0 ? sparseFromRows(rows) : sparseFromList(rows[0]);
  });
  const dense = denseShapesOf(types).map((shape, at) => {
    const collect = shape.every(isKnown) ? fixedFeature : paddedFeature;
    return collect(listsOf(keys.dense[at], types.dense[at]), keys.dense[at], defaults[at], batch, shape);
  });
  const ragged = keys.ragged.map((key, at) => {
    const [values, splits] = raggedFromRows(rowsOf(key, types.ragged[at]));
    // A single record has no rows to split.
    return [values, batch.length > 0 ? splits : vector([])];
  });
  return [...byOutput(sparse), ...dense, ...byOutput(ragged)];
}
