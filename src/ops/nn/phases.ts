// Which taps of a convolution reach each position of its input, along one axis. The input's gradient sums over those.

import { range } from "../../core/arrays.ts";
import { areEqual, ceilDiv, leastOf, minus, mostOf, smaller } from "../../core/size.ts";
import type { WindowAxis } from "./window.ts";

/**
 * Along one axis, input position `cycle * stride + phase` is reached by only some taps, which depend on the phase.
 * Neighbouring phases that differ only by a shift of those taps form a run. The j-th tap of its p-th phase is
 * `lastTap + p - j * tapStep`, and in the run's c-th cycle belongs to window `firstWindow + c + j * windowStep`.
 */
export interface PhaseRun {
  readonly start: number;
  length: number;
  readonly firstCycle: number;
  cycles: number;
  readonly taps: number;
  readonly lastTap: number;
  readonly firstWindow: number;
}

export interface Phases {
  readonly cycles: number;
  readonly period: number;
  readonly tapStep: number;
  readonly windowStep: number;
  readonly runs: readonly PhaseRun[];
}

export function phasesOf({ input, taps, stride, dilation, before: padding }: WindowAxis): Phases {
  // Each value of an open padding has phases, and so a program, of its own.
  const before = range(leastOf(padding), mostOf(padding) + 1).find((count) => areEqual(padding, count)) ?? padding;
  const phaseOfTap = (tap: number): number => (((tap * dilation - before) % stride) + stride) % stride;
  const lastTaps = new Map(range(0, taps).map((tap) => [phaseOfTap(tap), tap]));
  const tapStep = lastTaps.size;
  const period = smaller(stride, input);
  const cycles = ceilDiv(input, stride);
  const runs: PhaseRun[] = [];
  for (let start = 0; start < period; start++) {
    const lastTap = lastTaps.get(start) ?? -1;
    const count = Math.floor(lastTap / tapStep) + 1;
    const firstWindow = count === 0 ? 0 : (start + before - lastTap * dilation) / stride;
    const run = runs.at(-1);
    const isAlike = run?.taps === count && run.firstWindow === firstWindow;
    if (isAlike && (count === 0 || run.lastTap + run.length === lastTap)) run.length++;
    else runs.push({ start, length: 1, firstCycle: 0, cycles, taps: count, lastTap, firstWindow });
  }
  const windowStep = tapStep < taps ? (tapStep * dilation) / stride : 0;
  return { cycles, period, tapStep, windowStep, runs };
}

/** How many windows the runs read before the first and after the last that exists. */
export function missingWindows({ windowStep, runs }: Phases, windows: number): number[] {
  const used = runs.filter(({ taps }) => taps > 0);
  const beyond = used.map(
    ({ firstWindow, cycles, taps }) => firstWindow + mostOf(minus(cycles, windows)) + (taps - 1) * windowStep,
  );
  return [Math.max(0, ...used.map(({ firstWindow }) => -firstWindow)), Math.max(0, ...beyond)];
}

/** Cuts the cycles near the ends into runs of their own, which leave out the taps of windows that do not exist. */
export function withoutMissingWindows(phases: Phases, windows: number): Phases {
  const { tapStep, windowStep } = phases;
  const cut = (run: PhaseRun): PhaseRun[] => {
    const parts: PhaseRun[] = [];
    for (let cycle = 0; cycle < run.cycles; cycle++) {
      const windowOf = (step: number): number => run.firstWindow + cycle + step * windowStep;
      const steps = range(0, run.taps).filter((step) => windowOf(step) >= 0 && windowOf(step) < windows);
      const [first = 0] = steps;
      const [taps, lastTap] = [steps.length, run.lastTap - first * tapStep];
      const part = parts.at(-1);
      if (part?.taps === taps && part.lastTap === lastTap) part.cycles++;
      else parts.push({ ...run, firstCycle: cycle, cycles: 1, taps, lastTap, firstWindow: windowOf(first) });
    }
    return parts;
  };
  return { ...phases, runs: phases.runs.flatMap(cut) };
}
