// One collective of all ranks. MPI trusts its callers to agree, and overruns buffers or hangs if they do not. So a round
// opens with a small all-reduce of fixed size, which shows every rank whether all have come for the same thing.

import { setImmediate, setTimeout } from "node:timers/promises";
import { fingerprint } from "../../collectives/transport.ts";
import { times } from "../../core/arrays.ts";
import { failedPrecondition, invalidArgument, MillraceError } from "../../core/errors.ts";
import { throwIfAborted } from "../../core/task.ts";
import type { Mpi } from "./library.node.ts";

/** Ranks in step arrive within this time of each other. Whoever waits longer frees its core between polls. */
const SPIN_MILLISECONDS = 5;
const NAP_MILLISECONDS = 0.25;
const TEXT_BYTES = 256;
const THE_END = "the end of its program";

interface Operation {
  /** Starts it in MPI. Through this function its buffers stay alive. */
  start(): void;
  /** For how long it is worth polling without a pause. */
  readonly spinMilliseconds: number;
}

type Script<T = void> = Generator<Operation, T, void>;

export interface Round {
  readonly terms: string;
  /** Of this rank's part. */
  readonly byteLength: number;
  /** Given for a broadcast, which must have one sender. */
  readonly isSender?: boolean;
  /** Starts the transfer. */
  start(sender: number): void;
}

interface Agreement {
  readonly isAgreed: boolean;
  readonly firstSender: number;
  readonly lastSender: number;
}

function disagreement(terms: readonly string[]): MillraceError {
  const ended = terms.indexOf(THE_END);
  if (ended >= 0)
    return new MillraceError("ABORTED", `rank ${ended} ended its program without joining this collective.`);
  const other = terms.findIndex((text) => text !== terms[0]);
  const difference = other < 0 ? "another has a different shape" : `rank ${other} has ${terms[other]}`;
  return invalidArgument(
    `rank 0 has ${terms[0]}, but ${difference}. All ranks must make the same calls in the same order.`,
  );
}

export class Rounds {
  /** Held while MPI may use its buffers, which is for good if the wait for it was cancelled. */
  private running: Operation | undefined = undefined;
  private readonly napCell = new Int32Array(new SharedArrayBuffer(4));

  constructor(private readonly mpi: Mpi) {}

  /** Whether MPI is in the middle of a round. */
  get isBusy(): boolean {
    return this.running !== undefined;
  }

  run(round: Round): void {
    this.drive(this.play(round));
  }

  async runAsync(round: Round, signal: AbortSignal | undefined): Promise<void> {
    for (const operation of this.play(round)) {
      const spinsUntil = this.begin(operation);
      while (!this.hasEnded()) {
        throwIfAborted(signal);
        this.mpi.yieldCore();
        await (performance.now() < spinsUntil ? setImmediate() : setTimeout(1));
      }
    }
  }

  /** Each rank's text, cut to a fixed length. */
  exchange(text: string): string[] {
    return this.drive(this.gatherTexts(text));
  }

  /** Returns once all ranks have called it. Until then it fails each collective that the others try. */
  waitForEnd(): void {
    while (!this.drive(this.agree({ terms: THE_END, byteLength: 0 })).isAgreed) this.exchange(THE_END);
  }

  private drive<T>(script: Script<T>): T {
    let state = script.next();
    for (; !state.done; state = script.next()) {
      const spinsUntil = this.begin(state.value);
      while (!this.hasEnded()) {
        if (performance.now() < spinsUntil) this.mpi.yieldCore();
        else Atomics.wait(this.napCell, 0, 0, NAP_MILLISECONDS);
      }
    }
    return state.value;
  }

  /** Gives the time until which to spin. */
  private begin(operation: Operation): number {
    if (this.running)
      throw failedPrecondition("an earlier collective has not ended, or was cancelled while it waited.");
    this.running = operation;
    operation.start();
    return performance.now() + operation.spinMilliseconds;
  }

  private hasEnded(): boolean {
    if (this.mpi.hasEnded()) this.running = undefined;
    return !this.running;
  }

  private *play(round: Round): Script {
    const { isAgreed, firstSender, lastSender } = yield* this.agree(round);
    if (!isAgreed) throw disagreement(yield* this.gatherTexts(round.terms));
    if (round.isSender !== undefined && firstSender !== lastSender) {
      const senders = lastSender < 0 ? "none" : `ranks ${firstSender} and ${lastSender}`;
      throw invalidArgument(`a broadcast needs one sender, but has ${senders}.`);
    }
    // All have arrived, and the bytes move only while they poll.
    if (round.byteLength > 0) yield { start: () => round.start(lastSender), spinMilliseconds: Infinity };
  }

  /** The greatest of the negated numbers gives the least, so one all-reduce finds both. */
  private *agree({ terms, byteLength, isSender }: Omit<Round, "start">): Script<Agreement> {
    const { mpi } = this;
    const hash = fingerprint(terms);
    const [asLast, asFirst] = isSender ? [mpi.rank, -mpi.rank] : [-1, -mpi.size];
    const own = Float64Array.of(hash, -hash, byteLength, -byteLength, asLast, asFirst);
    const most = new Float64Array(own.length);
    const start = (): void => mpi.startReduce(own, most, { type: "float64", count: own.length }, "Max");
    yield { start, spinMilliseconds: SPIN_MILLISECONDS };
    return { isAgreed: most[0] === -most[1] && most[2] === -most[3], lastSender: most[4], firstSender: -most[5] };
  }

  private *gatherTexts(text: string): Script<string[]> {
    const { mpi } = this;
    const [own, all] = [new Uint8Array(TEXT_BYTES), new Uint8Array(TEXT_BYTES * mpi.size)];
    new TextEncoder().encodeInto(text, own);
    const start = (): void => mpi.startGather(own, all, { type: "int8", count: TEXT_BYTES });
    yield { start, spinMilliseconds: SPIN_MILLISECONDS };
    const partOf = (rank: number): Uint8Array => all.subarray(rank * TEXT_BYTES, (rank + 1) * TEXT_BYTES);
    return times(mpi.size, (rank) => new TextDecoder().decode(partOf(rank)).replaceAll("\0", ""));
  }
}
