import { samples } from "../calls.ts";
import { layer } from "../classes.ts";

const { O, matrix, ids, sequence, image, square } = samples;
const volume = image.expandDims(0);

export const LAYERS_CALLS = [
  layer("Dense", matrix, 2, O),
  layer("Conv1D", sequence, 1, 1, O),
  layer("Conv2D", image, 1, 1, O),
  layer("Conv3D", volume, 1, 1, O),
  layer("Conv1DTranspose", sequence, 1, 1, O),
  layer("Conv2DTranspose", image, 1, 1, O),
  layer("Conv3DTranspose", volume, 1, 1, O),
  layer("DepthwiseConv1D", sequence, 1, O),
  layer("DepthwiseConv2D", image, 1, O),
  layer("SeparableConv1D", sequence, 1, 1, O),
  layer("SeparableConv2D", image, 1, 1, O),
  layer("UpSampling", image, 2, O),
  layer("ZeroPadding", image, 1),
  layer("Cropping", image, 0),
  layer("MaxPooling", image, 2, O),
  layer("AveragePooling", image, 2, O),
  layer("GlobalAveragePooling", image, O),
  layer("GlobalMaxPooling", image, O),
  layer("Flatten", image),
  layer("Dropout", matrix, 0.5),
  layer("Embedding", ids, 2, 2, O),
  layer("BatchNorm", matrix, O),
  layer("LayerNorm", matrix, O),
  layer("GroupNorm", image, 1, O),
  layer("RMSNorm", matrix, O),
  layer("PReLU", matrix, O),
  layer("Sequential", matrix, [square]),
];
