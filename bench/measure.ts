// Measures one case. Each peer has a process of its own. They take turns, and all but the one whose turn it is are
// stopped, so that no idle thread pool spins beside it.

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { type Case, MODELS, type PeerName } from "./cases.ts";
import type { Reading, Request } from "./peers/serve.ts";
import { commandOf, packagesOf } from "./set-up.ts";
import { median } from "./studies/study.ts";

const TURN_MILLISECONDS = 250;
/** For about this long, a JavaScript peer's optimising compiler takes a core from its thread pool. */
const WARM_UP_MILLISECONDS = 1000;
/** Relative to the largest element of TensorFlow's answer. */
const TOLERANCE = 2e-3;
const STARTS = 3;
const STORED_PROGRAMS = { MILLRACE_PROGRAM_CACHE: ".cache/bench/programs" };
const HOPELESS_FACTOR = 2.5;
const OWN_ENVIRONMENT: Partial<Record<PeerName, NodeJS.ProcessEnv>> = {
  "millrace-wasm": { MILLRACE_TARGET: "wasm" },
  "millrace-wasm-alone": { MILLRACE_TARGET: "wasm", MILLRACE_THREADS: "1" },
};

export interface Settings {
  readonly threads: number;
  readonly rounds: number;
  readonly environment: NodeJS.ProcessEnv;
}

export interface PeerResult extends Reading {
  /** From starting the process to its first answer. */
  readonly startMilliseconds: number;
}

export interface CaseResult {
  readonly case: Case;
  readonly peers: Partial<Record<PeerName, PeerResult>>;
  /** Our time beside a process that keeps one core busy, for inference at batch 1. */
  readonly busyMilliseconds: number | undefined;
  /** Our start, for the same cases, when an earlier process has left its programs on disk. */
  readonly storedStartMilliseconds: number | undefined;
}

class PeerProcess {
  readonly readings: Reading[] = [];
  answer: number[] = [];
  readonly startTimes: number[] = [];
  private readonly child: ChildProcessWithoutNullStreams;
  private readonly lines: AsyncIterator<string>;
  private readonly startedAt: number;
  private errorText = "";

  constructor(
    readonly request: Request,
    environment: NodeJS.ProcessEnv,
  ) {
    const [program, ...args] = commandOf(request.peer);
    this.startedAt = performance.now();
    this.child = spawn(program, [...args, JSON.stringify(request)], {
      env: { ...environment, ...OWN_ENVIRONMENT[request.peer] },
    });
    this.child.stderr.on("data", (text) => {
      this.errorText += text;
    });
    this.lines = createInterface({ input: this.child.stdout })[Symbol.asyncIterator]();
  }

  async awaitAnswer(): Promise<void> {
    this.answer = await this.nextReply();
    this.startTimes.push(performance.now() - this.startedAt);
  }

  /** Times the start of another such process. */
  async startAgain(environment: NodeJS.ProcessEnv): Promise<number> {
    const twin = new PeerProcess(this.request, environment);
    await twin.awaitAnswer().finally(() => twin.end());
    verify(twin, this);
    return twin.startTimes[0];
  }

  takeTurn(milliseconds = TURN_MILLISECONDS): Promise<Reading> {
    this.child.kill("SIGCONT");
    this.child.stdin.write(`${milliseconds}\n`);
    return this.nextReply();
  }

  end(): void {
    this.child.kill("SIGKILL");
  }

  private async nextReply<T>(): Promise<T> {
    const { value, done } = await this.lines.next();
    if (done) throw new Error(`${this.request.peer} ended early:\n${this.errorText.slice(-3000)}`);
    this.child.kill("SIGSTOP");
    return JSON.parse(value);
  }
}

function verify({ answer, request }: PeerProcess, referee: PeerProcess): void {
  const expected = referee.answer;
  const allowed = TOLERANCE * Math.max(...expected.map(Math.abs));
  const wrong = expected.findIndex((value, at) => !(Math.abs(answer[at] - value) <= allowed));
  if (wrong >= 0)
    throw new Error(`${request.peer} gave ${answer[wrong]} where ${referee.request.peer} gave ${expected[wrong]}.`);
}

const medianTime = (readings: readonly Reading[]): number => median(readings.map((reading) => reading.milliseconds));

async function besideBusyProcess(peer: PeerProcess): Promise<Reading> {
  const busy = spawn(process.execPath, ["-e", "console.log(); for (;;);"]);
  try {
    await new Promise((started) => busy.stdout.once("data", started));
    return await peer.takeTurn();
  } finally {
    busy.kill("SIGKILL");
    await new Promise((ended) => busy.once("exit", ended));
  }
}

export async function measure(benchmark: Case, { threads, rounds, environment }: Settings): Promise<CaseResult> {
  const { task } = benchmark;
  const isCpuReferee = benchmark.isWasm || benchmark.isGpu;
  const processes: PeerProcess[] = [];
  try {
    const isStartTimed =
      task.kind === "inference" && task.model in MODELS && task.input.shape[0] === 1 && !isCpuReferee;
    const starts: Promise<void>[] = [];
    for (const peer of ["millrace" as const, ...benchmark.peers]) {
      processes.push(new PeerProcess({ peer, task, threads, packages: packagesOf(peer) }, environment));
      starts.push(processes[processes.length - 1].awaitAnswer());
      if (isStartTimed) await Promise.all(starts);
    }
    await Promise.all(starts);
    const [ours, tensorflow] = processes;
    const timed = isCpuReferee ? processes.slice(1) : processes;
    const firstTimes: number[] = [];
    for (const peer of timed) {
      if (peer.request.peer.startsWith("millrace") || peer.answer.length > 0)
        verify(peer, isCpuReferee ? ours : tensorflow);
      firstTimes.push((await peer.takeTurn(WARM_UP_MILLISECONDS)).milliseconds);
    }
    // Only the better of TensorFlow's two modes counts, and XLA's convolutions can take seconds.
    const contenders = timed.filter(
      ({ request }, at) => request.peer !== "tensorflow-xla" || firstTimes[at] < HOPELESS_FACTOR * firstTimes[1],
    );

    const busy: Reading[] = [];
    const storedStarts: number[] = [];
    const startWithStored = (): Promise<number> => ours.startAgain({ ...environment, ...STORED_PROGRAMS });
    if (isStartTimed) await startWithStored();
    for (let round = 0; round < rounds; round++) {
      for (const peer of contenders) peer.readings.push(await peer.takeTurn());
      if (!isStartTimed) continue;
      busy.push(await besideBusyProcess(ours));
      if (storedStarts.length < STARTS) storedStarts.push(await startWithStored());
      if (ours.startTimes.length === STARTS) continue;
      for (const peer of [ours, tensorflow]) peer.startTimes.push(await peer.startAgain(environment));
    }
    const results = contenders.map(({ request, readings, startTimes }) => [
      request.peer,
      {
        milliseconds: medianTime(readings),
        peakBytes: readings[rounds - 1].peakBytes,
        startMilliseconds: median(startTimes),
      },
    ]);
    return {
      case: benchmark,
      peers: Object.fromEntries(results),
      busyMilliseconds: busy.length > 0 ? medianTime(busy) : undefined,
      storedStartMilliseconds: median(storedStarts),
    };
  } finally {
    for (const peer of processes) peer.end();
  }
}
