// A kernel in the making: fusion adds primitives to a draft, and finishing it substitutes them into its expressions.

import { getOrCreate } from "../../core/arrays.ts";
import { read } from "../ir/build.ts";
import { type Expr, loadedTypeOf, type Read } from "../ir/expr.ts";
import { type Counter, type Index, positionOfLoops } from "../ir/indexing.ts";
import type { Assembly, Contraction, Primitive } from "../ir/primitive.ts";
import { bindToPass, isContiguousIn, Rewriter } from "../ir/walk.ts";
import { exprsIn, type Kernel, rewriteWrites, type Write } from "./kernel.ts";
import type { ProductPart } from "./product-plan.ts";

/** When a draft runs: with the primitive of this id, or some steps before or after it. */
export interface Rank {
  readonly id: number;
  readonly step: number;
  /** The result whose blocks it runs for. It is then put off until just before that. */
  readonly blocksOf?: Assembly;
}

export const compareRanks = ({ rank: a }: Draft, { rank: b }: Draft): number =>
  (a.blocksOf?.id ?? a.id) - (b.blocksOf?.id ?? b.id) || a.id - b.id || a.step - b.step;

export class Draft {
  /** Maps that are computed where they are read. */
  readonly inlined = new Set<Primitive>();
  /** The contraction whose epilogue this is. */
  product: { readonly contraction: Contraction; readonly parts: readonly ProductPart[] } | undefined = undefined;
  hasReduction = false;
  cost = 0;
  reads = 0;
  /** Where each pass writes a result of the same size as the loops. */
  readonly ownPosition: Index;

  /** @param stable Whether it depends only on what rarely changes. */
  constructor(
    readonly rank: Rank,
    readonly stable: boolean,
    readonly loops: readonly Counter[],
    readonly ordered: readonly Counter[],
    readonly writes: Write[],
  ) {
    this.ownPosition = positionOfLoops(loops);
  }

  /** Also stores a primitive that it computes, one element in each pass. */
  store(target: Primitive): void {
    const position = this.ownPosition;
    const value: Read = { kind: "read", type: loadedTypeOf(target.type), source: target, position };
    this.writes.push({ target, position, value });
  }

  /** Whether a contraction's neighbouring columns are neighbours in all that it writes, or may yet come to store. */
  followsColumns(contraction: Contraction): boolean {
    const columns = contraction.loops[contraction.loops.length - 1];
    const rewriter = new Rewriter({ counters: this.countersIn(contraction) });
    const positions = [this.ownPosition, ...this.writes.map(({ position }) => position)];
    return positions.every((position) => isContiguousIn(rewriter.index(position), columns));
  }

  finish(): Kernel[] {
    const origins = [...this.inlined, ...this.writes.map((write) => write.target)];
    if (this.product) origins.push(this.product.contraction);
    const named = [...new Set(origins.sort((a, b) => a.id - b.id).map((primitive) => primitive.origin))];
    const common = { origins: named, repetition: this.rank.blocksOf?.repetition };
    if (!this.product) {
      return [{ loops: this.loops, ordered: this.ordered, writes: this.substitute(new Map()), ...common }];
    }
    // In two steps, so that a write which `followsColumns` is plainly contiguous in each part too.
    const { contraction, parts } = this.product;
    const epilogue = this.substitute(this.countersIn(contraction));
    return parts.map(({ loops, counters, product }) => {
      const rewriter = new Rewriter({
        counters,
        read: ({ source }) => (source === contraction ? product.sum : undefined),
      });
      const kernel = { loops, ordered: [], writes: rewriteWrites(epilogue, rewriter), ...common };
      // In the columns of one part, an epilogue may turn out never to select the sum.
      return exprsIn(kernel.writes).includes(product.sum) ? { ...kernel, product } : kernel;
    });
  }

  /** Its loops in terms of those of a contraction that it runs in step with. */
  private countersIn({ loops }: Contraction): Map<Counter, Index> {
    return bindToPass(this.loops, positionOfLoops(loops));
  }

  private substitute(counters: ReadonlyMap<Counter, Index>): Write[] {
    const elements = new Map<string, Expr>();
    const element = ({ source }: Read, position: Index): Expr =>
      getOrCreate(elements, `${source.id}@${position.key}`, () => {
        if (source.kind !== "map" || !this.inlined.has(source)) return read(source, position);
        return new Rewriter({ counters: bindToPass(source.loops, position), read: element }).expr(source.body);
      });
    return rewriteWrites(this.writes, new Rewriter({ counters, read: element }));
  }
}
