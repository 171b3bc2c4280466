// A kernel in the making: fusion adds primitives to a draft, and finishing it substitutes them into its expressions.

import { getOrCreate } from "../../core/arrays.ts";
import { read } from "../ir/build.ts";
import { type Expr, loadedTypeOf, newExprId, type Read } from "../ir/expr.ts";
import { type Counter, extentsOf, type Index, positionOfLoops, unflattenIndex } from "../ir/indexing.ts";
import type { Contraction, Primitive } from "../ir/primitive.ts";
import { bind, Rewriter, subexpressions } from "../ir/walk.ts";
import { type Kernel, rewriteWrites, rootsOf, type Write } from "./kernel.ts";
import type { ProductPart } from "./product-plan.ts";

export class Draft {
  /** Maps that are computed where they are read. */
  readonly inlined = new Set<Primitive>();
  /** The contraction whose epilogue this is. */
  product: { readonly contraction: Contraction; readonly parts: readonly ProductPart[] } | undefined;
  hasReduction = false;
  cost = 0;
  reads = 0;
  /** Where each pass writes a result of the same size as the loops. */
  readonly ownPosition: Index;

  /**
   * @param rank Drafts run in rising order of this.
   * @param stable Whether it depends only on what rarely changes.
   */
  constructor(
    readonly rank: number,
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
    const value: Read = { kind: "read", id: newExprId(), type: loadedTypeOf(target.type), source: target, position };
    this.writes.push({ target, position, value });
  }

  finish(): Kernel[] {
    const origins = [...this.inlined, ...this.writes.map((write) => write.target)];
    if (this.product) origins.push(this.product.contraction);
    const named = [...new Set(origins.sort((a, b) => a.id - b.id).map((primitive) => primitive.origin))];
    if (!this.product) {
      return [{ loops: this.loops, ordered: this.ordered, writes: this.substitute(new Map()), origins: named }];
    }
    return this.product.parts.map(({ loops, position, product }) => {
      const counters = bind(this.loops, unflattenIndex(position, extentsOf(this.loops)));
      const kernel = { loops, ordered: [], writes: this.substitute(counters, product.sum), origins: named };
      // In the columns of one part, an epilogue may turn out never to select the sum.
      return subexpressions(rootsOf(kernel.writes)).includes(product.sum) ? { ...kernel, product } : kernel;
    });
  }

  private substitute(counters: ReadonlyMap<Counter, Index>, sum?: Expr): Write[] {
    const elements = new Map<string, Expr>();
    const element = ({ source }: Read, position: Index): Expr | undefined => {
      if (source === this.product?.contraction) return sum;
      return getOrCreate(elements, `${source.id}@${position.key}`, () => {
        if (source.kind !== "map" || !this.inlined.has(source)) return read(source, position);
        const coordinates = unflattenIndex(position, extentsOf(source.loops));
        return new Rewriter({ counters: bind(source.loops, coordinates), read: element }).expr(source.body);
      });
    };
    return rewriteWrites(this.writes, new Rewriter({ counters, read: element }));
  }
}
