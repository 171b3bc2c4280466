// Layers that shrink [batch, ...positions, channels], over however many spatial axes the input has.

import { range } from "../../core/arrays.ts";
import type { ReduceOptions } from "../../core/methods.ts";
import { checkNoSurplus, checkOptions, copyOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import type { Tensor } from "../../core/tensor.ts";
import { avgPool, maxPool, type WindowOptions, type WindowSizes } from "../../ops/api/nn-windows.ts";
import { dimsOf } from "../../ops/gradient-support.ts";
import { Layer } from "../module.ts";
import { fixProperties } from "../properties.ts";
import { floatsOfRank } from "./channels.ts";

/** For `MaxPooling` and `AveragePooling`. */
export type PoolingOptions = Omit<WindowOptions, "dataFormat">;

const POOLING_OPTIONS = { strides: is.checkedInUse, padding: is.checkedInUse };

abstract class Pooling extends Layer {
  /** That of the window. */
  declare readonly size: WindowSizes;
  /** @internal */
  declare protected readonly options: PoolingOptions;

  constructor(size: WindowSizes = 2, options: PoolingOptions = {}, ...surplus: []) {
    super();
    checkNoSurplus(new.target.name, surplus);
    const window = copyOptions(new.target.name, options, POOLING_OPTIONS);
    fixProperties(this, { size, options: window }, Object.keys(POOLING_OPTIONS));
  }
}

/** The maximum of each window. By default windows have size 2 and do not overlap. */
export class MaxPooling extends Pooling {
  protected forward(x: Tensor): Tensor {
    return maxPool(x, this.size, this.options);
  }
}

/** The mean of each window. By default windows have size 2 and do not overlap. */
export class AveragePooling extends Pooling {
  protected forward(x: Tensor): Tensor {
    return avgPool(x, this.size, this.options);
  }
}

/** For `GlobalAveragePooling` and `GlobalMaxPooling`. */
export interface GlobalPoolingOptions {
  /** Whether the spatial axes stay, with size 1. False by default. */
  keepDims?: boolean;
}

abstract class GlobalPooling extends Layer {
  readonly #keepDims: boolean | undefined;

  constructor(options: GlobalPoolingOptions = {}, ...surplus: []) {
    super();
    checkNoSurplus(new.target.name, surplus);
    this.#keepDims = checkOptions(new.target.name, options, { keepDims: is.flag }).keepDims;
    fixProperties(this, {}, ["keepDims"]);
  }

  /** @internal */
  protected abstract reduce(x: Tensor, options: ReduceOptions): Tensor;

  protected forward(input: Tensor): Tensor {
    const x = floatsOfRank(input, 3);
    return this.reduce(x, { axis: range(1, dimsOf(x).length - 1), keepDims: this.#keepDims });
  }
}

/** The mean over all positions: [batch, channels]. */
export class GlobalAveragePooling extends GlobalPooling {
  /** @internal */
  protected reduce(x: Tensor, options: ReduceOptions): Tensor {
    return x.mean(options);
  }
}

/** The maximum over all positions: [batch, channels]. */
export class GlobalMaxPooling extends GlobalPooling {
  /** @internal */
  protected reduce(x: Tensor, options: ReduceOptions): Tensor {
    return x.max(options);
  }
}
