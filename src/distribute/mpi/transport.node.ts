// Collectives on tensors. MPI reads the input's own memory, and writes into the result's.

import type { Merge, Transport } from "../../collectives/transport.ts";
import { bytesPerElement, type DType } from "../../core/dtype.ts";
import { failedPrecondition, invalidArgument } from "../../core/errors.ts";
import { MAX_ELEMENTS, type Shape } from "../../core/shape.ts";
import { type Step, type Task, waitFor } from "../../core/task.ts";
import type { Tensor } from "../../core/tensor.ts";
import { hostBackend } from "../../devices/immediate.ts";
import { allocateTensor } from "../../runtime/host.ts";
import type { ElementType, Mpi, MpiElements } from "./library.node.ts";
import type { Round, Rounds } from "./rounds.node.ts";

const WORDS: Record<number, ElementType> = { 1: "int8", 2: "int16", 4: "int32", 8: "int64" };

/** Elements that are only moved go as integers of their width, since MPI counts in 32 bits. */
function wordsOf({ dtype, storage }: Tensor): MpiElements {
  const width = Math.min(bytesPerElement(dtype), 8);
  const count = storage.byteLength / width;
  if (count > MAX_ELEMENTS) throw invalidArgument(`${storage.byteLength} bytes are too many for one MPI call.`);
  return { type: WORDS[width], count };
}

/** Bytes that stay where they are while other calls run. */
function* steadyBytes({ storage, device }: Tensor): Task<Uint8Array> {
  if (storage.fetch) yield waitFor(storage.fetch, `the tensor is on ${device}. Use callAsync.`);
  // WebAssembly moves tensors in and out of its linear memory.
  return hostBackend().name === "wasm" ? storage.bytes().slice() : storage.bytes();
}

const allocate = (dtype: DType, shape: Shape): Tensor => allocateTensor(hostBackend().memory, dtype, shape);

export class MpiTransport implements Transport {
  readonly rank: number;
  readonly size: number;
  pendingWrite: Promise<void> | undefined = undefined;

  constructor(
    private readonly mpi: Mpi,
    private readonly rounds: Rounds,
  ) {
    this.rank = mpi.rank;
    this.size = mpi.size;
  }

  *reduce(terms: string, x: Tensor, merge: Merge): Task<Tensor> {
    const result = allocate(x.dtype, x.sizes);
    const [from, to] = [yield* steadyBytes(x), result.storage.bytes()];
    const elements = { ...wordsOf(x), type: x.dtype as ElementType };
    yield this.stepOf({ terms, byteLength: from.length, start: () => this.mpi.startReduce(from, to, elements, merge) });
    return result;
  }

  *gather(terms: string, x: Tensor): Task<Tensor> {
    const [rows = 1, ...rowShape] = x.sizes;
    const result = allocate(x.dtype, [rows * this.size, ...rowShape]);
    const [from, to] = [yield* steadyBytes(x), result.storage.bytes()];
    const elements = wordsOf(x);
    yield this.stepOf({ terms, byteLength: from.length, start: () => this.mpi.startGather(from, to, elements) });
    return result;
  }

  *broadcast(terms: string, dtype: DType, shape: Shape, sent: Tensor | undefined): Task<Tensor> {
    const tensor = sent ?? allocate(dtype, shape);
    const bytes = sent ? yield* steadyBytes(sent) : tensor.storage.bytes();
    const elements = wordsOf(tensor);
    const start = (sender: number): void => this.mpi.startBroadcast(bytes, elements, sender);
    yield this.stepOf({ terms, byteLength: bytes.length, isSender: sent !== undefined, start });
    return sent?.alias() ?? tensor;
  }

  /** A result whose step fails is left to the garbage collector, since MPI may still be writing to it. */
  private stepOf(round: Round): Step {
    return {
      run: () => {
        // It would come before that call's collectives on some ranks, and after them on others.
        if (this.pendingWrite) throw failedPrecondition("a callAsync that has collectives has not ended. Await it.");
        this.rounds.run(round);
      },
      runAsync: (signal) => this.rounds.runAsync(round, signal),
    };
  }
}
