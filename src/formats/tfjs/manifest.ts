// The manifest lists groups of weights. A group's weights lie end to end, in bytes that are cut into shard files.

import { describe } from "../../core/describe.ts";
import { bytesPerElement, type DType } from "../../core/dtype.ts";
import { dataLoss, unimplemented } from "../../core/errors.ts";
import { isPlainObject, propertiesOf } from "../../core/nest.ts";
import { elementCount, MAX_ELEMENTS, MAX_RANK, type Shape } from "../../core/shape.ts";

const WEIGHT_DTYPES: readonly unknown[] = ["float32", "int32", "bool", "complex64", "string"];

export interface Weight {
  readonly name: string;
  readonly shape: Shape;
  readonly dtype: DType;
  /** The dtype of its bytes, which differs if it is quantised. */
  readonly storedAs: DType;
  /** For integer quantisation: a stored `q` stands for `q * scale + min`. */
  readonly affine?: { readonly scale: number; readonly min: number };
}

export interface WeightGroup {
  readonly paths: readonly string[];
  readonly weights: readonly Weight[];
}

const isSize = (size: unknown): boolean => Number.isInteger(size) && Number(size) >= 0 && Number(size) <= MAX_ELEMENTS;

function isShape(shape: unknown): shape is Shape {
  return Array.isArray(shape) && shape.length <= MAX_RANK && shape.every(isSize) && isSize(elementCount(shape));
}

function withQuantization(weight: Weight, quantization: unknown): Weight {
  const { name, dtype } = weight;
  const { dtype: storedAs, scale, min } = propertiesOf(quantization);
  if (storedAs === "float16" && dtype === "float32") return { ...weight, storedAs };
  if ((storedAs !== "uint8" && storedAs !== "uint16") || (dtype !== "float32" && dtype !== "int32")) {
    throw unimplemented(`weight "${name}" is ${dtype} quantised as ${describe(storedAs)}, which is not supported.`);
  }
  if (typeof scale !== "number" || typeof min !== "number") {
    throw dataLoss(`weight "${name}" is quantised as ${storedAs}, but lacks a scale or a min.`);
  }
  return { ...weight, storedAs, affine: { scale, min } };
}

function parseWeight(json: unknown): Weight {
  if (!isPlainObject(json) || typeof json.name !== "string") throw dataLoss("a weight of the manifest has no name.");
  const { name, shape, quantization } = json;
  if (!isShape(shape)) throw dataLoss(`weight "${name}" has the impossible shape ${describe(shape)}.`);
  if (!WEIGHT_DTYPES.includes(json.dtype)) {
    throw unimplemented(`weight "${name}" has dtype ${describe(json.dtype)}, not one of ${WEIGHT_DTYPES.join(", ")}.`);
  }
  const dtype = json.dtype as DType;
  const weight = { name, shape, dtype, storedAs: dtype };
  return quantization ? withQuantization(weight, quantization) : weight;
}

function parseGroup(json: unknown): WeightGroup {
  const { paths, weights } = propertiesOf(json);
  if (!Array.isArray(paths) || !Array.isArray(weights) || paths.some((path) => typeof path !== "string")) {
    throw dataLoss("each group of weightsManifest must list paths and weights.");
  }
  if (paths.length === 0 && weights.some((weight) => storedBytes(parseWeight(weight)) !== 0)) {
    throw dataLoss("a group of weightsManifest has weights, but no paths.");
  }
  return { paths, weights: weights.map(parseWeight) };
}

export function parseManifest(json: unknown): WeightGroup[] {
  if (!Array.isArray(json)) throw dataLoss(`weightsManifest must be an array, but is ${describe(json)}.`);
  const groups = json.map(parseGroup);
  const seen = new Set<string>();
  for (const path of groups.flatMap((group) => group.paths)) {
    if (seen.has(path)) throw dataLoss(`weightsManifest lists the shard "${path}" twice.`);
    seen.add(path);
  }
  return groups;
}

/** NaN for strings, whose lengths are in the shards. */
export function storedBytes({ shape, storedAs }: Weight): number {
  return storedAs === "string" ? Number.NaN : elementCount(shape) * bytesPerElement(storedAs);
}
