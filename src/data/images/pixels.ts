// What is done to each image, in whichever thread.

import type { ErrorCode } from "../../core/errors.ts";
import { scope } from "../../core/scope.ts";
import type { Tensor } from "../../core/tensor.ts";
import { decodeImage, type ResizeOptions, resize } from "../../ops/api/image.ts";

export interface ImageRequest {
  readonly shape: readonly [height: number, width: number, channels: number];
  readonly resizing: ResizeOptions;
}

/** A message to a worker. */
export interface ImageJob extends ImageRequest {
  readonly file: Uint8Array;
  /** Shared memory for the pixels. Handing a buffer over would detach it, which slows every typed array of a thread. */
  readonly result: Uint8Array;
}

/** A worker's answer to each job, in their order. Null says that the pixels are there. */
export type ImageFailure = { readonly code: ErrorCode; readonly message: string } | null;

export function pixelsOf(file: Uint8Array, { shape: [height, width, channels], resizing }: ImageRequest): Tensor {
  return scope(() => resize(decodeImage(file, { channels }), [height, width], resizing).cast("float32"));
}
