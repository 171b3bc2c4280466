import type { TfjsKernels } from "../kernel.ts";
import { ARRAYS } from "./arrays.ts";
import { ELEMENTWISE } from "./elementwise.ts";
import { IMAGES } from "./images.ts";
import { IRREGULAR } from "./irregular.ts";
import { POOLS } from "./pools.ts";
import { PRODUCTS } from "./products.ts";
import { REDUCTIONS } from "./reductions.ts";

/** By TensorFlow.js's names. */
export const KERNELS: TfjsKernels = {
  ...ELEMENTWISE,
  ...REDUCTIONS,
  ...ARRAYS,
  ...PRODUCTS,
  ...POOLS,
  ...IMAGES,
  ...IRREGULAR,
};
