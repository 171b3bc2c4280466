// Layers that shrink [batch, ...positions, channels], over however many spatial axes the input has.

import { range } from "../../core/arrays.ts";
import { checkNoSurplus, copyOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import type { Tensor } from "../../core/tensor.ts";
import { avgPool, maxPool, type WindowOptions, type WindowSizes } from "../../ops/api/nn-windows.ts";
import { dimsOf } from "../../ops/gradient-support.ts";
import { Layer } from "../module.ts";
import { fixProperties } from "../properties.ts";
import { withChannels } from "./channels.ts";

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

/** The mean over all positions: [batch, channels]. */
export class GlobalAveragePooling extends Layer {
  constructor(...surplus: []) {
    super();
    checkNoSurplus("GlobalAveragePooling", surplus);
  }

  protected forward(input: Tensor): Tensor {
    const { x } = withChannels(input, 3);
    return x.mean({ axis: range(1, dimsOf(x).length - 1) });
  }
}
