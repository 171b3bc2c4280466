// Products, convolutions and batch normalisation: the kernels that have weights. A fused kernel is traced with its bias
// and activation, which the compiler then makes the product's epilogue.

import { toIntegers } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { unimplemented } from "../../core/errors.ts";
import type { Attrs } from "../../core/op.ts";
import type { Shape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import {
  as,
  floats,
  numbers,
  type Operands,
  promoted,
  scalar,
  sizesOf,
  type TfjsKernel,
  type TfjsKernels,
  traced,
} from "../kernel.ts";
import { prelu } from "./elementwise.ts";
import { layOutWindow, type WindowAttrs } from "./window.ts";

const DEFAULT_EPSILON = 0.001;

interface Fusion {
  readonly activation?: string;
  readonly leakyreluAlpha?: number;
  readonly dataFormat?: string;
}

const ACTIVATIONS: Readonly<Record<string, string>> = { relu: "Relu", relu6: "Relu6", elu: "Elu", sigmoid: "Sigmoid" };

function finish(product: Tensor, { bias, preluActivationWeights }: Operands, attrs: Fusion): Tensor {
  const { activation, leakyreluAlpha: alpha, dataFormat } = attrs;
  const alongChannels = (x: Tensor): Tensor => (dataFormat === "NCHW" && x.rank === 1 ? x.reshape([-1, 1, 1]) : x);
  const sum = bias ? call("AddV2", promoted(product, alongChannels(bias))) : product;
  if (!activation || activation === "linear") return sum;
  if (activation === "prelu") return prelu(floats(sum), alongChannels(preluActivationWeights));
  if (activation === "leakyrelu") return call("LeakyRelu", [floats(sum)], { alpha });
  if (Object.hasOwn(ACTIVATIONS, activation)) return call(ACTIVATIONS[activation], [floats(sum)]);
  throw unimplemented(`the activation ${activation} cannot be fused.`);
}

const matMul = traced(
  (inputs, attrs: Fusion & { transposeA?: boolean; transposeB?: boolean }) => {
    const options = { adj_x: Boolean(attrs.transposeA), adj_y: Boolean(attrs.transposeB) };
    return finish(call("BatchMatMulV2", promoted(numbers(inputs.a), numbers(inputs.b)), options), inputs, attrs);
  },
  ["b"],
);

function convolutionAttrs(image: Shape, filter: Shape, attrs: WindowAttrs, result?: Shape): Attrs {
  const { strides, dilations, padding, paddings } = layOutWindow(image, filter, attrs, result);
  const paddingAttrs = paddings ? { padding: "EXPLICIT", explicit_paddings: paddings.flat() } : { padding };
  return { strides, dilations, ...paddingAttrs, ...(attrs.dataFormat && { data_format: attrs.dataFormat }) };
}

function convolution(op: string): TfjsKernel {
  return traced(
    (inputs, attrs: Fusion & WindowAttrs) => {
      const { x, filter } = inputs;
      const product = call(op, [x, filter].map(floats), convolutionAttrs(sizesOf(x), sizesOf(filter), attrs));
      return finish(product, inputs, attrs);
    },
    ["filter"],
  );
}

function inputGradient(op: string): TfjsKernel {
  return traced(
    ({ dy, filter }, attrs: WindowAttrs & { inputShape: Shape }) => {
      const options = convolutionAttrs(attrs.inputShape, sizesOf(filter), attrs, sizesOf(dy));
      return call(op, [toIntegers(attrs.inputShape), floats(filter), floats(dy)], options);
    },
    ["filter"],
  );
}

function filterGradient(op: string): TfjsKernel {
  return traced(({ x, dy }, attrs: WindowAttrs & { filterShape: Shape }) => {
    const options = convolutionAttrs(sizesOf(x), attrs.filterShape, attrs, sizesOf(dy));
    return call(op, [floats(x), toIntegers(attrs.filterShape), floats(dy)], options);
  });
}

/** Unlike TensorFlow's, the statistics may have any shape that broadcasts, and the scale and offset may be absent. */
function batchNorm({ x, mean, variance, scale, offset }: Operands, attrs: { varianceEpsilon?: number }): Tensor {
  const spread = floats(variance)
    .add(scalar(attrs.varianceEpsilon ?? DEFAULT_EPSILON, "float32"))
    .rsqrt();
  const scaled = floats(x)
    .sub(floats(mean))
    .mul(scale ? spread.mul(floats(scale)) : spread);
  return as(x.dtype, offset ? scaled.add(floats(offset)) : scaled);
}

export const PRODUCTS: TfjsKernels = {
  BatchMatMul: matMul,
  _FusedMatMul: matMul,
  Einsum: traced((factors: Tensor[], { equation }: { equation: string }) =>
    call("Einsum", promoted(...factors), { equation }),
  ),
  Conv2D: convolution("Conv2D"),
  FusedConv2D: convolution("Conv2D"),
  Conv2DBackpropInput: inputGradient("Conv2DBackpropInput"),
  Conv2DBackpropFilter: filterGradient("Conv2DBackpropFilter"),
  DepthwiseConv2dNative: convolution("DepthwiseConv2dNative"),
  FusedDepthwiseConv2D: convolution("DepthwiseConv2dNative"),
  DepthwiseConv2dNativeBackpropInput: inputGradient("DepthwiseConv2dNativeBackpropInput"),
  DepthwiseConv2dNativeBackpropFilter: filterGradient("DepthwiseConv2dNativeBackpropFilter"),
  Conv3D: convolution("Conv3D"),
  Conv3DBackpropInputV2: inputGradient("Conv3DBackpropInputV2"),
  Conv3DBackpropFilterV2: filterGradient("Conv3DBackpropFilterV2"),
  FusedBatchNorm: traced(batchNorm, ["mean", "variance", "scale", "offset"]),
};
