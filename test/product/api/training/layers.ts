import { samples } from "../calls.ts";
import { layer } from "../classes.ts";

const { O, matrix, ids, sequence, image, square } = samples;

export const LAYERS_CALLS = [
  layer("Dense", matrix, 2, O),
  layer("Conv1D", sequence, 1, 1, O),
  layer("Conv2D", image, 1, 1, O),
  layer("DepthwiseConv2D", image, 1, O),
  layer("MaxPooling", image, 2, O),
  layer("AveragePooling", image, 2, O),
  layer("GlobalAveragePooling", image),
  layer("Flatten", image),
  layer("Dropout", matrix, 0.5),
  layer("Embedding", ids, 2, 2, O),
  layer("BatchNorm", matrix, O),
  layer("LayerNorm", matrix, O),
  layer("Sequential", matrix, [square]),
];
