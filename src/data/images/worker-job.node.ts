// A decoding worker's answer to a job.

import "../../devices/immediate.ts";
import "../../ops/all.ts";

import { closeSync, constants, openSync, readFileSync } from "node:fs";
import { type ImageJob, resultOf, writePixels } from "./pixels.ts";

/** O_NONBLOCK keeps a named pipe from holding the worker for ever. */
function readLocal(path: string): Uint8Array {
  const descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    return readFileSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

export function serve(job: ImageJob): number {
  let done = 0;
  try {
    for (const file of job.files) {
      writePixels(typeof file === "string" ? readLocal(file) : file, job, resultOf(job, done));
      done++;
    }
  } catch {
    // The thread that asked does this file again, and so gets the error itself.
  }
  return done;
}
