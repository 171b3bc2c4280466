// Our layers for the cases of scripts/record-keras/layers.py.

import * as nn from "millrace/nn";
import { recordedFromKeras } from "./keras-support.ts";

const [L1, L2] = [nn.regularizers.l1(0.3), nn.regularizers.l2(0.7)];
const PENALISED = { biasRegularizer: L1, activityRegularizer: nn.regularizers.l2(0.2) };
const SAME = { padding: "SAME" };

const LAYERS = {
  "Dense with regularisers": new nn.Dense(3, { activation: "tanh", kernelRegularizer: L2, ...PENALISED }),
  "Conv1D, causal": new nn.Conv1D(2, 3, { padding: "CAUSAL", dilations: 2 }),
  "Conv1D, causal with strides": new nn.Conv1D(2, 2, {
    strides: 2,
    padding: "CAUSAL",
    kernelRegularizer: L2,
    ...PENALISED,
  }),
  Conv3D: new nn.Conv3D(2, [2, 1, 2], { strides: [1, 2, 2], ...SAME, activation: "relu" }),
  "Conv3D, dilated": new nn.Conv3D(1, 2, { dilations: [1, 2, 2] }),
  "Conv3D in groups": new nn.Conv3D(4, 2, { groups: 2 }),
  "Conv1DTranspose with gaps": new nn.Conv1DTranspose(1, 2, { strides: 3, kernelRegularizer: L2, ...PENALISED }),
  "Conv1DTranspose, dilated": new nn.Conv1DTranspose(3, 2, { ...SAME, dilations: 3 }),
  "Conv2DTranspose, SAME": new nn.Conv2DTranspose(1, [3, 4], { strides: 2, ...SAME }),
  "Conv2DTranspose, VALID with outputPadding": new nn.Conv2DTranspose(1, [3, 1], { strides: 2, outputPadding: [1, 0] }),
  "Conv2DTranspose, SAME with outputPadding": new nn.Conv2DTranspose(1, [3, 2], {
    strides: [2, 3],
    ...SAME,
    outputPadding: [0, 2],
  }),
  "Conv2DTranspose, dilated": new nn.Conv2DTranspose(1, 2, { dilations: [2, 1], useBias: false }),
  Conv3DTranspose: new nn.Conv3DTranspose(1, [2, 3, 1], { strides: [2, 1, 2], ...SAME }),
  DepthwiseConv1D: new nn.DepthwiseConv1D(2, { strides: 2, ...SAME, depthMultiplier: 2, kernelRegularizer: L2 }),
  SeparableConv1D: new nn.SeparableConv1D(3, 2, { dilations: 2 }),
  SeparableConv2D: new nn.SeparableConv2D(3, [2, 3], {
    strides: 2,
    ...SAME,
    depthMultiplier: 2,
    depthwiseRegularizer: L1,
    pointwiseRegularizer: L2,
    ...PENALISED,
  }),
  "UpSampling over one axis": new nn.UpSampling(),
  "UpSampling over two axes": new nn.UpSampling([1, 2]),
  "UpSampling over three axes": new nn.UpSampling([3, 2, 2]),
  "UpSampling, bilinear": new nn.UpSampling([2, 3], { interpolation: "bilinear" }),
  "UpSampling, bicubic": new nn.UpSampling([2, 3], { interpolation: "bicubic" }),
  "UpSampling, lanczos3": new nn.UpSampling([2, 3], { interpolation: "lanczos3" }),
  "UpSampling, lanczos5": new nn.UpSampling([2, 3], { interpolation: "lanczos5" }),
  "ZeroPadding over one axis": new nn.ZeroPadding([2, 1]),
  "ZeroPadding over two axes": new nn.ZeroPadding([0, 1]),
  "Cropping over two axes": new nn.Cropping(1),
  "Cropping over three axes": new nn.Cropping([[1, 0], [0, 2], 1]),
  GlobalMaxPooling: new nn.GlobalMaxPooling(),
  "GlobalMaxPooling with keepDims": new nn.GlobalMaxPooling({ keepDims: true }),
  "GlobalAveragePooling with keepDims": new nn.GlobalAveragePooling({ keepDims: true }),
  PReLU: new nn.PReLU({ alphaRegularizer: L2 }),
  "PReLU with sharedAxes": new nn.PReLU({ sharedAxes: [1, 2] }),
  GroupNorm: new nn.GroupNorm(2, { gammaRegularizer: L2, betaRegularizer: L1 }),
  "GroupNorm along axis 1": new nn.GroupNorm(2, { axis: 1, epsilon: 0.1, center: false }),
  "GroupNorm of each channel": new nn.GroupNorm(-1),
  RMSNorm: new nn.RMSNorm(),
  "RMSNorm over two axes": new nn.RMSNorm({ axis: [1, 2], epsilon: 0.1 }),
  "LayerNorm over two axes": new nn.LayerNorm({ axis: [3, 1], gammaRegularizer: L2 }),
  "BatchNorm along axis 1": new nn.BatchNorm({ axis: 1, momentum: 0.5, betaRegularizer: L2 }),
};

/** The axes that size a layer's variables, where that is not the last alone. */
const FIXED_AXES = {
  PReLU: [1, 2],
  "GroupNorm along axis 1": [1],
  "RMSNorm over two axes": [1, 2],
  "LayerNorm over two axes": [1, 3],
  "BatchNorm along axis 1": [1],
};

/** `openShape` is the input's, with null for every size that the layer can do without. */
export const LAYER_CASES = Object.entries(recordedFromKeras("layers")).map(([name, recorded]) => {
  const [{ shape }] = recorded.inputs;
  const fixed = FIXED_AXES[name] ?? [shape.length - 1];
  return {
    name,
    recorded,
    layer: LAYERS[name],
    openShape: shape.map((size, axis) => (fixed.includes(axis) ? size : null)),
  };
});
