// A progress bar on standard error, if that is a terminal. Logs and pipes get nothing.

import { createRequire } from "node:module";
import { stderr } from "node:process";
import type { ProgressBar } from "./progress-bar.ts";

export function openProgressBar(title: string, total: number | undefined): ProgressBar | undefined {
  if (!stderr.isTTY) return undefined;
  const { SingleBar }: typeof import("cli-progress") = createRequire(import.meta.url)("cli-progress");
  const steps = total === undefined ? "step {value}" : "[{bar}] {value}/{total}, {eta_formatted} left";
  const bar = new SingleBar({
    format: `${title} ${steps}  {status}`,
    stream: stderr,
    barsize: 20,
    etaBuffer: 200,
    clearOnComplete: true,
    // Otherwise it turns wrapping off, and a process that is killed would leave the terminal so.
    linewrap: true,
  });
  bar.start(total ?? 0, 0, { status: "" });
  return { update: (done, status) => bar.update(done, { status }), stop: () => bar.stop() };
}
