// Decodes and resizes images in a pool of workers, which all data sets share. They start as there is work for them, and end
// after a while without any. Where there can be none, this thread does the same, one image for each turn of its event loop.

import { startImageWorker } from "#image-workers";
import { MillraceError } from "../../core/errors.ts";
import { fromBytes } from "../../core/literal.ts";
import { nextTurn } from "../../core/next-turn.ts";
import { elementCount } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { info } from "../../devices/info.ts";
import { hasRegisteredDecoder } from "../../ops/image/decoder.ts";
import { type ImageFailure, type ImageJob, type ImageRequest, pixelsOf } from "./pixels.ts";
import type { ImageWorker } from "./workers.ts";

/** Each loads the package. So many give several thousand photos a second. */
const MOST_WORKERS = 8;
const IDLE_MILLISECONDS = 30_000;

const LOST = Symbol("lost");
type Answer = ImageFailure | typeof LOST;

const pool = new Set<Decoder>();
let canHaveWorkers = true;

class Decoder {
  /** Who waits for each of its jobs, in order. */
  readonly waiting: ((answer: Answer) => void)[] = [];
  private readonly worker: ImageWorker | undefined;
  private idleTimer: ReturnType<typeof setTimeout> | undefined = undefined;
  private hasAnswered = false;

  constructor() {
    this.worker = startImageWorker({ onMessage: (answer) => this.receive(answer as Answer), onLoss: () => this.end() });
    if (this.worker) pool.add(this);
    else this.end();
  }

  run(job: ImageJob): Promise<Answer> {
    clearTimeout(this.idleTimer);
    this.worker?.setAwaited(true);
    this.worker?.send(job);
    return new Promise((resolve) => this.waiting.push(resolve));
  }

  private receive(answer: Answer): void {
    this.hasAnswered = true;
    this.waiting.shift()?.(answer);
    if (this.waiting.length > 0) return;
    this.worker?.setAwaited(false);
    this.idleTimer = setTimeout(() => this.end(), IDLE_MILLISECONDS).unref();
  }

  private end(): void {
    pool.delete(this);
    this.worker?.stop();
    if (!this.hasAnswered) canHaveWorkers = false;
    for (const resolve of this.waiting.splice(0)) resolve(LOST);
  }
}

function leastBusy(): Decoder | undefined {
  const areAllBusy = [...pool].every(({ waiting }) => waiting.length > 0);
  if (canHaveWorkers && areAllBusy && pool.size < Math.min(info().threads, MOST_WORKERS)) new Decoder();
  return [...pool].sort((a, b) => a.waiting.length - b.waiting.length)[0];
}

let lastTurn: Promise<void> = Promise.resolve();

async function decodeHere(file: Uint8Array, request: ImageRequest): Promise<Tensor> {
  lastTurn = lastTurn.then(nextTurn);
  await lastTurn;
  return pixelsOf(file, request);
}

export const bytesOfImage = ({ shape }: ImageRequest): number => elementCount(shape) * Float32Array.BYTES_PER_ELEMENT;

/** Gives a function that any number of calls may be waiting for. It keeps as many buffers as it has needed at once. */
export function imageDecoder(request: ImageRequest): (file: Uint8Array) => Promise<Tensor> {
  const spare: Uint8Array[] = [];
  return async (file) => {
    // A function that the user registered cannot go to another thread.
    const decoder = hasRegisteredDecoder() ? undefined : leastBusy();
    if (!decoder) return decodeHere(file, request);
    const result = spare.pop() ?? new Uint8Array(new SharedArrayBuffer(bytesOfImage(request)));
    const failure = await decoder.run({ ...request, file, result });
    if (failure === LOST) return decodeHere(file, request);
    spare.push(result);
    if (failure) throw new MillraceError(failure.code, failure.message);
    return fromBytes(result, { dtype: "float32", shape: request.shape });
  };
}
