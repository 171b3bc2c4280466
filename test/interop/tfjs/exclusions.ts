// The specs of tfjs-core that are not run, and those that Millrace does not pass.

/** They need a network or a DOM. */
export const FILES_LEFT_OUT = [
  "./io/browser_files_test",
  "./io/http_test",
  "./io/indexed_db_test",
  "./io/local_storage_test",
  "./ops/draw_test",
  "./ops/from_pixels_test",
  "./platforms/platform_browser_test",
];

/** The bad call is refused, but these specs want the words of the cpu backend, which tfjs-core does not export. */
export const OTHER_WORDS = [
  "gather: throws when index is out of bound",
  "raggedGather : OutOfBounds",
  "raggedGather : InvalidSplitsNotSorted",
  "raggedGather : InvalidSplitsNegative",
  "raggedGather : InvalidSplitsEmpty",
  "raggedGather : InvalidSplitsTooBig",
  "raggedGather : BadValuesShape",
  "raggedRange : RangeSizeOverflow",
  "raggedRange : InvalidArgsStarts",
  "raggedRange : InvalidArgsLimits",
  "raggedRange : InvalidArgsDeltas",
  "raggedRange : InvalidArgsShapeMismatch",
  "raggedRange : InvalidArgsZeroDelta",
  "raggedTensorToTensor : shape wrong dimensions",
  "stringNGrams: throw error if first partition index is not 0",
  "stringNGrams: throw error if partition indices are decreasing",
  "stringNGrams: throw error if partition index is >= input size",
  "stringNGrams: throw error if last partition index is !== input size",
];

const LAST_BIT = "It allows an error of 0.001 in a value over 20,000, which is less than the last bit of a float32.";
const SHORTCUT =
  "It expects the input back, because the cpu backend skips a pool of 1x1 even where it strides and pads.";

/** With the reason for each. */
export const OTHER_ANSWERS = {
  "exp: int32": LAST_BIT,
  "tan: numbers exceed float32 precision": LAST_BIT,
  "pool: max x=[2,2,3] f=[1,1] s=2 p=1 fractional outputs default rounding": SHORTCUT,
  "pool: avg x=[2,2,3] f=[1,1] s=2 p=1 fractional outputs default rounding": SHORTCUT,
  "avgPool: gradient x=[3,3,1] f=[3,3] s=1 p=explicit":
    "Its gradient counts the padding, which the mean itself does not. Ours is the derivative, as in TensorFlow.",
  "avgPool3d: x=[1,1,1,1,1] f=[1,1,3] s=1 p=valid":
    "It expects an empty result from a window far larger than the input, which we refuse, as TensorFlow does.",
  "conv2dTranspose: input=8x8x8,output=4x4x8,f=8,s=1,inDepth=8,p=same vec4":
    "No convolution with stride 1 turns 4x4 into 8x8. We refuse the shapes, as TensorFlow does.",
  "einsum: 2d matrix calculate trace: duplicate axes not implemented yet":
    "It expects an error, and we give the trace.",
  "tf.buffer: string": "It expects null for a string that was never set, and we give an empty one.",
};
