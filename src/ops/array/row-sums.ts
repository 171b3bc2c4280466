// Weighted sums of picked rows, as a procedure: embedding bags, their gradients, and sums of sorted segments.

import type { Int } from "../../compiler/procedure/int.ts";
import { widenedHalf } from "../../core/dtype.ts";
import { elementCount } from "../../core/shape.ts";
import type { Task } from "../../core/task.ts";
import type { HostResult, HostTensor } from "../../runtime/host.ts";
import type { HostCall } from "../../runtime/host-call.ts";

/** Each adds row `from` of the source, times its weight, to row `to` of the result. The rows are known to be there. */
export interface RowPicks {
  readonly to: Int32Array;
  readonly from: Int32Array;
  readonly weights: Float64Array;
}

const VECTORS_AT_ONCE = 4;
const ELEMENTS_IN_TILE = 2 ** 15;

/** By a counting sort, which keeps the order of those that go to one row. */
function groupByRow(
  { to, from, weights }: RowPicks,
  ends: Int32Array,
  sources: Int32Array,
  factors: Float64Array,
): void {
  ends.fill(0);
  for (let pick = 0; pick < to.length; pick++) ends[to[pick] + 2]++;
  for (let row = 2; row < ends.length; row++) ends[row] += ends[row - 1];
  for (let pick = 0; pick < to.length; pick++) {
    const place = ends[to[pick] + 1]++;
    sources[place] = from[pick];
    factors[place] = weights[pick];
  }
}

/** Of floats. They are summed in float64 and rounded once, so long sums keep their digits. */
export function* sumRows(call: HostCall, source: HostTensor, rows: number, picks: RowPicks): Task<HostResult> {
  const result = call.newArray(widenedHalf(source.dtype), source.shape.with(0, rows));
  const [size, count] = [elementCount(result.shape), picks.to.length];
  if (size === 0) return result;
  const grouped = [
    call.newArray("int32", [rows + 2]),
    call.newArray("int32", [count]),
    call.newArray("float64", [count]),
  ];
  groupByRow(picks, grouped[0].data as Int32Array, grouped[1].data as Int32Array, grouped[2].data as Float64Array);
  const work = size + (count * size) / rows;
  const rowsInTile = Math.ceil(rows / Math.ceil(work / ELEMENTS_IN_TILE));
  yield* call.run({
    name: "sum rows",
    precision: "portable",
    inputs: [call.arrayOf(source), ...grouped],
    outputs: [result],
    sizes: [rows, rowsInTile, size / rows],
    tiles: Math.ceil(rows / rowsInTile),
    nanoseconds: work / 4,
    write(p, { inputs: [elements, bounds, sources, factors], outputs: [sums], sizes: [rowCount, inTile, width] }) {
      const [first, wholeEnd] = [p.tile.mul(inTile), width.roundedDown(p.lanes)];
      p.loop([first, first.add(inTile).min(rowCount)], (row) => {
        const sumColumns = (columns: readonly Int[], lanes: number): void => {
          const totals = columns.map(() => p.mutable(0));
          p.loop([bounds.intAt(row), bounds.intAt(row.add(1))], (pick) => {
            const [start, factor] = [sources.intAt(pick).mul(width), factors.at(pick)];
            for (const [at, column] of columns.entries()) {
              totals[at].addProduct(
                factor,
                lanes > 1 ? elements.vectorAt(start.add(column)) : elements.at(start.add(column)),
              );
            }
          });
          for (const [at, column] of columns.entries()) sums.set(row.mul(width).add(column), totals[at], lanes);
        };
        p.unrolled([0, wholeEnd], VECTORS_AT_ONCE, (columns) => sumColumns(columns, p.lanes), p.lanes);
        p.loop([wholeEnd, width], (column) => sumColumns([column], 1));
      });
    },
  });
  return result;
}
