import { exprsIn, type Kernel, targetsOf } from "../../../compiler/schedule/kernel.ts";
import { simplifyLoops } from "../../../compiler/schedule/simplify-loops.ts";
import { times } from "../../../core/arrays.ts";
import type { Shader } from "./emitter.ts";
import type { BindingLimits } from "./interface.ts";
import { loopShader } from "./loop-shader.ts";
import { isGpuType } from "./operations.ts";
import { orderedShader } from "./ordered-shader.ts";
import { isWorthTiling, productShader } from "./product-shader.ts";

export function hasOnlyGpuTypes({ writes }: Kernel): boolean {
  return exprsIn(writes).every((expr) => isGpuType(expr.type));
}

function shaderOf(original: Kernel, limits: BindingLimits): Shader {
  const { product } = original;
  if (product && isWorthTiling(original, product)) return productShader(original, product, limits);
  // Once its loops are rearranged, it is no longer laid out as a product.
  const kernel = simplifyLoops({ ...original, product: undefined });
  return kernel.ordered.length > 0 ? orderedShader(kernel, limits) : loopShader(kernel, limits);
}

/** There is one, unless the kernel has so many results that they would leave no binding for what it reads. */
export function shadersOf(kernel: Kernel, limits: BindingLimits): Shader[] {
  const targets = targetsOf(kernel);
  const most = limits.maxStorageBuffersPerShaderStage - 1;
  return times(Math.ceil(targets.length / most), (part) => {
    const own = targets.slice(part * most, (part + 1) * most);
    return shaderOf({ ...kernel, writes: kernel.writes.filter(({ target }) => own.includes(target)) }, limits);
  });
}
