// A matrix as a procedure sees it. Windows, transposes and reversals only change how it is addressed.

import type { Int, IntLike } from "../../../compiler/procedure/int.ts";
import type { Vec, VecLike } from "../../../compiler/procedure/vec.ts";
import type { FlatArray, IntRange, ProcedureWriter, Stretch } from "../../../compiler/procedure/writer.ts";

/** Distances count real numbers. */
interface MatrixLayout {
  readonly array: FlatArray;
  readonly start: Int;
  readonly rows: Int;
  readonly columns: Int;
  readonly rowStep: Int;
  readonly columnStep: Int;
  /** How far an imaginary part lies from its real one. */
  readonly partStep: Int | undefined;
  readonly isConjugated?: boolean;
}

/** A triangle takes in the diagonal. */
export type MatrixPart = "all" | "lower" | "upper";

/** A transposing copy reads this many rows at a time, whose cache lines then last until they are used up. */
const COPIED_COLUMNS = 32;
const COPY_UNROLL = 4;

export class MatrixView {
  readonly rows: Int;
  readonly columns: Int;

  constructor(
    readonly p: ProcedureWriter,
    private readonly layout: MatrixLayout,
  ) {
    this.rows = layout.rows;
    this.columns = layout.columns;
  }

  get isComplex(): boolean {
    return this.layout.partStep !== undefined;
  }

  /** A zero of its kind. */
  get zero(): Vec {
    const zero = this.p.constant(0);
    return this.isComplex ? zero.withImag(zero) : zero;
  }

  rowsIn([from, to]: IntRange): MatrixView {
    return this.with({ start: this.position(from, 0), rows: this.p.int(to).sub(from) });
  }

  rowsFrom(first: IntLike): MatrixView {
    return this.rowsIn([first, this.rows]);
  }

  row(row: IntLike): MatrixView {
    return this.rowsIn([row, this.p.int(row).add(1)]);
  }

  columnsIn(range: IntRange): MatrixView {
    return this.transposed().rowsIn(range).transposed();
  }

  column(column: IntLike): MatrixView {
    return this.transposed().row(column).transposed();
  }

  transposed(): MatrixView {
    const { rows, columns, rowStep, columnStep } = this.layout;
    return this.with({ rows: columns, columns: rows, rowStep: columnStep, columnStep: rowStep });
  }

  /** It can only be read. */
  conjugated(): MatrixView {
    return this.with({ isConjugated: !this.layout.isConjugated });
  }

  adjoint(): MatrixView {
    return this.transposed().conjugated();
  }

  upsideDown(): MatrixView {
    return this.with({ start: this.position(this.rows.sub(1), 0), rowStep: this.layout.rowStep.mul(-1) });
  }

  /** Both rows and columns in reverse, which makes an upper triangle a lower one. */
  turned(): MatrixView {
    return this.upsideDown().transposed().upsideDown().transposed();
  }

  /** As a row. */
  diagonal(): MatrixView {
    const { rowStep, columnStep } = this.layout;
    return this.with({ rows: this.p.int(1), columnStep: rowStep.add(columnStep) });
  }

  at(row: IntLike, column: IntLike): Vec {
    return this.read(row, column, (position) => this.layout.array.at(position));
  }

  /** Only scratch matrices, whose rows are padded, are taken in vectors up to their last column. */
  vectorAt(row: IntLike, column: IntLike): Vec {
    return this.read(row, column, (position) => this.layout.array.vectorAt(position));
  }

  /** A real matrix drops the imaginary part. */
  set(row: IntLike, column: IntLike, value: VecLike, count = 1): void {
    const { array, partStep } = this.layout;
    const number = typeof value === "number" ? this.p.constant(value) : value;
    array.set(this.position(row, column), number, count);
    if (partStep) array.set(this.position(row, column).add(partStep), number.imag, count);
  }

  /** Of a scratch matrix. */
  setStretch(row: IntLike, { start, inRange }: Stretch, value: Vec): void {
    this.set(row, start, value.where(inRange(), this.vectorAt(row, start)), this.p.lanes);
  }

  /** Changes some columns of a row of a scratch matrix. */
  changeRow(row: IntLike, columns: IntRange, change: (elements: Vec) => Vec): void {
    this.p.vectors(columns, 1, ([one]) => this.setStretch(row, one, change(this.vectorAt(row, one.start))));
  }

  /** Of a scratch matrix. */
  swapRows(first: Int, second: Int): void {
    const { p } = this;
    p.vectors([0, this.columns], 1, ([{ start }]) => {
      const [a, b] = [this.vectorAt(first, start), this.vectorAt(second, start)];
      this.set(first, start, b, p.lanes);
      this.set(second, start, a, p.lanes);
    });
  }

  fill(value: number, part: MatrixPart = "all"): void {
    const filler = (): Vec => this.p.constant(value);
    this.write(part, filler, filler);
  }

  setIdentity(): void {
    this.fill(0);
    this.p.loop([0, this.rows.min(this.columns)], (at) => this.set(at, at, 1));
  }

  /** The source is at least as large. */
  copy(source: MatrixView, part: MatrixPart = "all"): void {
    const vectorAt = source.hasVectors ? source.vectorAt.bind(source) : undefined;
    this.write(part, (row, column) => source.at(row, column), vectorAt);
  }

  private get hasVectors(): boolean {
    return this.layout.columnStep.constant === 1;
  }

  private write(part: MatrixPart, at: ElementAt, vectorAt: ElementAt | undefined): void {
    const { p } = this;
    const writeRows = (first: Int, end: Int, lanes: number): void =>
      p.loop([0, this.rows], (row) => {
        const columns = [
          part === "upper" ? first.max(row) : first,
          part === "lower" ? end.min(row.add(1)) : end,
        ] as const;
        p.unrolled(columns, lanes > 1 ? lanes : COPY_UNROLL, (all) => {
          if (vectorAt && lanes > 1 && all.length > 1) this.set(row, all[0], vectorAt(row, all[0]), lanes);
          else for (const column of all) this.set(row, column, at(row, column));
        });
      });
    if (vectorAt && this.hasVectors) writeRows(p.int(0), this.columns, p.lanes);
    else if (this.rows.constant === 1) writeRows(p.int(0), this.columns, 1);
    else p.blocks([0, this.columns], COPIED_COLUMNS, (first, end) => writeRows(first, end, 1));
  }

  private read(row: IntLike, column: IntLike, load: (position: Int) => Vec): Vec {
    const { partStep, isConjugated } = this.layout;
    const position = this.position(row, column);
    const value = partStep ? load(position).withImag(load(position.add(partStep))) : load(position);
    return isConjugated ? value.conj() : value;
  }

  private position(row: IntLike, column: IntLike): Int {
    const { start, rowStep, columnStep } = this.layout;
    return start.add(this.p.int(row).mul(rowStep)).add(this.p.int(column).mul(columnStep));
  }

  private with(changes: Partial<MatrixLayout>): MatrixView {
    return new MatrixView(this.p, { ...this.layout, ...changes });
  }
}

type ElementAt = (row: Int, column: Int) => Vec;
