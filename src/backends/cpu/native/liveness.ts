// Finds where each value lives, and for each loop what it needs from outside and how many registers of its own.

import { BANKS, type MachineOp, type MachineValue } from "./machine-op.ts";

/** How much more often a loop's body is taken to run than the code around it. */
const TRIPS = 8;

export interface Demand {
  /** The cost of leaving the value in memory. */
  weight: number;
  /** Whether some use cannot read it from there. */
  needsRegister: boolean;
}

export interface LoopFacts {
  /** The position of the "repeat" op. */
  end: number;
  /** The values that it uses and does not define. */
  readonly outer: Map<MachineValue, Demand>;
  /** By bank, the most values defined inside it that are live at once. */
  readonly pressure: number[];
}

/** Fills in the values' uses and ranges. Returns the loops by the position of their "enter" op. */
export function analyseLiveness(ops: readonly MachineOp[]): Map<number, LoopFacts> {
  const loops = findRanges(ops);
  measurePressure(ops, loops);
  return loops;
}

function findRanges(ops: readonly MachineOp[]): Map<number, LoopFacts> {
  const loops = new Map<number, LoopFacts>();
  const open: LoopFacts[] = [];

  function demand(value: MachineValue, weight: number, needsRegister: boolean): void {
    const { outer } = open[open.length - 1];
    const known = outer.get(value);
    if (known) {
      known.weight += weight;
      known.needsRegister ||= needsRegister;
    } else {
      outer.set(value, { weight, needsRegister });
    }
  }

  function use(value: MachineValue, position: number, needsRegister: boolean): void {
    value.uses.push(position);
    value.end = position;
    if (value.depth < open.length) demand(value, needsRegister ? 2 : 1, needsRegister);
  }

  function close(position: number): void {
    const loop = open[open.length - 1];
    open.pop();
    loop.end = position;
    loop.outer.forEach(({ weight, needsRegister }, value) => {
      // The next iteration needs it again.
      value.end = position;
      if (value.depth < open.length) demand(value, weight * TRIPS, needsRegister);
    });
  }

  for (let position = 0; position < ops.length; position++) {
    const { role, inputs, output, foldable } = ops[position];
    if (role === "enter") {
      const loop: LoopFacts = { end: position, outer: new Map(), pressure: [0, 0] };
      loops.set(position, loop);
      open.push(loop);
    } else if (role === "repeat") {
      close(position);
    }
    for (let i = 0; i < inputs.length; i++) use(inputs[i], position, (foldable & (1 << i)) === 0);
    if (!output) continue;
    if (output.start >= 0) {
      use(output, position, true);
    } else {
      output.start = position;
      output.end = position;
      output.depth = open.length;
    }
  }
  return loops;
}

/** Whatever is live on entry stays live throughout a loop, so the rise above that count is the loop's own. */
function measurePressure(ops: readonly MachineOp[], loops: Map<number, LoopFacts>): void {
  const live = BANKS.map(() => new Int32Array(ops.length + 1));
  for (let position = 0; position < ops.length; position++) {
    const { output } = ops[position];
    if (output?.start !== position) continue;
    live[output.bank][position]++;
    live[output.bank][Math.max(output.end, position + 1)]--;
  }
  for (const bank of BANKS) {
    const change = live[bank];
    loops.forEach((loop, start) => {
      let count = 0;
      let peak = 0;
      for (let position = start + 1; position < loop.end; position++) {
        count += change[position];
        if (count > peak) peak = count;
      }
      loop.pressure[bank] = peak;
    });
  }
}
