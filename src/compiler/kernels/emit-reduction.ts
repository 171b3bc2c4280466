// Writes a reduction. Inside a vectorised loop each lane has a result of its own. Elsewhere the reduction's last loop
// is vectorised, and the lanes are combined at the end.

import { times } from "../../core/arrays.ts";
import { identityOf } from "../ir/alu.ts";
import { exactConstant } from "../ir/build.ts";
import { type Expr, is64Bit, isFloatType, type Reduction } from "../ir/expr.ts";
import { type Counter, passCount } from "../ir/indexing.ts";
import { subexpressions } from "../ir/walk.ts";
import type { Accumulator, Vector, VectorBuilder } from "../vector/builder.ts";
import { emitBasic, emitConstant } from "../vector/emit-alu.ts";
import { needsChunks, writeChunks } from "./chunks.ts";
import type { Emitter } from "./emitter.ts";
import { combinerOf } from "./expand-kernel.ts";
import { type Lanes, type LoopShape, mostPassesOf, type Scope, writeLoops } from "./scope.ts";

/** Inner loops are unrolled while they have no more passes than this, and their code stays this small. */
const MOST_UNROLLED_PASSES = 9;
const MOST_UNROLLED_NODES = 80;
const MOST_UNROLLED_TERMS = 35;
const ACCUMULATORS = 4;

function combine(v: VectorBuilder, { op, type }: Reduction, left: Vector, right: Vector): Vector {
  const { a, b, result } = combinerOf(op, type);
  const vectors = new Map<Expr, Vector>().set(a, left).set(b, right);
  const vectorOf = (expr: Expr): Vector => vectors.get(expr) as Vector;
  for (const expr of subexpressions([result])) {
    if (expr.kind === "constant") vectors.set(expr, emitConstant(v, expr));
    else if (expr.kind === "alu") vectors.set(expr, emitBasic(v, expr, expr.operands.map(vectorOf)));
  }
  return vectorOf(result);
}

function accumulate(emitter: Emitter, reduction: Reduction, sum: Accumulator, scope: Scope): void {
  const { v } = emitter;
  const { op, type, body } = reduction;
  const float = is64Bit(type) ? "f64" : "f32";
  if (op !== "add" || !isFloatType(type)) v.assign(sum, combine(v, reduction, sum, emitter.value(body, scope)));
  else if (body.kind !== "alu" || body.op !== "mul") v.update(sum, `${float}.add`, sum, emitter.value(body, scope));
  else v.update(sum, `${float}.fma`, ...body.operands.map((factor) => emitter.value(factor, scope)), sum);
}

function identityVector(v: VectorBuilder, { op, type }: Reduction): Vector {
  return emitConstant(v, exactConstant(identityOf(op, type), type));
}

/** How the terms of a reduction are spread over accumulators. */
interface Spread {
  readonly outer: readonly Scope[];
  readonly shapeOf: (loop: Counter) => LoopShape;
  readonly count: number;
  /** How many accumulators and lanes share the terms of one result. */
  readonly sharers: number;
}

/** Runs the reduction's loops, and gives what each accumulator holds at the end. */
function accumulateAll(
  v: VectorBuilder,
  reduction: Reduction,
  { outer, shapeOf, count, sharers }: Spread,
  body: (scopes: readonly Scope[], sums: readonly Accumulator[]) => void,
): Vector[] {
  const { op, type, loops } = reduction;
  const newSums = (): Accumulator[] => times(count, () => v.accumulator(identityVector(v, reduction)));
  const totals = newSums();
  if (op === "add" && isFloatType(type) && needsChunks(mostPassesOf(loops) / sharers)) {
    writeChunks(v, outer, loops, shapeOf, sharers, ({ write }) => {
      const sums = newSums();
      write((scopes) => body(scopes, sums));
      for (const [at, total] of totals.entries()) v.assign(total, combine(v, reduction, total, sums[at]));
    });
  } else writeLoops(v, outer, loops, shapeOf, (scopes) => body(scopes, totals));
  return totals.map((total) => v.settle(total));
}

function withinLanes(emitter: Emitter, reduction: Reduction, peers: readonly Scope[]): Vector[] {
  const { v } = emitter;
  const { loops, body } = reduction;
  const mostPasses = Math.min(
    MOST_UNROLLED_PASSES,
    MOST_UNROLLED_NODES / subexpressions([body]).length,
    MOST_UNROLLED_TERMS / peers.length,
  );
  const shapeOf = (loop: Counter): LoopShape => {
    const inner = loops.slice(loops.indexOf(loop));
    const isShort = passCount(inner) <= mostPasses && !inner.some(({ openExtent }) => openExtent);
    return { unroll: isShort ? loop.extent : 1 };
  };
  return accumulateAll(v, reduction, { outer: peers, shapeOf, count: peers.length, sharers: 1 }, (scopes, sums) => {
    // Peer by peer, so that a read which neighbouring windows share is soon done with.
    const steps = scopes.length / peers.length;
    scopes.forEach((scope, at) => {
      accumulate(emitter, reduction, sums[Math.floor(at / steps)], scope);
    });
  });
}

/** A mask of the lanes that hold terms yet to be taken, unless all do. */
function lanesInUse(emitter: Emitter, { count, repeated }: Lanes, isWide: boolean): Vector | undefined {
  const { v } = emitter;
  if (count === v.lanes && !repeated) return undefined;
  const wordsPerLane = isWide ? 2 : 1;
  const filled = v.constant(times(v.lanes * wordsPerLane, (word) => (word < count * wordsPerLane ? -1 : 0)));
  if (!repeated) return filled;
  const fresh = v.apply("i32.lt", v.splat(v.scalar("sub", repeated, 1)), emitter.ramp(1));
  const widened = isWide ? v.apply("i32.toI64", fresh) : fresh;
  return count === v.lanes ? widened : v.apply(isWide ? "i64.and" : "i32.and", widened, filled);
}

function acrossLanes(emitter: Emitter, reduction: Reduction, outer: Scope): Vector {
  const { v } = emitter;
  const { loops, body, type } = reduction;
  const last = loops[loops.length - 1];
  const isLight = subexpressions([body]).length <= MOST_UNROLLED_NODES / ACCUMULATORS;
  const { reductionSums = ACCUMULATORS } = emitter.target;
  // Each further sum must be combined at the end, which a short loop does not repay.
  const mostSums = last.extent >= ACCUMULATORS * reductionSums * v.lanes ? reductionSums : ACCUMULATORS;
  const unroll = isLight ? Math.min(mostSums, Math.ceil(last.extent / v.lanes)) : 1;
  const identity = identityVector(v, reduction);

  const shapeOf = (loop: Counter): LoopShape => (loop === last ? { unroll, vectorised: true, mayRepeat: true } : {});
  const sharers = Math.min(unroll * v.lanes, last.openExtent?.lowest ?? last.extent);
  const parts = accumulateAll(v, reduction, { outer: [outer], shapeOf, count: unroll, sharers }, (scopes, sums) => {
    scopes.forEach((scope, at) => {
      const inUse = lanesInUse(emitter, scope.lanes as Lanes, is64Bit(type));
      if (!inUse) {
        accumulate(emitter, reduction, sums[at], scope);
        return;
      }
      const term = v.apply(is64Bit(type) ? "i64.select" : "i32.select", inUse, emitter.value(body, scope), identity);
      v.assign(sums[at], combine(v, reduction, sums[at], term));
    });
  });

  let result = parts.reduce((a, b) => combine(v, reduction, a, b));
  for (let distance = v.lanes / 2; distance >= 1; distance /= 2) {
    result = combine(v, reduction, result, v.swapLanes(result, is64Bit(type) ? 64 : 32, distance));
  }
  return result;
}

/** The result in each of the scopes. */
export function emitReduction(emitter: Emitter, reduction: Reduction, peers: readonly Scope[]): Vector[] {
  if (peers[0].lanes) return withinLanes(emitter, reduction, peers);
  return peers.map((scope) => acrossLanes(emitter, reduction, scope));
}
