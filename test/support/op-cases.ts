// Kernels that put every vector op through its edge values, in each way that an assembler may meet its operands.

import type { Element } from "../../src/compiler/vector/code.ts";
import type { KernelCase, Width } from "./check-kernel.ts";
import { LANE_ARRAYS, type Lane, type LaneOp, type LaneType, laneOps } from "./lane-ops.ts";

const signed = (values) => values.flatMap((value) => [value, -value]);

const FLOATS = [0, 0.1, 0.5, 0.75, 1, 1 + 2 ** -23, 1.5, 2.5, 3, 8388607.5, 2147483520, 2 ** 31, 1e30, Infinity];

const EDGES: Record<LaneType, Lane[]> = {
  f32: [...signed([...FLOATS, 0.49999997, 2 ** -126, 3.4028234e38].map(Math.fround)), NaN],
  f64: [...signed([...FLOATS, 1 + 2 ** -24, 1 + 2 ** -52, 2 ** 31 - 0.5, 2 ** 52 - 0.5, 1e-300, 1.7e308]), NaN],
  i32: [...signed([1, 2, 255, 0x8000, 0x10001, 2 ** 24 + 1, 2 ** 24 + 3, 0x12345678, 2 ** 31 - 1]), 0, -(2 ** 31)],
  i64: [
    ...signed([1n, 3n, 2n ** 31n, 2n ** 32n, 2n ** 32n + 1n, 0x123456789abcdef1n, 2n ** 63n - 1n]),
    0n,
    -(2n ** 63n),
  ],
};

const SMALLEST_NORMAL = { f32: 2 ** -126, f64: 2 ** -1022 };
const MAX_TUPLES = 1500;

const bytesPerLane = (type: LaneType) => LANE_ARRAYS[type].BYTES_PER_ELEMENT;
const elementOf = (type: LaneType): Element => (bytesPerLane(type) === 8 ? "b64" : "b32");
const isSubnormal = (type, value) => value !== 0 && Math.abs(Number(value)) < SMALLEST_NORMAL[type];

function operandValues(op: string, { input }: LaneOp, position: number): Lane[] {
  if (op.endsWith("select") && position === 0) return input === "i32" ? [0, -1] : [0n, -1n];
  if (op.includes("shift") && position === 1) return Array.from({ length: 32 }, (_, count) => count);
  return EDGES[input];
}

function isSpecified(op: string, { output, compute }: LaneOp, tuple): boolean {
  const result = compute(...tuple);
  if (op === "f32.toI32" || op === "f64.toI32") return result >= -(2 ** 31) && result < 2 ** 31;
  if (op.endsWith("fma") && isSubnormal(output, tuple[0] * tuple[1])) return false;
  return !isSubnormal(output, result);
}

/** Combinations of edge values, thinned out where there are too many. Neighbours differ in the first operand. */
function operandTuples(op: string, laneOp: LaneOp): Lane[][] {
  let tuples: Lane[][] = [[]];
  for (let position = 0; position < laneOp.compute.length; position++) {
    const shorter = tuples;
    tuples = operandValues(op, laneOp, position).flatMap((value) => shorter.map((tuple) => [...tuple, value]));
  }
  const keepEvery = tuples.length > MAX_TUPLES ? 23 : 1;
  return tuples.filter((tuple, at) => at % keepEvery === 0 && isSpecified(op, laneOp, tuple));
}

/** The result of an op on its own, and written over each of its operands in turn. */
function aliasedResults(v, op, operands) {
  const overwritten = operands.map((operand, position) => {
    const accumulator = v.accumulator(operand);
    v.update(accumulator, op, ...operands.with(position, accumulator));
    return accumulator;
  });
  return [v.apply(op, ...operands), ...overwritten];
}

function opCase(op: string, laneOp: LaneOp, width: Width, lanes: number): KernelCase {
  const { input, output, compute } = laneOp;
  const tuples = operandTuples(op, laneOp);
  const length = Math.ceil(tuples.length / lanes) * lanes;
  const columns = tuples[0].map((_, position) =>
    LANE_ARRAYS[input].from({ length }, (_, at) => tuples[at % tuples.length][position]),
  );
  return {
    label: op,
    width,
    compareAs: output,
    arguments: [new LANE_ARRAYS[output](length * (compute.length + 2)), ...columns],
    write(v, out, ...inputs) {
      const pointerTo = (base, at) => v.pointer(base, [[at, bytesPerLane(input)]]);
      const store = (result, row, at, count) => {
        const pointer = v.pointer(out, [[at, bytesPerLane(output)]], row * length * bytesPerLane(output));
        v.store(elementOf(output), pointer, result, count);
      };
      v.loop(0, length, lanes, (at) => {
        const operands = inputs.map((base) => v.load(elementOf(input), pointerTo(base, at)));
        for (const [row, result] of aliasedResults(v, op, operands).entries()) store(result, row, at, lanes);
      });
      // An operand that is used once may be folded into the instruction.
      v.loop(0, length, lanes, (at) => {
        const operands = inputs.map((base) => v.broadcast(elementOf(input), pointerTo(base, at)));
        store(v.apply(op, ...operands), compute.length + 1, at, lanes);
      });
    },
  };
}

/** One case for each op that kernels of this width may use. */
export function opCases(width: Width, lanes: number): KernelCase[] {
  return Object.entries(laneOps(true))
    .filter(([, { input, output }]) => width === "wide" || bytesPerLane(input) + bytesPerLane(output) === 8)
    .map(([op, laneOp]) => opCase(op, laneOp, width, lanes));
}
