// Eigenvectors and singular vectors in the making. They are kept as rows, conjugated. The sweeps' rotations are noted, and a
// procedure then applies many at once.

import type { ProcedurePrecision } from "../../compiler/procedure/vec.ts";
import { roundUp } from "../../core/arrays.ts";
import { type DType, realPartOf } from "../../core/dtype.ts";
import { elementCount, type Shape } from "../../core/shape.ts";
import type { Task } from "../../core/task.ts";
import type { HostCall, WorkArray } from "../../runtime/host-call.ts";
import { itemsPerElement } from "../host-elements.ts";
import { forEachMatrix, paddedLength } from "./procedures/batch.ts";
import { PANEL } from "./procedures/products.ts";
import type { RotatedBasis } from "./sweeps.ts";

const ROTATIONS_AT_ONCE = 8192;
/** Each rotation waits for the one before, so a tile takes at least this many numbers of each row. */
const NARROWEST_TILE = 64;
const VECTORS_AT_ONCE = 4;

export class Basis implements RotatedBasis {
  /** For a procedure to fill. The rows are padded. */
  readonly rows: WorkArray;
  /** For each vector of the result, its row and its sign. */
  private readonly choices: Float32Array;
  /** Of the noted rotations: two rows for each, and a cosine and a sine. */
  private readonly pairs: Int32Array;
  private readonly factors: Float64Array;
  private readonly staged: readonly WorkArray[];
  private notedCount = 0;
  /** The matrix of the batch that is being swept. */
  item = 0;

  constructor(
    private readonly call: HostCall,
    dtype: DType,
    private readonly batch: Shape,
    readonly count: number,
    private readonly length: number,
  ) {
    this.rows = call.newArray(dtype, [...batch, count, paddedLength(length, dtype)]);
    this.choices = new Float32Array(elementCount(batch) * count * 2);
    const capacity = Math.min(ROTATIONS_AT_ONCE, elementCount(batch) * count * count) + count;
    this.pairs = new Int32Array(2 * capacity);
    this.factors = new Float64Array(2 * capacity);
    this.staged = [call.newArray("int32", [capacity, 2]), call.newArray(realPartOf(dtype), [capacity, 2])];
  }

  rotate(first: number, second: number, cos: number, sin: number): void {
    const { pairs, factors, item, count } = this;
    const at = 2 * this.notedCount++;
    pairs[at] = item * count + first;
    pairs[at + 1] = item * count + second;
    factors[at] = cos;
    factors[at + 1] = sin;
  }

  /** Whether another sweep might not fit. */
  get isFull(): boolean {
    return 2 * (this.notedCount + this.count) > this.pairs.length;
  }

  choose(place: number, row: number, sign: number): void {
    const at = 2 * (this.item * this.count + place);
    this.choices[at] = row;
    this.choices[at + 1] = sign;
  }

  *applyRotations(): Task<void> {
    const { call, rows, staged, notedCount } = this;
    const width = rows.shape[rows.shape.length - 1] * itemsPerElement(rows.dtype);
    for (const [at, noted] of [this.pairs, this.factors].entries())
      staged[at].data.set(noted.subarray(0, 2 * notedCount));
    this.notedCount = 0;
    const widthOfTile = Math.max(roundUp(width / call.threads, PANEL), NARROWEST_TILE);
    yield* call.run({
      name: "rotate",
      precision: realPartOf(rows.dtype) as ProcedurePrecision,
      inputs: staged,
      outputs: [rows],
      sizes: [notedCount, width, widthOfTile],
      tiles: Math.ceil(width / widthOfTile),
      nanoseconds: notedCount * (5 + width / 16),
      write(p, { inputs: [pairs, factors], outputs: [numbers], sizes: [count, rowLength, tileWidth] }) {
        const start = p.tile.mul(tileWidth);
        p.loop([0, count], (rotation) => {
          const places = [rotation.mul(2), rotation.mul(2).add(1)];
          const [upper, lower] = places.map((place) => pairs.intAt(place).mul(rowLength));
          const [cos, sin] = places.map((place) => factors.at(place));
          p.vectors([start, start.add(tileWidth).min(rowLength)], VECTORS_AT_ONCE, (stretches) => {
            for (const { start: column } of stretches) {
              const [x, y] = [numbers.vectorAt(upper.add(column)), numbers.vectorAt(lower.add(column))];
              numbers.set(upper.add(column), x.mul(cos).add(y.mul(sin)), p.lanes);
              numbers.set(lower.add(column), y.mul(cos).sub(x.mul(sin)), p.lanes);
            }
          });
        });
      },
    });
  }

  /** The chosen vectors, as columns. */
  *finish(dtype: DType): Task<WorkArray> {
    const { call, batch, count } = this;
    yield* this.applyRotations();
    const vectors = call.newArray(dtype, [...batch, this.length, count]);
    yield* forEachMatrix(call, {
      name: "choose vectors",
      dtype: this.rows.dtype,
      inputs: [this.rows, call.arrayFrom("float32", [...batch, count, 2], this.choices)],
      outputs: [vectors],
      scratch: [[count, this.length]],
      write({ inputs: [rows, choices], outputs: [columns], scratch: [chosen] }, p) {
        p.loop([0, chosen.rows], (place) => {
          chosen.row(place).copy(rows.row(p.truncate(choices.at(place, 0))));
          const sign = choices.at(place, 1);
          chosen.changeRow(place, [0, chosen.columns], (elements) => elements.mul(sign));
        });
        columns.copy(chosen.adjoint());
      },
    });
    return vectors;
  }
}
