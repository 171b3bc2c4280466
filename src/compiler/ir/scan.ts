// Running combinations along an axis, each element included in its own result.

import { range } from "../../core/arrays.ts";
import { larger, minus } from "../../core/size.ts";
import { update } from "./assemble.ts";
import type { Expr } from "./expr.ts";
import type { Index } from "./indexing.ts";
import { map } from "./map.ts";
import { less, select } from "./math.ts";
import type { Value } from "./value.ts";

type Combine = (sofar: Expr, next: Expr) => Expr;

const BLOCK = 8;

export function scan(x: Value, axis: number, combine: Combine): Value {
  const extents = x.shape.with(axis, larger(minus(x.shape[axis], 1), 0));
  return update(x, extents, [axis], (index, current) => {
    const at = index.with(axis, index[axis].add(1));
    return { at, value: combine(current.at(index), current.at(at)) };
  });
}

/**
 * The same for an associative `combine`, with no element waiting for another. The totals of blocks are scanned first.
 * Each result then starts from the blocks before its own, and takes in the elements of that up to itself.
 */
export function scanInBlocks(x: Value, axis: number, combine: Combine): Value {
  const length = x.shape[axis];
  const along = (value: Value, index: readonly Index[], place: Index): Expr =>
    value.at(index.with(axis, place.clamp(0, value.shape[axis] - 1)));
  const blockOf = (index: readonly Index[], block: Index): Expr[] =>
    range(0, Math.min(BLOCK, length)).map((step) => along(x, index, block.mul(BLOCK).add(step)));
  const totalsShape = x.shape.with(axis, Math.ceil(length / BLOCK) - 1);
  const totals = (): Value => map(totalsShape, (index) => blockOf(index, index[axis]).reduce((a, b) => combine(a, b)));
  const earlier = length > BLOCK ? scanInBlocks(totals(), axis, combine) : undefined;

  return map(x.shape, (index) => {
    const [block, place] = [index[axis].div(BLOCK), index[axis].mod(BLOCK)];
    const [first, ...rest] = blockOf(index, block);
    const start = earlier ? select(less(0, block), combine(along(earlier, index, block.sub(1)), first), first) : first;
    return rest.reduce((sofar, next, step) => select(less(step, place), combine(sofar, next), sofar), start);
  });
}
