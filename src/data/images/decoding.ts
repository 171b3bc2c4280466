// The stage that turns files into images. Workers do runs of them ahead of the consumer. What no worker has done, this
// thread does in its turn: a file that fails, or every file where there are no workers.

import { times } from "../../core/arrays.ts";
import { allocateBytes } from "../../core/bytes.ts";
import { locating } from "../../core/errors.ts";
import { fromBytes, fromLiteral } from "../../core/literal.ts";
import { nextTurn } from "../../core/next-turn.ts";
import type { Tensor } from "../../core/tensor.ts";
import * as io from "../../io/index.ts";
import { splitUri } from "../../io/names.ts";
import { hasRegisteredDecoder } from "../../ops/image/decoder.ts";
import { ahead } from "../ahead.ts";
import { grouped } from "../stages.ts";
import type { LabelledFile } from "./listing.ts";
import { bytesOfImage, type ImageRequest, resultOf, writePixels } from "./pixels.ts";
import { giveBackSharedMemory, leastBusyWorker, takeSharedMemory } from "./pool.ts";

/** An element of an `ImageFolder`. */
export type LabelledImage = {
  /** float32 [height, width, channels], from 0 to 255. */
  x: Tensor;
  /** An int32 scalar: an index into `classNames`. */
  y: Tensor;
};

/** Two for each worker, so that none waits while a step of training holds the event loop. */
const RUNS_AHEAD = 16;
/** Waking a thread costs a tenth of what a photo does, so a message is for several. */
const LONGEST_RUN = 8;
const MOST_RUN_BYTES = 2 ** 22;

interface Run {
  readonly files: readonly LabelledFile[];
  /** Of those that are not local, if they could be read. */
  readonly contents: readonly (Uint8Array | undefined)[];
  /** The pixels of the first files. */
  readonly pixels: readonly Uint8Array[];
}

/** A worker reads a local file itself, in a fifth of the time and without waiting for this thread's event loop. */
async function contentOf({ path }: LabelledFile): Promise<Uint8Array | undefined> {
  if (splitUri(path).scheme === "") return undefined;
  // It is read again in its turn, and then fails in order.
  return io.readFile(path).catch(() => undefined);
}

async function decodeHere(path: string, content: Uint8Array | undefined, request: ImageRequest): Promise<Uint8Array> {
  const file = content ?? (await io.readFile(path));
  await nextTurn();
  const pixels = allocateBytes(bytesOfImage(request));
  locating(io.displayPath(path), () => writePixels(file, request, pixels));
  return pixels;
}

/** @internal */
export async function* decoded(all: AsyncIterable<LabelledFile>, request: ImageRequest): AsyncIterable<LabelledImage> {
  const size = bytesOfImage(request);
  const length = Math.max(1, Math.min(Math.floor(MOST_RUN_BYTES / size), LONGEST_RUN));
  const borrowed = new Map<Run, Uint8Array>();

  async function start(files: readonly LabelledFile[]): Promise<Run> {
    const contents = await Promise.all(files.map(contentOf));
    // A function that the user registered cannot go to another thread.
    const worker = hasRegisteredDecoder() ? undefined : leastBusyWorker();
    if (!worker) return { files, contents, pixels: [] };
    const results = takeSharedMemory(length * size);
    const job = { ...request, files: files.map(({ path }, at) => contents[at] ?? path), results };
    const run = { files, contents, pixels: times(await worker.run(job), (at) => resultOf(job, at)) };
    borrowed.set(run, results);
    return run;
  }

  function release(run: Run): void {
    const results = borrowed.get(run);
    if (results) giveBackSharedMemory(results);
    borrowed.delete(run);
  }

  try {
    for await (const run of ahead(grouped(all, length, false), RUNS_AHEAD, start)) {
      for (const [at, { path, label }] of run.files.entries()) {
        const pixels = run.pixels[at] ?? (await decodeHere(path, run.contents[at], request));
        const x = fromBytes(pixels, { dtype: "float32", shape: request.shape });
        yield { x, y: fromLiteral(label, "int32") };
      }
      release(run);
    }
  } finally {
    for (const run of borrowed.keys()) release(run);
  }
}
