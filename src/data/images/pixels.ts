// What is done to each image, in whichever thread.

import { scope } from "../../core/scope.ts";
import { elementCount } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { decodeImage, type ResizeOptions, resize } from "../../ops/api/image.ts";

export interface ImageRequest {
  readonly shape: readonly [height: number, width: number, channels: number];
  readonly resizing: ResizeOptions;
}

/** A message to a worker. It answers each, in order, with how many of the files it has done before one failed. */
export interface ImageJob extends ImageRequest {
  /** Their contents, or local paths. */
  readonly files: readonly (Uint8Array | string)[];
  /** Shared memory for the pixels. Handing a buffer over would detach it, which slows every typed array of a thread. */
  readonly results: Uint8Array;
}

export const bytesOfImage = ({ shape }: ImageRequest): number => elementCount(shape) * Float32Array.BYTES_PER_ELEMENT;

export function pixelsOf(file: Uint8Array, { shape: [height, width, channels], resizing }: ImageRequest): Tensor {
  return scope(() => resize(decodeImage(file, { channels }), [height, width], resizing).cast("float32"));
}
