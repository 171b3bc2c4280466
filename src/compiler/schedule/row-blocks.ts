// Copies a chain of primitives for one block of their rows. Each is a matrix of the same shape, or has a number for each row.
//
// A causal mask hides the last columns from all rows of a block. If each row of each matrix is then the same number in all of those
// columns, only that number is computed, and a sum over them is a multiple of it.

import { getOrCreate } from "../../core/arrays.ts";
import { isSurelyAtMost, isSurelyBelow, minus, typicalOf } from "../../core/size.ts";
import { alu, read, reduction } from "../ir/build.ts";
import type { Expr, Read, Reduction } from "../ir/expr.ts";
import { type Counter, Index, newCounter, passCount } from "../ir/indexing.ts";
import { add, mul } from "../ir/math.ts";
import { type Contraction, type Mapping, newResult, type Primitive } from "../ir/primitive.ts";
import { bindToPass, countersOf, dataOf, Rewriter, readsOf, subexpressions } from "../ir/walk.ts";

const MOST_MASK_NODES = 48;

export interface Chain {
  readonly members: ReadonlySet<Primitive>;
  readonly rows: number;
  readonly columns: number;
  /** The elements of one head's scores. */
  readonly maskSize: number;
}

export type Counters = ReadonlyMap<Counter, Index>;

export const isProduct = (left: Expr, right: Expr, row: Counter, column: Counter): boolean =>
  left.kind === "read" && right.kind === "read" && !countersOf(left).has(column) && !countersOf(right).has(row);

/** Its ranges may decide a mask, if it is computed where it is read. */
const countsPositions = (source: Primitive): boolean => source.kind === "map" && readsOf([source.body]).length === 0;

export class RowBlocks {
  /** Each comes after those that it reads. */
  readonly made: Primitive[] = [];
  /** Whether a matrix is read in some other way than by rows, or its hidden columns differ. */
  isBroken = false;
  private readonly shown = new Map<Primitive, Primitive>();
  private readonly hidden = new Map<Primitive, Primitive>();
  private readonly masks = new Set<Primitive>();
  private nodesLeft = MOST_MASK_NODES;

  constructor(
    private readonly chain: Chain,
    private readonly firstRow: Index,
    private readonly blockRows: number,
    readonly shownColumns: number,
  ) {}

  /** An expression that is computed for this row of the block, with its reads of the chain turned to their blocks. */
  rewrite(expr: Expr, counters: Counters, row: Counter): Expr {
    const turn = ({ source }: Read, position: Index): Expr | undefined => {
      if (this.chain.members.has(source) && !countsPositions(source))
        return this.readMember(source as Mapping | Contraction, position, row);
      if (!this.takesIn(source)) return undefined;
      return new Rewriter({ counters: bindToPass(source.loops, position), read: turn }).expr(source.body);
    };
    return new Rewriter({ counters, read: turn }).expr(expr);
  }

  /** What an expression is in every hidden column, given its counters for one. */
  inHiddenColumns(expr: Expr, countersAt: (column: Index) => Counters, row: Counter): Expr {
    const column = newCounter(minus(this.chain.columns, this.shownColumns));
    const value = this.rewrite(expr, countersAt(Index.of(column).add(this.shownColumns)), row);
    this.isBroken ||= countersOf(value).has(column);
    return value;
  }

  get hidesColumns(): boolean {
    return this.shownColumns !== this.chain.columns;
  }

  add<Made extends Primitive>(primitive: Made): Made {
    this.made.push(primitive);
    return primitive;
  }

  private readMember(member: Mapping | Contraction, position: Index, row: Counter): Expr | undefined {
    const isMatrix = member.size !== this.chain.rows;
    const width = isMatrix ? this.chain.columns : 1;
    if (position.div(width).key === this.firstRow.add(Index.of(row)).key) {
      const column = position.mod(width);
      if (!isMatrix)
        return read(
          getOrCreate(this.shown, member, () => this.perRow(member as Mapping)),
          Index.of(row),
        );
      if (!this.hidesColumns || isSurelyBelow(column.highest, this.shownColumns)) {
        const block = getOrCreate(this.shown, member, () => this.shownPart(member));
        return read(block, Index.of(row).mul(this.shownColumns).add(column));
      }
      if (member.kind === "map" && isSurelyAtMost(this.shownColumns, column.lowest)) {
        return read(
          getOrCreate(this.hidden, member, () => this.hiddenPart(member)),
          Index.of(row),
        );
      }
    }
    // One that is as long as the rows may have a number for each column.
    this.isBroken ||= isMatrix;
    return undefined;
  }

  /** A mask would be stored, because all heads share it. It is cheaper to compute again. */
  private takesIn(source: Primitive): source is Mapping {
    if (this.masks.has(source)) return true;
    if (source.kind !== "map" || source.stored) return false;
    const exprs = subexpressions([source.body]);
    const isCheap = (expr: Expr): boolean =>
      expr.kind !== "reduce" && (expr.kind !== "read" || dataOf(expr.position).length === 0);
    if (typicalOf(source.size) < this.chain.maskSize && !countsPositions(source)) return false;
    if (exprs.length > this.nodesLeft || !exprs.every(isCheap)) return false;
    this.nodesLeft -= exprs.length;
    this.masks.add(source);
    return true;
  }

  private countersIn({ loops }: Mapping | Contraction, row: Counter, width: number, column: Index): Counters {
    return bindToPass(loops, this.firstRow.add(Index.of(row)).mul(width).add(column));
  }

  private blockLike(whole: Mapping | Contraction, loops: readonly Counter[], parts: object): Primitive {
    return this.add({ ...whole, ...newResult(whole.type, passCount(loops)), origin: whole.origin, loops, ...parts });
  }

  private shownPart(whole: Mapping | Contraction): Primitive {
    const [row, column] = [newCounter(this.blockRows), newCounter(this.shownColumns)];
    const counters = this.countersIn(whole, row, this.chain.columns, Index.of(column));
    if (whole.kind === "map")
      return this.blockLike(whole, [row, column], { body: this.rewrite(whole.body, counters, row) });
    const [left, right] = [whole.left, whole.right].map((operand) => this.rewrite(operand, counters, row));
    this.isBroken ||= !isProduct(left, right, row, column);
    return this.blockLike(whole, [row, column], { left, right });
  }

  private hiddenPart(whole: Mapping): Primitive {
    const row = newCounter(this.blockRows);
    const body = this.inHiddenColumns(
      whole.body,
      (column) => this.countersIn(whole, row, this.chain.columns, column),
      row,
    );
    return this.blockLike(whole, [row], { body });
  }

  private perRow(whole: Mapping): Primitive {
    const [row, { body }] = [newCounter(this.blockRows), whole];
    const counters = this.countersIn(whole, row, 1, Index.of(0));
    const spansColumns = body.kind === "reduce" && body.op !== "mul" && passCount(body.loops) === this.chain.columns;
    const isSplit = spansColumns && this.hidesColumns;
    return this.blockLike(whole, [row], {
      body: isSplit ? this.inTwoParts(body, counters, row) : this.rewrite(body, counters, row),
    });
  }

  private inTwoParts({ op, loops, body, type }: Reduction, outer: Counters, row: Counter): Expr {
    const countersAt = (at: Index): Counters => new Map([...outer, ...bindToPass(loops, at)]);
    const column = newCounter(this.shownColumns);
    const ofShown = reduction(op, [column], this.rewrite(body, countersAt(Index.of(column)), row));
    const hidden = this.inHiddenColumns(body, countersAt, row);
    return op === "add"
      ? add(ofShown, mul(hidden, minus(this.chain.columns, this.shownColumns)))
      : alu(op, [ofShown, hidden], type);
  }
}
