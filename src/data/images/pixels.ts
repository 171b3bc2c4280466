// What is done to each image, in whichever thread.

import { scope } from "../../core/scope.ts";
import { elementCount } from "../../core/shape.ts";
import { withDevice } from "../../devices/api.ts";
import { decodeImage, type ResizeOptions, resize } from "../../ops/api/image.ts";
import { decodeBilinear } from "../../ops/image/bilinear-pixels.ts";

export interface ImageRequest {
  readonly shape: readonly [height: number, width: number, channels: number];
  readonly resizing: Required<ResizeOptions>;
}

/** A message to a worker. It answers each, in order, with how many of the files it has done before one failed. */
export interface ImageJob extends ImageRequest {
  /** Their contents, or local paths. */
  readonly files: readonly (Uint8Array | string)[];
  /** Shared memory for the pixels. Handing a buffer over would detach it, which slows every typed array of a thread. */
  readonly results: Uint8Array;
}

/** Where the pixels of one of its files go. */
export function resultOf(job: ImageJob, index: number): Uint8Array {
  return job.results.subarray(index * bytesOfImage(job), (index + 1) * bytesOfImage(job));
}

export const bytesOfImage = ({ shape }: ImageRequest): number => elementCount(shape) * Float32Array.BYTES_PER_ELEMENT;

const onCpu = (run: () => void): void => withDevice("/device:CPU:0", () => scope(run));

/** Fills `result` with the bytes of the image's float32 pixels. */
export function writePixels(file: Uint8Array, { shape, resizing }: ImageRequest, result: Uint8Array): void {
  if (resizing.method === "bilinear" && !resizing.antialias) decodeBilinear(file, shape, result);
  else {
    const [height, width, channels] = shape;
    onCpu(() => {
      const pixels = resize(decodeImage(file, { channels }), [height, width], resizing).cast("float32");
      result.set(pixels.storage.bytes());
    });
  }
}
