// Rotary position embeddings, with KerasHub's pairing: feature i turns together with feature i + size / 2.

import { times } from "../../../core/arrays.ts";
import { type TensorLike, toIntegers, toTensor } from "../../../core/convert.ts";
import { call } from "../../../core/dispatch.ts";
import { isFloat, isInteger, widenedHalf } from "../../../core/dtype.ts";
import { invalidArgument } from "../../../core/errors.ts";
import { isPlainObject } from "../../../core/nest.ts";
import { checkNoSurplus, checkOptions } from "../../../core/options.ts";
import { is } from "../../../core/rules.ts";
import { shapesAgree, showShape } from "../../../core/shape.ts";
import type { Tensor } from "../../../core/tensor.ts";
import { countTo, dimsOf, sizeOf } from "../../../ops/gradient-support.ts";
import { Layer } from "../../module.ts";
import { fixProperties } from "../../properties.ts";
import { withChannels } from "../channels.ts";
import { currentCacheStep } from "./cache.ts";

/** For `RotaryEmbedding`. */
export interface RotaryOptions {
  /** Of `size` features, pair i turns by maxWavelength ** (-2i / size) radians for each position. 10,000 by default. */
  maxWavelength?: number;
  /** Positions are divided by it. 1 by default. */
  scalingFactor?: number;
}

const ROTARY_OPTIONS = { maxWavelength: is.number({ above: 0 }), scalingFactor: is.number({ above: 0 }) };

/** For a `RotaryEmbedding` of other positions than the usual ones. */
export interface RotaryInputs {
  /** [batch, time, ..., features] */
  sequence: TensorLike;
  /** The first position, a scalar. By default 0, or within `KeyValueCache#extend` the cache's length. */
  start?: TensorLike;
  /** In place of `start`, each position: [time] or [batch, time]. */
  positions?: TensorLike;
}

const INPUTS = { sequence: is.checkedInUse, start: is.checkedInUse, positions: is.checkedInUse };

function toPositions(name: string, value: TensorLike, x: Tensor): Tensor {
  const dtype = widenedHalf(x.dtype);
  const given = toTensor(value, dtype);
  if (isFloat(given.dtype) || isInteger(given.dtype)) return given.cast(dtype);
  throw invalidArgument(`${name} must be integers or floats, but is ${given.dtype}.`);
}

function positionsIn(x: Tensor, { start, positions }: RotaryInputs): Tensor {
  if (positions === undefined) {
    const first = toPositions("start", start === undefined ? (currentCacheStep()?.start ?? 0) : start, x);
    if (first.rank !== 0) throw invalidArgument(`start must be a scalar, but has shape ${showShape(first.dims)}.`);
    return countTo(sizeOf(x, 1)).cast(first.dtype).add(first);
  }
  if (start !== undefined) throw invalidArgument("give start or positions, but not both.");
  const given = toPositions("positions", positions, x);
  const shapes = [dimsOf(x).slice(1, 2), dimsOf(x).slice(0, 2)];
  if (shapes.some((shape) => shapesAgree(dimsOf(given), shape))) return given;
  const wanted = shapes.map((shape) => showShape(shape)).join(" or ");
  throw invalidArgument(`positions must have shape ${wanted}, but has ${showShape(given.dims)}.`);
}

/** Turns pairs of features of [batch, time, ..., features] by angles that grow with the position. It has no variables. */
export class RotaryEmbedding extends Layer<Tensor | RotaryInputs> {
  readonly #options: Required<RotaryOptions>;

  constructor(options: RotaryOptions = {}, ...surplus: []) {
    super();
    checkNoSurplus("RotaryEmbedding", surplus);
    const { maxWavelength = 10_000, scalingFactor = 1 } = checkOptions("RotaryEmbedding", options, ROTARY_OPTIONS);
    this.#options = { maxWavelength, scalingFactor };
    fixProperties(this, {}, Object.keys(ROTARY_OPTIONS));
  }

  protected forward(input: Tensor | RotaryInputs): Tensor {
    const inputs = (isPlainObject(input) ? input : { sequence: input }) as RotaryInputs;
    checkOptions("the inputs", inputs, INPUTS);
    const { x, channels } = withChannels(inputs.sequence, 3);
    if (channels % 2 > 0) throw invalidArgument(`the features turn in pairs, but there are ${channels}.`);
    const { maxWavelength, scalingFactor } = this.#options;
    const speeds = times(channels / 2, (pair) => maxWavelength ** ((-2 * pair) / channels) / scalingFactor);
    const laterAxes = times(dimsOf(x).length - 1, () => null);
    const positions = positionsIn(x, inputs).slice("...", ...laterAxes);
    const angles = positions.mul(speeds);
    const [cosines, sines] = [call("Cos", [angles]), call("Sin", [angles]).mul([[-1], [1]])];

    const outerSizes = times(dimsOf(x).length - 1, (axis) => sizeOf(x, axis));
    const halves = x.reshape([...outerSizes, 2, channels / 2]);
    const swapped = call("ReverseV2", [halves, toIntegers([-2])]);
    return halves
      .mul(cosines.cast(x.dtype))
      .add(swapped.mul(sines.cast(x.dtype)))
      .reshape([...outerSizes, channels]);
  }
}
