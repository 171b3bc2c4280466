// A decoding worker's answer to a job.

import "../../devices/immediate.ts";
import "../../ops/all.ts";

import { MillraceError, messageOf } from "../../core/errors.ts";
import { type ImageFailure, type ImageJob, pixelsOf } from "./pixels.ts";

export function serve(job: ImageJob): ImageFailure {
  try {
    using pixels = pixelsOf(job.file, job);
    job.result.set(pixels.storage.bytes());
    return null;
  } catch (error) {
    return { code: error instanceof MillraceError ? error.code : "INTERNAL", message: messageOf(error) };
  }
}
