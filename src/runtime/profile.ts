// `tf.profile`: where the time of a call goes, kernel by kernel.

import { parseKernel } from "../compiler/schedule/parse.ts";
import { workloadOf } from "../compiler/schedule/workload.ts";
import { getOrCreate, total } from "../core/arrays.ts";
import { requireSynchronous } from "../core/dispatch.ts";
import { checkCallback, checkNoSurplus, checkOptions } from "../core/options.ts";
import { Printable } from "../core/printable.ts";
import { is } from "../core/rules.ts";
import { collectSpans, collectSpansAsync, type Span } from "./timeline.ts";

/** For `profile` and `profileAsync`. */
export interface ProfileOptions {
  /** How many times the callback is timed; 1 by default. */
  runs?: number;
  /** How many times it runs before that, so that compiling is left out; 1 by default. */
  warmupRuns?: number;
}

/** A generated kernel or a host routine. */
export interface ProfileEntry {
  /** The ops, with their node names, that were fused into it. */
  readonly nodes: readonly string[];
  /** Where it ran. A call on the GPU leaves arithmetic on shapes, and checks of indices from the host, to the CPU. */
  readonly device: "CPU" | "GPU";
  /** Whether it was meant for the GPU, which lacks the op or its dtype. */
  readonly isFallback: boolean;
  /** How often it ran in one run of the callback, and how long that took in all. */
  readonly calls: number;
  readonly milliseconds: number;
  /** Both are 0 for a host routine. */
  readonly gigaflopsPerSecond: number;
  readonly gigabytesPerSecond: number;
  /** The kernel's loops and expressions, for people to read. Their form may change. */
  readonly source: string;
}

const SLOWEST_SHOWN = 30;

const nodesOf = (work: Span["work"]): readonly string[] => (typeof work === "string" ? [work] : work.origins);

function entryOf(spans: readonly Span[], runs: number): ProfileEntry {
  const [{ work, processor }] = spans;
  const elapsed = total(spans.map(({ start, end }) => end - start));
  const { operations, bytes } =
    typeof work === "string" ? { operations: 0, bytes: 0 } : workloadOf(parseKernel(work).kernel);
  const billionsPerSecond = (amount: number): number => (elapsed > 0 ? (amount * spans.length) / elapsed / 1e6 : 0);
  return {
    nodes: nodesOf(work),
    device: processor === "accelerator" ? "GPU" : "CPU",
    isFallback: processor === "fallback",
    calls: spans.length / runs,
    milliseconds: elapsed / runs,
    gigaflopsPerSecond: billionsPerSecond(operations),
    gigabytesPerSecond: billionsPerSecond(bytes),
    source: typeof work === "string" ? "host routine" : work.kernel,
  };
}

function shortLabel(nodes: readonly string[]): string {
  return nodes.length <= 3
    ? nodes.join(", ")
    : `${nodes.slice(0, 2).join(", ")}, ${nodes.length - 3} more, ${nodes.at(-1)}`;
}

/** What `profile` measured. */
export class Profile extends Printable {
  /** In the order in which they first ran. */
  readonly entries: readonly ProfileEntry[];
  /** The time of all entries in one run. */
  readonly milliseconds: number;

  /** @internal */
  constructor(
    /** @internal */
    private readonly spans: readonly Span[],
    runs: number,
  ) {
    super();
    const byWork = new Map<Span["work"], Span[]>();
    for (const span of spans) getOrCreate(byWork, span.work, () => []).push(span);
    this.entries = [...byWork.values()].map((own) => entryOf(own, runs));
    this.milliseconds = total(this.entries.map((entry) => entry.milliseconds));
  }

  /** A table of the slowest entries. */
  override toString(): string {
    const columns = (...cells: string[]): string => cells.map((cell) => cell.padStart(10)).join("");
    const usesGpu = this.spans.some(({ processor }) => processor);
    const rows = this.entries
      .toSorted((a, b) => b.milliseconds - a.milliseconds)
      .slice(0, SLOWEST_SHOWN)
      .map(({ milliseconds, calls, gigaflopsPerSecond, gigabytesPerSecond, nodes, device, isFallback }) => {
        const where = usesGpu ? `[${device}${isFallback ? " fallback" : ""}] ` : "";
        const share = `${((100 * milliseconds) / this.milliseconds).toFixed(1)}%`;
        const rates = [gigaflopsPerSecond, gigabytesPerSecond].map((rate) => rate.toFixed(1));
        return `${columns(milliseconds.toFixed(4), share, String(calls), ...rates)}  ${where}${shortLabel(nodes)}`;
      });
    const summary = `${this.milliseconds.toFixed(3)} ms in ${this.entries.length} kernels and host routines`;
    return [summary, `${columns("ms", "share", "calls", "GFLOP/s", "GB/s")}  nodes`, ...rows].join("\n");
  }

  /** Every entry in order, with its nodes and source. */
  plan(...surplus: []): string {
    checkNoSurplus("plan", surplus);
    return this.entries.map(({ nodes, source }, at) => `#${at} ${nodes.join(", ")}\n${source}`).join("\n\n");
  }

  /** JSON in the Trace Event format, which Perfetto opens. */
  trace(...surplus: []): string {
    checkNoSurplus("trace", surplus);
    const traceEvents = this.spans.map(({ work, start, end }) => ({
      name: shortLabel(nodesOf(work)),
      cat: typeof work === "string" ? "host" : "kernel",
      ph: "X",
      ts: 1000 * (start - this.spans[0].start),
      dur: 1000 * (end - start),
      pid: 1,
      tid: 1,
      args: { nodes: nodesOf(work) },
    }));
    return JSON.stringify({ traceEvents });
  }
}

function checkCall(caller: string, run: unknown, options: ProfileOptions, surplus: []): Required<ProfileOptions> {
  checkNoSurplus(caller, surplus);
  checkCallback(caller, run);
  const { runs = 1, warmupRuns = 1 } = checkOptions(caller, options, {
    runs: is.integer(1),
    warmupRuns: is.integer(0),
  });
  return { runs, warmupRuns };
}

/** Runs a synchronous callback, at least twice by default, and times each kernel and host routine that it uses. */
export function profile(run: () => unknown, options: ProfileOptions = {}, ...surplus: []): Profile {
  const { runs, warmupRuns } = checkCall("profile", run, options, surplus);
  const repeat = (count: number): Span[] =>
    collectSpans(() => {
      for (let done = 0; done < count; done++) requireSynchronous(run(), "profile");
    });
  repeat(warmupRuns);
  return new Profile(repeat(runs), runs);
}

/**
 * `profile` for a callback that awaits `callAsync`, as timing a GPU requires. Each time includes the wait for its kernel
 * to start and to report back. Whatever else runs meanwhile is in the profile too.
 */
export async function profileAsync(
  run: () => Promise<unknown>,
  options: ProfileOptions = {},
  ...surplus: []
): Promise<Profile> {
  const { runs, warmupRuns } = checkCall("profileAsync", run, options, surplus);
  const repeat = (count: number): Promise<Span[]> =>
    collectSpansAsync(async () => {
      for (let done = 0; done < count; done++) await run();
    });
  await repeat(warmupRuns);
  return new Profile(await repeat(runs), runs);
}
