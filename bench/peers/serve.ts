// A peer is a process that prepares the task in its argument and prints a sample of its answer. Then, for each number
// of milliseconds that it reads, it runs for that long and prints its median time and its peak memory.

import { createRequire } from "node:module";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { PeerName, Task } from "../cases.ts";

export interface Request {
  readonly peer: PeerName;
  readonly task: Task;
  readonly threads: number;
  /** The folder in which the npm peers are installed. */
  readonly packages: string;
}

export interface Reading {
  readonly milliseconds: number;
  readonly peakBytes: number;
}

export interface Prepared {
  /** Absent if it cannot be compared with the others'. */
  readonly answer?: ArrayLike<number>;
  run(): unknown;
}

const ANSWER_SAMPLES = 1000;
/** Calls shorter than this are timed in groups, so that the clock's own cost does not count. */
const SHORTEST_TIMED_MILLISECONDS = 0.2;

export const request: Request = JSON.parse(process.argv[2]);

export const requirePeer = (name: string) => createRequire(join(request.packages, "package.json"))(name);

export async function medianTime(run: () => unknown, duration: number): Promise<number> {
  const timeGroup = async (calls: number): Promise<number> => {
    const start = performance.now();
    for (let call = 0; call < calls; call++) {
      const result = run();
      if (result instanceof Promise) await result;
    }
    return performance.now() - start;
  };
  let calls = 1;
  const times: number[] = [];
  for (const end = performance.now() + duration; times.length === 0 || performance.now() < end; ) {
    const elapsed = await timeGroup(calls);
    if (elapsed < SHORTEST_TIMED_MILLISECONDS) calls *= 2;
    else times.push(elapsed / calls);
  }
  return times.sort((a, b) => a - b)[times.length >> 1];
}

export async function serve({ answer = [], run }: Prepared): Promise<void> {
  const step = Math.ceil(answer.length / ANSWER_SAMPLES);
  console.log(JSON.stringify(Array.from({ length: Math.ceil(answer.length / step) }, (_, at) => answer[at * step])));
  for await (const line of createInterface({ input: process.stdin })) {
    const milliseconds = await medianTime(run, Number(line));
    const reading: Reading = { milliseconds, peakBytes: 1024 * process.resourceUsage().maxRSS };
    console.log(JSON.stringify(reading));
  }
}
