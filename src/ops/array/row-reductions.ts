// Reductions of groups of rows, as a procedure: sorted segments, embedding bags, and their gradients.

import type { Int } from "../../compiler/procedure/int.ts";
import type { Vec } from "../../compiler/procedure/vec.ts";
import { widenedHalf } from "../../core/dtype.ts";
import { elementCount } from "../../core/shape.ts";
import type { Task } from "../../core/task.ts";
import type { HostResult, HostTensor } from "../../runtime/host.ts";
import type { HostCall } from "../../runtime/host-call.ts";

export type RowReduction = "Sum" | "Mean" | "SqrtN" | "Max" | "Min";

/** Each pick takes a row of the source to a row of the result. All are known to be there. */
export interface RowPicks {
  /** Sorted. */
  readonly to: Int32Array;
  /** By default, the number of the pick. */
  readonly from?: Int32Array;
  /** What each is multiplied by. Only with `from`. */
  readonly weights?: Float64Array;
}

const VECTORS_AT_ONCE = 4;
const ELEMENTS_IN_TILE = 2 ** 15;

// As in TensorFlow, the later of two elements wins if either is NaN.
const EXTREMES = {
  Max: { start: Number.NEGATIVE_INFINITY, combine: (sofar: Vec, next: Vec): Vec => sofar.max(next) },
  Min: {
    start: Number.POSITIVE_INFINITY,
    combine: (sofar: Vec, next: Vec): Vec => sofar.where(sofar.isBelow(next), next),
  },
};
const SUM = { start: 0, combine: (sofar: Vec, next: Vec): Vec => sofar.add(next) };

/** The first pick of each row, and then the number of picks. */
function findBounds(to: Int32Array, bounds: Int32Array): void {
  let row = 0;
  for (let pick = 0; pick < to.length; pick++) while (row <= to[pick]) bounds[row++] = pick;
  bounds.fill(to.length, row);
}

/** Of floats. They are summed in float64 and rounded once, so long sums keep their digits. A row with no pick is 0. */
export function* reduceRows(
  call: HostCall,
  kind: RowReduction,
  source: HostTensor,
  rows: number,
  picks: RowPicks,
): Task<HostResult> {
  const { to, from, weights } = picks;
  const result = call.newArray(widenedHalf(source.dtype), source.shape.with(0, rows));
  const size = elementCount(result.shape);
  if (size === 0) return result;
  const pickBounds = call.newArray("int32", [rows + 1]);
  findBounds(to, pickBounds.data as Int32Array);
  const inputs = [call.arrayOf(source), pickBounds];
  if (from) inputs.push(call.arrayFrom("int32", [from.length], from));
  if (weights) inputs.push(call.arrayFrom("float64", [weights.length], weights));
  const work = size + (to.length * size) / rows;
  const rowsInTile = Math.ceil(rows / Math.ceil(work / ELEMENTS_IN_TILE));
  const { start, combine } = kind === "Max" || kind === "Min" ? EXTREMES[kind] : SUM;
  yield* call.run({
    name: `${kind} of rows`,
    precision: "portable",
    inputs,
    outputs: [result],
    sizes: [rows, rowsInTile, size / rows],
    tiles: Math.ceil(rows / rowsInTile),
    nanoseconds: work / 4,
    write(p, { inputs: [elements, bounds, sources, factors], outputs: [results], sizes: [rowCount, inTile, width] }) {
      const [first, wholeEnd] = [p.tile.mul(inTile), width.roundedDown(p.lanes)];
      p.loop([first, first.add(inTile).min(rowCount)], (row) => {
        const own = [bounds.intAt(row), bounds.intAt(row.add(1))] as const;
        const count = p.float(own[1].sub(own[0]));
        const divisor = kind === "Mean" ? count : kind === "SqrtN" ? count.sqrt() : undefined;
        const reduceColumns = (columns: readonly Int[], lanes: number): void => {
          const totals = columns.map(() => p.mutable(start));
          p.loop(own, (pick) => {
            const [origin, factor] = [(sources?.intAt(pick) ?? pick).mul(width), factors?.at(pick)];
            columns.forEach((column, at) => {
              const next = lanes > 1 ? elements.vectorAt(origin.add(column)) : elements.at(origin.add(column));
              totals[at].set(combine(totals[at], factor ? next.mul(factor) : next));
            });
          });
          columns.forEach((column, at) => {
            const whole = divisor ? totals[at].div(divisor) : totals[at];
            results.set(row.mul(width).add(column), p.constant(0).where(count.isZero(), whole), lanes);
          });
        };
        p.unrolled([0, wholeEnd], VECTORS_AT_ONCE, (columns) => reduceColumns(columns, p.lanes), p.lanes);
        p.loop([wholeEnd, width], (column) => reduceColumns([column], 1));
      });
    },
  });
  return result;
}
