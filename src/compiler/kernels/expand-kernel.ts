// Rewrites a kernel's expressions into the basic ops that have instructions.
//
// Kernels with one text share their code, so the result may depend only on what the text says. It leaves out the
// length of an open loop, and open sizes. Indices are therefore sealed here: a comparison that a definition brings in is made when the
// code runs, and is not decided by the length of the first kernel.

import { getOrCreate } from "../../core/arrays.ts";
import { internal } from "../../core/errors.ts";
import { expandAlu } from "../expand/expand.ts";
import { alu, read } from "../ir/build.ts";
import { type Expr, is64Bit, type ReduceOp, type ScalarType } from "../ir/expr.ts";
import { Index } from "../ir/indexing.ts";
import { newResult } from "../ir/primitive.ts";
import { Rewriter } from "../ir/walk.ts";
import { exprsIn, rewriteWrites, type Write } from "../schedule/kernel.ts";
import type { Target } from "../vector/target.ts";

export function expander(given?: ReadonlyMap<Expr, Expr>): Rewriter {
  return new Rewriter({
    given,
    keepsIndices: true,
    expr(expr) {
      if (expr.kind === "index") return { ...expr, isSealed: true };
      const expanded = expr.kind === "alu" ? expandAlu(expr) : expr;
      if (!expanded) throw internal(`generated code cannot compute a ${expr.kind} of ${expr.type}.`);
      return expanded;
    },
  });
}

export interface ExpandedWrites {
  readonly writes: readonly Write[];
  readonly lanes: number;
}

export function expandWrites(
  original: readonly Write[],
  target: Target,
  given?: ReadonlyMap<Expr, Expr>,
): ExpandedWrites {
  const writes = rewriteWrites(original, expander(given));
  const isWide = exprsIn(writes).some((expr) => is64Bit(expr.type));
  return { writes, lanes: target.vectorBytes / (isWide ? 8 : 4) };
}

/** The step of a reduction in basic ops, over two stand-ins. */
export interface Combiner {
  readonly a: Expr;
  readonly b: Expr;
  readonly result: Expr;
}

const combiners = new Map<string, Combiner>();

export function combinerOf(op: ReduceOp, type: ScalarType): Combiner {
  return getOrCreate(combiners, `${op} ${type}`, () => {
    const standIn = (): Expr => read({ kind: "input", ...newResult(type, 1) }, Index.of(0));
    const [a, b] = [standIn(), standIn()];
    const unchanged = new Map([a, b].map((operand) => [operand, operand]));
    return { a, b, result: expander(unchanged).expr(alu(op, [a, b], type)) };
  });
}
