// Inputs for timing a model when the user has none.

import { type DType, isComplex, isFloat } from "../core/dtype.ts";
import { locating } from "../core/errors.ts";
import { checkConcreteShape, type Shape } from "../core/shape.ts";
import type { Tensor } from "../core/tensor.ts";
import { fill, ones } from "../ops/api/array-create.ts";
import { uniform } from "../ops/api/random.ts";
import type { TensorSpec } from "../trace/input-signature.ts";
import { checkInputName } from "./inputs.ts";
import { type Specs, showSpec } from "./model.ts";
import { UsageError } from "./text.ts";

export interface ShapeOptions {
  readonly batch?: number;
  readonly shape?: string[];
}

function parseShape(argument: string, specs: Specs): [string, Shape] {
  const [, name, sizes] = /^(.*)=\[?((?:\d+(?:\s*[,x]\s*\d+)*)?)\]?$/s.exec(argument) ?? [];
  if (name === undefined) throw new UsageError(`--shape "${argument}" must have the form NAME=1,224,224,3.`);
  checkInputName(name, specs);
  return [name, (sizes.match(/\d+/g) ?? []).map(Number)];
}

function shapeFor(name: string, spec: TensorSpec, batch: number): Shape {
  const sizes = spec.shape?.map((size, axis) => (axis === 0 ? (size ?? batch) : size));
  if (sizes && !sizes.includes(null)) return sizes as Shape;
  const example = sizes?.map((size) => size ?? "SIZE").join(",") ?? "SIZE,SIZE,...";
  throw new UsageError(`input "${name}" is ${showSpec(spec)}. Give --shape ${name}=${example}, or --input.`);
}

function makeUp(dtype: DType, shape: Shape, seed: number): Tensor {
  if (dtype === "string") return fill(shape, "");
  if (isFloat(dtype) || isComplex(dtype)) return uniform(shape, { seed: [seed, 0] }).cast(dtype);
  // An integer is often an index or a mask. 1 is in range for nearly any table, and 0 would mean padding.
  return ones(shape, { dtype });
}

/** A tensor for each input that is not among `given`. */
export function makeUpInputs(
  specs: Specs,
  given: ReadonlyMap<string, Tensor>,
  { batch, shape = [] }: ShapeOptions,
): Map<string, Tensor> {
  const shapes = new Map(shape.map((argument) => parseShape(argument, specs)));
  if (shapes.size < shape.length) throw new UsageError("an input has --shape twice.");
  const twice = [...shapes.keys()].find((name) => given.has(name));
  if (twice !== undefined) throw new UsageError(`input "${twice}" has both --input and --shape.`);
  const missing = Object.entries(specs).filter(([name]) => !given.has(name));
  const takesBatch = ([name, spec]: [string, TensorSpec]): boolean =>
    !shapes.has(name) && (!spec.shape || spec.shape[0] === null || spec.shape[0] === batch);
  if (batch !== undefined && batch !== 1 && !missing.some(takesBatch)) {
    throw new UsageError(`--batch ${batch} has no effect: no made-up input has an open first size.`);
  }
  const givenBatch = [...given].find(([name]) => specs[name].shape?.[0] === null)?.[1].sizes[0];
  const inputs = new Map<string, Tensor>();
  for (const [name, spec] of missing) {
    locating(`input "${name}"`, () => {
      const sizes = shapes.get(name) ?? shapeFor(name, spec, batch ?? givenBatch ?? 1);
      inputs.set(name, makeUp(spec.dtype, checkConcreteShape(sizes), inputs.size));
    });
  }
  return inputs;
}
