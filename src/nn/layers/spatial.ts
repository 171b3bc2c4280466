// Layers that enlarge, pad or crop [batch, ...positions, channels], over however many spatial axes the input has.

import { describe } from "../../core/describe.ts";
import { invalidArgument } from "../../core/errors.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import { showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { pad, repeat } from "../../ops/api/array-shape.ts";
import { resize } from "../../ops/api/image.ts";
import type { WindowSizes } from "../../ops/api/windows.ts";
import { productOf } from "../../ops/array/support.ts";
import { dimsOf, sizeOf } from "../../ops/gradient-support.ts";
import { Layer } from "../module.ts";
import { fixProperties } from "../properties.ts";
import { COUNT_PAIR, forEachAxis, integers, isListOf } from "./axes.ts";
import { floatsOfRank, inputOfRank } from "./channels.ts";

/** For `UpSampling`. */
export interface UpSamplingOptions {
  /** By default "nearest", which repeats each position. The others are for floats with two spatial axes. */
  interpolation?: "nearest" | "bilinear" | "bicubic" | "lanczos3" | "lanczos5";
}

const UPSAMPLING_OPTIONS = { interpolation: is.oneOf(["nearest", "bilinear", "bicubic", "lanczos3", "lanczos5"]) };

/** Multiplies each spatial size by a whole number, 2 by default. */
export class UpSampling extends Layer {
  readonly #size: WindowSizes;
  readonly #interpolation: UpSamplingOptions["interpolation"];

  constructor(size: WindowSizes = 2, options: UpSamplingOptions = {}, ...surplus: []) {
    super();
    checkNoSurplus("UpSampling", surplus);
    this.#size = structuredClone(check("UpSampling: size", size, integers(1)));
    this.#interpolation = checkOptions("UpSampling", options, UPSAMPLING_OPTIONS).interpolation ?? "nearest";
    fixProperties(this, {}, ["size", "interpolation"]);
  }

  protected forward(input: Tensor): Tensor {
    const method = this.#interpolation;
    const x = method === "nearest" ? inputOfRank(input, 3, 5) : floatsOfRank(input, 4, 4);
    const factors = forEachAxis("size", this.#size, dimsOf(x).length - 2);
    if (method === "nearest") return factors.reduceRight((y, factor, at) => repeat(y, factor, { axis: at + 1 }), x);
    const size = factors.map((factor, at) => productOf([sizeOf(x, at + 1), factor]));
    // The ops compute in float32 whatever they are given, and not all have a gradient for other floats.
    return resize(x.cast("float32"), size, { method }).cast(x.dtype);
  }
}

/**
 * Counts of positions at the ends of the spatial axes: one for all ends, or for each axis a number or a
 * [before, after] pair. Over one axis, the pair may stand alone.
 */
export type Margins = number | readonly (number | readonly [number, number])[];

const COUNT = is.integer(0);
const MARGIN = is.satisfying("a margin", (value) => COUNT.accepts(value) || COUNT_PAIR.accepts(value));
const MARGINS = is.satisfying(
  `${COUNT.wanted()}, or an array of such or of [before, after] pairs`,
  (value) => COUNT.accepts(value) || isListOf(MARGIN, value),
);

abstract class MarginLayer extends Layer {
  readonly #name: string;
  readonly #margins: Margins;

  /** @internal */
  constructor(caller: string, name: string, margins: Margins) {
    super();
    this.#name = name;
    this.#margins = structuredClone(check(`${caller}: ${name}`, margins, MARGINS));
    fixProperties(this, {}, [name]);
  }

  /** @internal */
  protected abstract apply(x: Tensor, pairs: readonly (readonly number[])[]): Tensor;

  protected forward(input: Tensor): Tensor {
    const x = inputOfRank(input, 3, 5);
    const dimensions = dimsOf(x).length - 2;
    const isLonePair = dimensions === 1 && COUNT_PAIR.accepts(this.#margins);
    const margins = isLonePair ? [this.#margins as number[]] : forEachAxis(this.#name, this.#margins, dimensions);
    const pairs = margins.map((margin) => (typeof margin === "number" ? [margin, margin] : margin));
    return this.apply(x, pairs);
  }
}

/** Adds zeros at the ends of the spatial axes, by default one at each. */
export class ZeroPadding extends MarginLayer {
  constructor(padding: Margins = 1, ...surplus: []) {
    super("ZeroPadding", "padding", padding);
    checkNoSurplus("ZeroPadding", surplus);
  }

  /** @internal */
  protected apply(x: Tensor, pairs: readonly (readonly number[])[]): Tensor {
    return pad(x, [[0, 0], ...pairs, [0, 0]]);
  }
}

/** Takes positions off the ends of the spatial axes. */
export class Cropping extends MarginLayer {
  constructor(cropping: Margins, ...surplus: []) {
    super("Cropping", "cropping", cropping);
    checkNoSurplus("Cropping", surplus);
  }

  /** @internal */
  protected apply(x: Tensor, pairs: readonly (readonly number[])[]): Tensor {
    const ranges = pairs.map(([before, after], at) => {
      if (before + after >= dimsOf(x)[at + 1]) {
        throw invalidArgument(
          `cropping ${describe([before, after])} leaves nothing of axis ${at + 1} of the input ${showShape(x.dims)}.`,
        );
      }
      return after === 0 ? `${before}:` : `${before}:${-after}`;
    });
    return x.slice(":", ...ranges);
  }
}
