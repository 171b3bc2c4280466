// Models of the convolutional, spatial and normalising layers for save.test.ts. Only their channels have a fixed size.

import * as nn from "millrace/nn";
import { changeFloats, sample, signed } from "../../formats/save-support.ts";

function modelOf(layers, ...shapes) {
  const model = new nn.Sequential(layers);
  const calls = shapes.map((shape) => ({ signature: "serving_default", inputs: { x: sample(shape) } }));
  model.call(calls[0].inputs.x, { training: true });
  changeFloats(model);
  const shape = shapes[0].map(() => null).with(-1, shapes[0].at(-1));
  const serving_default = signed((x) => ({ y: model.call(x) }), { name: "x", dtype: "float32", shape });
  return { signatures: { serving_default }, calls, hasGradient: true };
}

const HALVING = { strides: 2, padding: "SAME" };
const smoothly = (size, interpolation) => new nn.UpSampling(size, { interpolation });

export const LAYER_MODELS = {
  "layers over one axis": () =>
    modelOf(
      [
        new nn.Conv1D(4, 3, { padding: "CAUSAL" }),
        new nn.DepthwiseConv1D(2, HALVING),
        new nn.Conv1DTranspose(4, 3, { strides: 3, outputPadding: 1 }),
        new nn.UpSampling(3),
        new nn.SeparableConv1D(3, 2),
        new nn.ZeroPadding([2, 1]),
        new nn.RMSNorm(),
        new nn.GlobalAveragePooling({ keepDims: true }),
      ],
      [2, 7, 2],
      [1, 4, 2],
    ),
  "layers over two axes": () =>
    modelOf(
      [
        new nn.SeparableConv2D(6, 3, { ...HALVING, depthMultiplier: 2 }),
        new nn.GroupNorm(2),
        new nn.PReLU({ sharedAxes: [1, 2] }),
        new nn.Conv2DTranspose(2, 4, HALVING),
        new nn.UpSampling([1, 2]),
        new nn.Cropping([[1, 0], 2]),
        smoothly([2, 1], "bilinear"),
        smoothly([1, 2], "bicubic"),
        smoothly([2, 1], "lanczos3"),
      ],
      [2, 5, 6, 3],
      [1, 8, 3, 3],
    ),
  "layers over three axes": () =>
    modelOf(
      [
        new nn.ZeroPadding(),
        new nn.Conv3D(4, 3, { strides: [1, 2, 2] }),
        new nn.UpSampling(),
        new nn.GroupNorm(2),
        new nn.Conv3DTranspose(2, 2, { strides: 2 }),
        new nn.Cropping(1),
        new nn.GlobalMaxPooling(),
      ],
      [2, 2, 4, 3, 1],
      [1, 3, 2, 5, 1],
    ),
};
