// Scopes say what each loop counter stands for at some point of the code being written.
//
// An unrolled loop body has several scopes side by side, which differ in their offsets. They are `peers`: a reduction
// inside them is written once for all, so that its accumulators work in parallel.

import { concatMap, product, times } from "../../core/arrays.ts";
import type { Expr } from "../ir/expr.ts";
import type { Counter, SizeArgument } from "../ir/indexing.ts";
import type { Scalar, Vector, VectorBuilder } from "../vector/builder.ts";

/** The counter that runs across the lanes of a vector, and how many lanes are in use. */
export interface Lanes {
  readonly counter: Counter;
  readonly count: number;
  /** How many of the first lanes an earlier pass has covered, if any may have been. */
  readonly repeated?: Scalar;
}

export class Scope {
  /** What was computed in this scope. */
  readonly values = new Map<Expr, Vector>();
  peers: readonly Scope[] = [this];

  /** The counter stands for `scalar + offset`. `depth` is the builder's where the scope begins. */
  constructor(
    readonly depth: number,
    readonly outer?: Scope,
    readonly counter?: Counter,
    readonly scalar?: Scalar,
    readonly offset = 0,
    readonly lanes: Lanes | undefined = outer?.lanes,
  ) {}

  /** The scope, this or one around it, that binds the counter. */
  bindingOf(counter: Counter): Scope | undefined {
    return this.counter === counter ? this : this.outer?.bindingOf(counter);
  }

  /** The outermost scope that binds all the counters. */
  homeOf(counters: ReadonlySet<Counter>): Scope {
    return this.outer && this.counter && !counters.has(this.counter) ? this.outer.homeOf(counters) : this;
  }
}

/** Gets the scopes of one pass of a loop: for each outer scope in turn, one for each unrolled step. */
export type LoopBody = (scopes: readonly Scope[]) => void;

export interface LoopRange {
  readonly start: Scalar;
  readonly end: Scalar;
}

export interface LoopShape {
  /** How many steps make one pass. */
  readonly unroll?: number;
  /** Whether a step is a vector of elements rather than one. */
  readonly vectorised?: boolean;
  /** Whether the last vector of an open loop may overlap the one before. */
  readonly mayRepeat?: boolean;
  /** Part of the range. The start is a multiple of a pass, and so is the end unless it is the extent. */
  readonly block?: LoopRange;
}

export const passLengthOf = (v: VectorBuilder, { unroll = 1, vectorised }: LoopShape): number =>
  unroll * (vectorised ? v.lanes : 1);

/** Scopes for the `length` values of a counter from `scalar + start` on. */
export function stepScopes(
  v: VectorBuilder,
  outer: readonly Scope[],
  counter: Counter,
  from: { readonly scalar?: Scalar; readonly start?: number; readonly repeated?: Scalar },
  length = 1,
  vectorised = false,
): Scope[] {
  const width = vectorised ? v.lanes : 1;
  const scopes = concatMap(outer, (around) =>
    times(Math.ceil(length / width), (step) => {
      const count = Math.min(width, length - step * width);
      const lanes = vectorised ? { counter, count, repeated: from.repeated } : undefined;
      return new Scope(v.depth, around, counter, from.scalar, (from.start ?? 0) + step * width, lanes);
    }),
  );
  for (const scope of scopes) scope.peers = scopes;
  return scopes;
}

export const extentIn = (v: VectorBuilder, { extent, openExtent }: Counter): Scalar | number =>
  openExtent ? v.argument(openExtent.position) : extent;

/** The most that the body of nested loops may run. */
export const mostPassesOf = (loops: readonly Counter[]): number => product(loops.map(({ highest }) => highest + 1));

/** Whole passes, and then single steps. No vector is partly in use that was not known to be when the code was written. */
function writeOpenLoop(
  v: VectorBuilder,
  outer: readonly Scope[],
  counter: Counter,
  shape: LoopShape,
  body: LoopBody,
): void {
  const { position, lowest, highest } = counter.openExtent as SizeArgument;
  const { vectorised = false, mayRepeat } = shape;
  const extent = v.argument(position);
  const { start, end } = shape.block ?? { start: v.integer(0), end: extent };
  const stepLength = vectorised && mayRepeat ? Math.min(v.lanes, lowest) : 1;
  // Where the steps are narrow, few should be left to them.
  const passLength = vectorised && stepLength < v.lanes ? v.lanes : passLengthOf(v, shape);

  let stepsStart = start;
  if (passLength > stepLength && passLength <= highest) {
    const wholeEnd = v.scalar("mul", v.scalar("div", end, passLength), passLength);
    v.loop(start, wholeEnd, passLength, (scalar) =>
      body(stepScopes(v, outer, counter, { scalar }, passLength, vectorised)),
    );
    stepsStart = shape.block ? v.scalar("max", start, wholeEnd) : wholeEnd;
  }
  v.loop(stepsStart, end, stepLength, (first) => {
    const scalar = stepLength > 1 ? v.scalar("min", first, v.scalar("sub", end, stepLength)) : first;
    const repeated = stepLength > 1 ? v.scalar("sub", first, scalar) : undefined;
    body(stepScopes(v, outer, counter, { scalar, repeated }, stepLength, vectorised));
  });
}

/** Writes a loop over a counter: whole passes, and then one shorter pass for what is left. */
export function writeLoop(
  v: VectorBuilder,
  outer: readonly Scope[],
  counter: Counter,
  shape: LoopShape,
  body: LoopBody,
): void {
  if (counter.openExtent) {
    writeOpenLoop(v, outer, counter, shape, body);
    return;
  }
  const { vectorised = false, block } = shape;
  const passLength = passLengthOf(v, shape);
  const leftOver = counter.extent % passLength;
  const wholeEnd = counter.extent - leftOver;
  const pass = (length: number) => (scalar: Scalar) =>
    body(stepScopes(v, outer, counter, { scalar }, length, vectorised));
  const fixedPass = (start: number, length: number): void =>
    body(stepScopes(v, outer, counter, { start }, length, vectorised));

  if (block) {
    const end = leftOver > 0 ? v.scalar("min", block.end, wholeEnd) : block.end;
    if (wholeEnd > 0) v.loop(block.start, end, passLength, pass(passLength));
    if (leftOver > 0) v.loop(wholeEnd, block.end, passLength, pass(leftOver));
    return;
  }
  if (wholeEnd > passLength) v.loop(0, wholeEnd, passLength, pass(passLength));
  else if (wholeEnd > 0) fixedPass(0, passLength);
  if (leftOver > 0) fixedPass(wholeEnd, leftOver);
}

/** Writes nested loops, outermost first. */
export function writeLoops(
  v: VectorBuilder,
  outer: readonly Scope[],
  loops: readonly Counter[],
  shapeOf: (loop: Counter) => LoopShape,
  body: LoopBody,
): void {
  if (loops.length === 0) body(outer);
  else
    writeLoop(v, outer, loops[0], shapeOf(loops[0]), (scopes) => writeLoops(v, scopes, loops.slice(1), shapeOf, body));
}

/** The range of one of the blocks that an extent is cut into. */
export function blockOf(v: VectorBuilder, number: Scalar, length: Scalar | number, extent: Scalar | number): LoopRange {
  const start = v.scalar("mul", number, length);
  return { start, end: v.scalar("min", v.scalar("add", start, length), extent) };
}
