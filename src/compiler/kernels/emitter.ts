// Writes the vector code for expressions. Every value is a vector: one that does not depend on the vectorised counter
// has the same number in all lanes. Each is computed in the outermost scope that binds its counters.

import { range, times } from "../../core/arrays.ts";
import { internal } from "../../core/errors.ts";
import { fromIndex } from "../ir/build.ts";
import { type Alu, type Expr, type Read, rareSideOf, type StoredType, storedBytes } from "../ir/expr.ts";
import { type Atom, type Counter, type Division, Index, type Term } from "../ir/indexing.ts";
import { add, bitcast, cast, div, less, max, min, mul, rem, select, sub } from "../ir/math.ts";
import type { Primitive } from "../ir/primitive.ts";
import { countersOf, dataOf, evenStride } from "../ir/walk.ts";
import { checkWholeVector } from "../schedule/bounds.ts";
import type { KernelBuffer } from "../schedule/describe.ts";
import { usualExprsIn, type Write } from "../schedule/kernel.ts";
import type { Pointer, Scalar, ScaledScalar, Vector, VectorBuilder } from "../vector/builder.ts";
import type { Element } from "../vector/code.ts";
import { emitBasic, emitConstant } from "../vector/emit-alu.ts";
import type { Target } from "../vector/target.ts";
import { emitReduction } from "./emit-reduction.ts";
import { expander } from "./expand-kernel.ts";
import { type Lanes, Scope } from "./scope.ts";
import { interleave, loadStrided, longestShuffledStride, transposeVectors } from "./shuffles.ts";

const SHORTEST_INTERLEAVED_CHAIN = 12;
const MOST_INTERLEAVED = 4;

const NARROW_ELEMENTS: Partial<Record<StoredType, Element>> = {
  bool: "u8",
  uint8: "u8",
  int8: "s8",
  uint16: "u16",
  int16: "s16",
};

export const elementOf = (type: StoredType): Element =>
  NARROW_ELEMENTS[type] ?? (storedBytes(type) === 8 ? "b64" : "b32");

const laneBitsOf = (type: StoredType): 32 | 64 => (storedBytes(type) === 8 ? 64 : 32);

const varies = ({ atom }: Term, counter: Counter): boolean =>
  atom.kind === "counter" ? atom === counter : countersOf(Index.of(atom)).has(counter);

/**
 * Of an int32 that is not negative by one that is positive, without the 64-bit lanes of a general division. Each estimate
 * is too low, by less than 2^-20 of itself, so after two at most one divisor is left over.
 */
function quotient(dividend: Expr, divisor: Expr): Expr {
  const reciprocal = div(1 - 2 ** -21, cast(divisor, "float32"));
  const rest = (sofar: Expr): Expr => sub(dividend, mul(sofar, divisor));
  const estimate = (part: Expr): Expr => cast(mul(cast(part, "float32"), reciprocal), "int32");
  const first = estimate(dividend);
  const second = add(first, estimate(rest(first)));
  return select(less(rest(second), divisor), second, add(second, 1));
}

const PAIRED = { min, max, mul, quotient };

/** An index that moves unevenly from lane to lane, as arithmetic on indices that do not. */
function asArithmetic(index: Index, counter: Counter): Expr {
  const uneven = index.terms.filter((term) => term.atom.kind !== "counter" && varies(term, counter));
  const atomValue = (atom: Atom): Expr => {
    if (atom.kind === "counter" || atom.kind === "argument") return fromIndex(Index.of(atom));
    if (atom.kind === "data") return atom.expr;
    if ("a" in atom) return PAIRED[atom.kind](asArithmetic(atom.a, counter), asArithmetic(atom.b, counter));
    const dividend = bitcast(asArithmetic(atom.dividend, counter), "uint32");
    return bitcast((atom.kind === "div" ? div : rem)(dividend, atom.divisor), "int32");
  };
  const even = Index.sum(
    index.terms.filter((term) => !uneven.includes(term)),
    index.offset,
  );
  return uneven.reduce((sum, { atom, factor }) => add(sum, mul(atomValue(atom), factor)), fromIndex(even));
}

export class Emitter {
  /** Scalars that are known to be a multiple of some number, with that number. */
  readonly multiples = new Map<Scalar, number>();
  /** Where each buffer's element `start` is. */
  private readonly buffers = new Map<Primitive, { readonly base: () => Scalar; readonly start: number }>();
  /** What the branch that is being written has computed, which no code after it may use. */
  private inBranch: [Scope, Expr][] | undefined = undefined;

  /** @param changing Expressions that read what the kernel writes, and so must stay where they are. */
  constructor(
    readonly v: VectorBuilder,
    readonly target: Target,
    buffers: readonly KernelBuffer[],
    private readonly changing: ReadonlySet<Expr>,
  ) {
    buffers.forEach(({ primitive, start }, position) => {
      this.buffers.set(primitive, { base: () => v.argument(position), start });
    });
  }

  /** Places a buffer that is not an argument. */
  locate(primitive: Primitive, base: Scalar): void {
    this.buffers.set(primitive, { base: () => base, start: 0 });
  }

  value(expr: Expr, current: Scope): Vector {
    if (expr.kind === "constant") return emitConstant(this.v, expr);
    const scope = this.changing.has(expr) ? current : current.homeOf(countersOf(expr));
    return scope.values.get(expr) ?? this.computeOnce(expr, scope);
  }

  /**
   * Computes and stores the writes in each scope. A long chain of arithmetic would keep the processor waiting, so those
   * of a few scopes are interleaved.
   */
  store(writes: readonly Write[], scopes: readonly Scope[]): void {
    const isBound = (expr: Expr): boolean => [...countersOf(expr)].every((counter) => scopes[0].bindingOf(counter));
    const steps =
      scopes.length > 1
        ? usualExprsIn(writes).filter((expr) => expr.kind === "alu" && expr.op !== "rare" && isBound(expr))
        : [];
    const groups =
      steps.length >= SHORTEST_INTERLEAVED_CHAIN ? Math.ceil(scopes.length / MOST_INTERLEAVED) : scopes.length;
    const groupSize = Math.ceil(scopes.length / groups);
    for (let first = 0; first < scopes.length; first += groupSize) {
      const group = scopes.slice(first, first + groupSize);
      for (const step of groupSize > 1 ? steps : []) for (const scope of group) this.value(step, scope);
      for (const scope of group) this.storeIn(scope, writes);
    }
  }

  /** All values are computed before any is stored, since a store may overwrite what they read. */
  private storeIn(scope: Scope, writes: readonly Write[]): void {
    const { v } = this;
    const stores = writes.map(({ target, position, value }) => ({
      element: elementOf(target.type),
      pointer: this.vectorPointer(target, position, scope),
      vector: this.stored(target, value, scope),
    }));
    for (const { element, pointer, vector } of stores) v.store(element, pointer, vector, scope.lanes?.count ?? 1);
  }

  private stored(target: Primitive, value: Expr, scope: Scope): Vector {
    const vector = this.value(value, scope);
    return target.type === "bool" ? this.v.shift("i32.shiftRight", vector, 31) : vector;
  }

  /**
   * Stores for scopes that are all the steps of a short loop, inside the vectorised one. The elements that the two loops
   * write must be neighbours.
   */
  storeInterleaved(writes: readonly Write[], scopes: readonly Scope[]): void {
    const { v } = this;
    const [first] = scopes;
    const { counter, count } = first.lanes ?? { count: 1 };
    const values = writes.map(({ target, value }) => scopes.map((scope) => this.stored(target, value, scope)));
    writes.forEach(({ target, position }, write) => {
      checkWholeVector(position, first.counter as Counter);
      if (counter) checkWholeVector(position, counter, scopes.length);
      interleave(v, laneBitsOf(target.type), values[write], count).forEach((vector, at) => {
        const length = Math.min(count * scopes.length - at * v.lanes, v.lanes);
        v.store(elementOf(target.type), this.pointer(target, position.add(at * v.lanes), first), vector, length);
      });
    });
  }

  /**
   * Does a read for scopes that are neighbouring steps of the loop `near`, each with one step of the vectorised loop inside
   * it. The read must be contiguous along `near`.
   */
  loadTransposed(read: Read, near: Counter, scopes: readonly Scope[]): void {
    const { v } = this;
    const { source, position } = read;
    const [{ depth, outer, counter, scalar, offset, lanes }] = scopes;
    checkWholeVector(position, near);
    const rows = times(lanes?.count ?? 1, (lane) => {
      const pointer = this.pointer(source, position, new Scope(depth, outer, counter, scalar, offset + lane));
      return v.load(elementOf(source.type), v.volatile(pointer), scopes.length);
    });
    transposeVectors(v, laneBitsOf(source.type), rows, scopes.length).forEach((column, at) => {
      scopes[at].values.set(read, this.decoded(read, column));
    });
  }

  private decoded({ type }: Read, loaded: Vector): Vector {
    return type === "bool" ? this.v.apply("i32.lt", this.v.constant([0]), loaded) : loaded;
  }

  /**
   * The address of an element, for the first lane.
   * @param baseDepth Terms from loops deeper than this are summed apart, so that several addresses can share them.
   */
  pointer(primitive: Primitive, position: Index, scope: Scope, baseDepth?: number): Pointer {
    const buffer = this.buffers.get(primitive);
    if (!buffer) throw internal("a kernel uses a buffer that is not among its arguments.");
    const bytes = storedBytes(primitive.type);
    const { terms, offset } = this.linearForm(position, scope, bytes);
    const scaled = baseDepth === undefined ? terms : this.withInnerTermsSummed(terms, baseDepth);
    return this.v.pointer(buffer.base(), scaled, offset - buffer.start * bytes);
  }

  /** The same, for loading or storing all the lanes that are in use. */
  vectorPointer(primitive: Primitive, position: Index, scope: Scope, baseDepth?: number): Pointer {
    if (scope.lanes && scope.lanes.count > 1) checkWholeVector(position, scope.lanes.counter);
    return this.pointer(primitive, position, scope, baseDepth);
  }

  private withInnerTermsSummed(terms: readonly ScaledScalar[], baseDepth: number): readonly ScaledScalar[] {
    const shared = terms.filter((term) => term[0].depth > baseDepth);
    if (shared.length <= 1) return terms;
    return terms.filter((term) => term[0].depth <= baseDepth).concat([[this.v.sum(shared), 1]]);
  }

  private computeOnce(expr: Expr, scope: Scope): Vector {
    const vector = this.v.outside(scope.depth, () => this.compute(expr, scope));
    scope.values.set(expr, vector);
    this.inBranch?.push([scope, expr]);
    return vector;
  }

  private compute(expr: Expr, scope: Scope): Vector {
    switch (expr.kind) {
      case "index":
        return this.indexVector(expr.index, scope);
      case "read":
        return this.decoded(expr, this.load(expr, scope));
      case "alu":
        if (rareSideOf(expr)) return this.shortcut(expr, scope);
        return emitBasic(
          this.v,
          expr,
          expr.operands.map((operand) => this.value(operand, scope)),
        );
      case "reduce": {
        const peers = this.inBranch ? [scope] : scope.peers;
        const results = emitReduction(this, expr, peers);
        peers.forEach((peer, at) => {
          peer.values.set(expr, results[at]);
        });
        return results[peers.indexOf(scope)];
      }
      default:
        throw internal(`a kernel holds an expression of kind ${expr.kind}.`);
    }
  }

  private shortcut(select: Alu, scope: Scope): Vector {
    const { v, inBranch: outer } = this;
    const [condition, rare, usual] = select.operands;
    const [isRare, shortcut] = [this.value(condition, scope), this.value(usual, scope)];
    const result = v.accumulator(shortcut);
    // Unused lanes may set it too, which only costs time.
    let isNeeded = isRare;
    for (let distance = v.lanes / 2; distance >= 1; distance /= 2) {
      isNeeded = v.apply("i32.or", isNeeded, v.swapLanes(isNeeded, 32, distance));
    }
    v.branch(isNeeded, () => {
      this.inBranch = [];
      v.assign(result, emitBasic(v, select, [isRare, this.value(rare, scope), shortcut]));
      for (const [home, expr] of this.inBranch) home.values.delete(expr);
      this.inBranch = outer;
    });
    return v.settle(result);
  }

  private load(read: Read, scope: Scope): Vector {
    const { v } = this;
    const { source, position } = read;
    const element = elementOf(source.type);
    const at = (index: Index): Pointer => {
      const pointer = this.pointer(source, index, scope);
      return this.changing.has(read) ? v.volatile(pointer) : pointer;
    };
    const { lanes } = scope;
    const stride = lanes ? evenStride(position, lanes.counter) : 0;
    if (!lanes || stride === 0) return v.broadcast(element, at(position));
    if (stride === 1) return v.load(element, at(position), lanes.count);
    if (stride !== undefined && Math.abs(stride) <= longestShuffledStride(v.lanes)) {
      const load = (offset: number, length: number): Vector => v.load(element, at(position.add(offset)), length);
      return loadStrided(v, laneBitsOf(source.type), stride, lanes.count, load);
    }
    if (stride !== undefined) return v.gather(element, at(position), this.ramp(stride), lanes.count);
    const moving = Index.sum(
      position.terms.filter((term) => varies(term, lanes.counter)),
      0,
    );
    return v.gather(element, at(position.sub(moving)), this.unevenVector(moving, scope, lanes), lanes.count);
  }

  /** 0, step, 2 step, and so on. */
  ramp(step: number): Vector {
    return this.v.constant(range(0, this.v.lanes).map((lane) => lane * step));
  }

  private indexVector(index: Index, scope: Scope): Vector {
    const { lanes } = scope;
    const stride = lanes ? evenStride(index, lanes.counter) : 0;
    if (lanes && stride === undefined) return this.unevenVector(index, scope, lanes);
    const first = this.v.splat(this.scalar(index, scope));
    return stride ? this.v.apply("i32.add", first, this.ramp(stride)) : first;
  }

  private unevenVector(index: Index, scope: Scope, { counter }: Lanes): Vector {
    // Data is already expanded, and must keep its identity to be computed only once.
    const data = new Map(dataOf(index).map((expr) => [expr, expr]));
    const arithmetic = expander(data).expr(asArithmetic(index, counter));
    return this.value(arithmetic, scope);
  }

  private scalar(index: Index, scope: Scope): Scalar {
    const { terms, offset } = this.linearForm(index, scope);
    return this.v.sum(terms, offset);
  }

  private linearForm(index: Index, scope: Scope, scale = 1): { terms: ScaledScalar[]; offset: number } {
    const terms: ScaledScalar[] = [];
    let offset = index.offset * scale;
    for (let at = 0; at < index.terms.length; at++) {
      const { atom } = index.terms[at];
      const factor = index.terms[at].factor * scale;
      if (atom.kind === "mul") {
        // Multiplied out, so that the steps of an unrolled loop share the part that changes.
        const [inner, size] = [this.linearForm(atom.a, scope, factor), this.scalar(atom.b, scope)];
        for (const [scalar, scale] of inner.terms) terms.push([this.v.scalar("mul", scalar, size), scale]);
        if (inner.offset !== 0) terms.push([size, inner.offset]);
        continue;
      }
      if (atom.kind === "div" || atom.kind === "mod") {
        const [scalar, rest] = this.division(atom, scope);
        terms.push([scalar, factor]);
        offset += rest * factor;
        continue;
      }
      if (atom.kind !== "counter") {
        terms.push([this.atomScalar(atom as Exclude<Atom, Counter | Division>, scope), factor]);
        continue;
      }
      const binding = scope.bindingOf(atom);
      if (!binding) throw internal("an index uses a counter outside its loop.");
      if (binding.scalar) terms.push([binding.scalar, factor]);
      offset += binding.offset * factor;
    }
    return { terms, offset };
  }

  /** A scalar, and a constant to add to it. Steps that cannot cross a multiple of the divisor share the scalar. */
  private division({ kind, dividend, divisor }: Division, scope: Scope): [Scalar, number] {
    const { v } = this;
    const { terms, offset } = this.linearForm(dividend, scope);
    const unit = terms.length === 1 && terms[0][1] === 1 ? this.multiples.get(terms[0][0]) : undefined;
    const rest = unit && divisor % unit === 0 && offset >= 0 ? offset % unit : 0;
    const start = v.sum(terms, offset - rest);
    const quotient = v.scalar("div", start, divisor);
    return kind === "div" ? [quotient, 0] : [v.scalar("sub", start, v.scalar("mul", quotient, divisor)), rest];
  }

  private atomScalar(atom: Exclude<Atom, Counter | Division>, scope: Scope): Scalar {
    const { v } = this;
    if (atom.kind === "data") return v.firstLane(this.value(atom.expr, scope));
    if (atom.kind === "argument") return v.argument(atom.position);
    return v.scalar(
      atom.kind === "quotient" ? "div" : atom.kind,
      this.scalar(atom.a, scope),
      atom.b.isConstant ? atom.b.offset : this.scalar(atom.b, scope),
    );
  }
}
