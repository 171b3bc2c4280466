// An activation that has variables.

import { times } from "../../core/arrays.ts";
import { invalidArgument } from "../../core/errors.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { Variable } from "../../core/variable.ts";
import { dimsOf } from "../../ops/gradient-support.ts";
import { type Initializer, zeros } from "../initializers.ts";
import type { Regularizer } from "../penalties.ts";
import { axesOf, integers } from "./axes.ts";
import { floatsOfRank, knownSize } from "./channels.ts";
import { WeightedLayer } from "./weighted.ts";

/** For `PReLU`. */
export interface PReLUOptions {
  /** The input's axes along which the slope is the same, such as [1, 2] for one in each channel of an image. */
  sharedAxes?: number | readonly number[];
  /** zeros by default. */
  alphaInitializer?: Initializer;
  /** A penalty on the slopes. None by default. */
  alphaRegularizer?: Regularizer;
}

const PRELU_OPTIONS = {
  sharedAxes: is.orNull(integers()),
  alphaInitializer: is.callback,
  alphaRegularizer: is.callback,
};

/** Multiplies what is negative by a learned slope. By default each element of an example has its own. */
export class PReLU extends WeightedLayer {
  /** The slopes, after the first call: the shape of one example, with 1 for each shared axis. */
  declare alpha: Variable | undefined;
  readonly #sharedAxes: readonly number[];

  constructor(options: PReLUOptions = {}, ...surplus: []) {
    const { sharedAxes, alphaInitializer = zeros(), alphaRegularizer } = checkOptions("PReLU", options, PRELU_OPTIONS);
    const alpha = { initializer: alphaInitializer, regularizer: alphaRegularizer };
    super("PReLU", Object.keys(PRELU_OPTIONS), { alpha });
    checkNoSurplus("PReLU", surplus);
    this.#sharedAxes = [sharedAxes ?? []].flat();
  }

  protected forward(input: Tensor): Tensor {
    const x = floatsOfRank(input, 1);
    const shared = axesOf(x, "sharedAxes", this.#sharedAxes);
    if (shared.includes(0)) throw invalidArgument("sharedAxes names the batch, which is axis 0 and always shared.");
    const shape = times(dimsOf(x).length - 1, (at) => (shared.includes(at + 1) ? 1 : knownSize(x, at + 1)));
    const alpha = this.weight("alpha", shape, x.dtype);
    return x.relu().sub(x.neg().relu().mul(alpha));
  }
}
