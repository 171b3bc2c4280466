// Index expressions: integer functions of loop counters, kept as a sum of scaled atoms with a known range.
//
// The ranges do the simplifying. They undo the division and remainder that a reshape brings in, and they drop the
// clamps that keep every read in bounds wherever the read is in bounds anyway. Any number here may be an open size.

import { product } from "../../core/arrays.ts";
import { MAX_ELEMENTS, type Shape, stridesOf } from "../../core/shape.ts";
import {
  exactQuotient,
  fixed,
  floorDiv,
  isAtMost,
  isBelow,
  isOpen,
  isSize,
  isSurelyAtMost,
  isSurelyBelow,
  larger,
  minus,
  plus,
  scaled,
  smaller,
  typicalOf,
} from "../../core/size.ts";
import { currentCompilation } from "./compilation.ts";
import type { Expr } from "./expr.ts";

interface Bounded {
  /** Equal for atoms of the same structure. */
  readonly key: string;
  readonly lowest: number;
  readonly highest: number;
}

/** The counter of a loop that runs from 0 up to `extent`. */
export interface Counter extends Bounded {
  readonly kind: "counter";
  readonly extent: number;
  /** Only where code is generated: the true extent, of which `extent` is then a typical value. */
  readonly openExtent?: SizeArgument;
}

/** What an open size has become where code is generated. */
export interface SizeArgument extends Bounded {
  readonly kind: "argument";
  /** Among the kernel's arguments. */
  readonly position: number;
}

/** The dividend is never negative. */
export interface Division extends Bounded {
  readonly kind: "div" | "mod";
  readonly dividend: Index;
  readonly divisor: number;
}

/** Only where code is generated is there "mul" or "quotient", and `b` is then a `SizeArgument`. */
export interface IndexPair extends Bounded {
  readonly kind: "min" | "max" | "mul" | "quotient";
  readonly a: Index;
  readonly b: Index;
}

/** An int32 that comes from tensor data, and that is known to lie in the range. */
interface Datum extends Bounded {
  readonly kind: "data";
  readonly expr: Expr;
}

export type Atom = Counter | SizeArgument | Division | IndexPair | Datum;

export interface Term {
  readonly atom: Atom;
  readonly factor: number;
}

export type IndexLike = Index | number;

export const newAtomKey = (letter: string): string => letter + currentCompilation().atoms++;

/**
 * Sizes come out of arrays that once held NaN, and so as boxed floats. One of those in a field makes V8 box that field
 * in every such object, down to the addresses of instructions. This gives the same integer unboxed, and 0 for -0.
 */
const unboxed = (integer: number): number => (typeof integer === "number" ? Math.trunc(integer + 0) : integer);

/** A loop of open extent runs at least once, since what does not depend on it is read before it. */
export function newCounter(size: number): Counter {
  const extent = isOpen(size) && isBelow(size, 1) ? fixed(size) : unboxed(size);
  return { kind: "counter", key: newAtomKey("i"), extent, lowest: 0, highest: minus(extent, 1) };
}

export const magnitudeOf = (factor: number): number => larger(factor, minus(0, factor));

/** The greatest, unless either is open. */
function commonDivisor(a: number, b: number): number {
  if (isOpen(a) || isOpen(b)) return exactQuotient(b, a) === undefined ? 1 : magnitudeOf(a);
  return b === 0 ? Math.abs(a) : commonDivisor(b, a % b);
}

/** Long keys are hashed, or those of nested atoms would grow exponentially. */
function shorten(key: string): string {
  if (key.length < 200) return key;
  const hashes = [0x811c9dc5, 0x01234567, 0x7fedcba9];
  const multipliers = [0x01000193, 0x5bd1e995, 0x27d4eb2f];
  for (let at = 0; at < key.length; at++) {
    for (let lane = 0; lane < 3; lane++) {
      const mixed = Math.imul(hashes[lane] ^ key.charCodeAt(at), multipliers[lane]);
      hashes[lane] = mixed ^ (mixed >>> 15);
    }
  }
  return `#${hashes.join(".")}`;
}

/** Terms in the order of their keys, with those of one atom added up. There are too few for a general sort to pay. */
function collect(terms: readonly Term[]): Term[] {
  const merged: Term[] = [];
  for (let next = 0; next < terms.length; next++) {
    const term = terms[next];
    const { key } = term.atom;
    let at = merged.length;
    while (at > 0 && merged[at - 1].atom.key > key) at--;
    if (at > 0 && merged[at - 1].atom.key === key) {
      const factor = plus(merged[at - 1].factor, term.factor);
      if (factor === 0) merged.splice(at - 1, 1);
      else merged[at - 1] = { atom: term.atom, factor };
    } else if (term.factor !== 0) {
      for (let end = merged.length; end > at; end--) merged[end] = merged[end - 1];
      merged[at] = term;
    }
  }
  return merged;
}

const NO_TERMS: readonly Term[] = [];

// A model makes hundreds of thousands of these before the engine has optimised anything, so the common paths use
// counted loops, and allocate only their results.
export class Index {
  readonly offset: number;
  readonly lowest: number;
  readonly highest: number;
  /** Whether it is a plain sum of scaled counters. */
  readonly isAffine: boolean;
  private cachedKey: string | undefined = undefined;

  private static readonly zero = new Index(NO_TERMS, 0);

  /** Terms have distinct atoms, in the order of their keys, and no zero factor. */
  private constructor(
    readonly terms: readonly Term[],
    offset: number,
  ) {
    this.offset = unboxed(offset);
    let lowest = this.offset;
    let highest = this.offset;
    let isAffine = true;
    for (let at = 0; at < terms.length; at++) {
      const { atom, factor } = terms[at];
      const isRising = typeof factor === "number" ? factor > 0 : isAtMost(0, factor);
      lowest = plus(lowest, scaled(factor, isRising ? atom.lowest : atom.highest));
      highest = plus(highest, scaled(factor, isRising ? atom.highest : atom.lowest));
      isAffine &&= atom.kind === "counter";
    }
    this.lowest = unboxed(lowest);
    this.highest = unboxed(highest);
    this.isAffine = isAffine;
  }

  static of(value: IndexLike | Atom): Index {
    if (value instanceof Index) return value;
    if (isSize(value)) return value === 0 ? Index.zero : new Index(NO_TERMS, value);
    const isConstant = isSurelyAtMost(value.highest, value.lowest);
    return isConstant ? Index.of(value.lowest) : new Index([{ atom: value, factor: 1 }], 0);
  }

  /** A sum of any terms. A quotient and a remainder that add up to their dividend become it again. */
  static sum(terms: readonly Term[], offset: number): Index {
    const merged = collect(terms);
    const plain = new Index(merged, offset);
    return plain.isAffine ? plain : plain.withDigitsJoined();
  }

  private withDigitsJoined(): Index {
    const { terms, offset } = this;
    for (const remainder of terms) {
      const { atom, factor } = remainder;
      if (atom.kind !== "mod") continue;
      const quotient = atom.dividend.div(atom.divisor);
      const whole = (partner: Term): Index | undefined => {
        if (partner.factor !== scaled(factor, atom.divisor)) return undefined;
        if (Index.of(partner.atom).key === quotient.key) return atom.dividend;
        const isNextDigit = partner.atom.kind === "mod" && partner.atom.dividend.key === quotient.key;
        return isNextDigit ? atom.dividend.mod(scaled(atom.divisor, partner.atom.divisor)) : undefined;
      };
      for (const partner of terms) {
        const joined = whole(partner);
        if (!joined) continue;
        const others = terms.filter((term) => term !== remainder && term !== partner);
        return Index.sum(others, offset).add(joined.mul(factor));
      }
    }
    return this;
  }

  get key(): string {
    if (this.cachedKey !== undefined) return this.cachedKey;
    let text = "";
    for (let at = 0; at < this.terms.length; at++) text += `${this.terms[at].factor}*${this.terms[at].atom.key}+`;
    this.cachedKey = shorten(`${text}${this.offset}`);
    return this.cachedKey;
  }

  get isConstant(): boolean {
    return this.terms.length === 0 && typeof this.offset === "number";
  }

  /** The factor of the counter's own term. It says nothing of atoms that contain the counter. */
  strideOf(counter: Counter): number {
    for (let at = 0; at < this.terms.length; at++) if (this.terms[at].atom === counter) return this.terms[at].factor;
    return 0;
  }

  add(other: IndexLike): Index {
    if (!(other instanceof Index)) return other === 0 ? this : new Index(this.terms, plus(this.offset, other));
    if (other.terms.length === 0) return this.add(other.offset);
    if (this.terms.length === 0) return other.add(this.offset);
    return Index.sum(this.terms.concat(other.terms), plus(this.offset, other.offset));
  }

  sub(other: IndexLike): Index {
    return this.add(Index.of(other).mul(-1));
  }

  mul(scale: number): Index {
    if (scale === 1) return this;
    if (scale === 0) return Index.of(0);
    const terms = this.terms.map(({ atom, factor }) => ({ atom, factor: unboxed(scaled(factor, scale)) }));
    return new Index(terms, scaled(this.offset, scale));
  }

  /** Division that rounds down, by a positive size. */
  div(divisor: number): Index {
    if (isSurelyAtMost(divisor, 1)) return this;
    if (this.isWithin(0, minus(divisor, 1))) return Index.of(0);
    const { quotient, rest } = this.extractMultiples(divisor);
    if (isSurelyBelow(rest.highest, divisor)) return quotient;
    const common = rest.commonStep(divisor);
    if (common) return quotient.add(rest.div(common).div(floorDiv(divisor, common)));
    const inner = rest.soleAtom();
    if (inner?.kind === "div") return quotient.add(inner.dividend.div(scaled(inner.divisor, divisor)));
    const periods = inner?.kind === "mod" && exactQuotient(inner.divisor, divisor);
    if (periods) return quotient.add(inner.dividend.div(divisor).mod(periods));
    return quotient.add(Index.of(newDivision("div", rest, divisor)));
  }

  /** The remainder of `div`, which is never negative. */
  mod(divisor: number): Index {
    if (isSurelyAtMost(divisor, 1)) return Index.of(0);
    if (this.isWithin(0, minus(divisor, 1))) return this;
    const { rest } = this.extractMultiples(divisor);
    if (isSurelyBelow(rest.highest, divisor)) return rest;
    const common = rest.commonStep(divisor);
    if (common) {
      const steps = rest.div(common).mod(floorDiv(divisor, common));
      return steps.mul(common).add(rest.mod(common));
    }
    const inner = rest.soleAtom();
    if (inner?.kind === "mod" && exactQuotient(inner.divisor, divisor)) return inner.dividend.mod(divisor);
    return Index.of(newDivision("mod", rest, divisor));
  }

  min(other: IndexLike): Index {
    return this.extremum("min", Index.of(other));
  }

  max(other: IndexLike): Index {
    return this.extremum("max", Index.of(other));
  }

  clamp(lowest: number, highest: number): Index {
    return this.isWithin(lowest, highest) ? this : this.max(lowest).min(highest);
  }

  /** Clamps it to an axis of this size. */
  within(size: number): Index {
    return this.clamp(0, minus(size, 1));
  }

  private isWithin(lowest: number, highest: number): boolean {
    return isSurelyAtMost(lowest, this.lowest) && isSurelyAtMost(this.highest, highest);
  }

  private extremum(kind: "min" | "max", b: Index): Index {
    const difference = this.sub(b);
    if (isSurelyAtMost(difference.highest, 0)) return kind === "min" ? this : b;
    if (isSurelyAtMost(0, difference.lowest)) return kind === "min" ? b : this;
    return Index.of(newIndexPair(kind, this, b));
  }

  private soleAtom(): Atom | undefined {
    const isSole = this.offset === 0 && this.terms.length === 1 && this.terms[0].factor === 1;
    return isSole ? this.terms[0].atom : undefined;
  }

  /** Writes this as `quotient * divisor + rest`, where the lowest value of `rest` lies in [0, divisor). */
  private extractMultiples(divisor: number): { quotient: Index; rest: Index } {
    const multiples: Term[] = [];
    const others: Term[] = [];
    for (let at = 0; at < this.terms.length; at++) {
      const term = this.terms[at];
      const factor = exactQuotient(term.factor, divisor);
      if (factor === undefined) others.push(term);
      else multiples.push({ atom: term.atom, factor: unboxed(factor) });
    }
    const rest = multiples.length === 0 ? this : new Index(others, this.offset);
    const carry = floorDiv(rest.lowest, divisor);
    return { quotient: new Index(multiples, carry), rest: rest.add(minus(0, scaled(carry, divisor))) };
  }

  /** A proper factor of `divisor` such that the terms that are not multiples of it never carry into those that are. */
  private commonStep(divisor: number): number | undefined {
    return this.terms
      .map(({ factor }) => commonDivisor(factor, divisor))
      .sort((a, b) => typicalOf(b) - typicalOf(a))
      .find((step) => isSurelyBelow(1, step) && isSurelyBelow(this.extractMultiples(step).rest.highest, step));
  }
}

// These two make an atom as it stands.

export function newDivision(kind: "div" | "mod", dividend: Index, divisor: number): Atom {
  const lowest = kind === "div" ? floorDiv(dividend.lowest, divisor) : 0;
  const highest = kind === "div" ? floorDiv(dividend.highest, divisor) : minus(divisor, 1);
  return { kind, dividend, divisor, key: `(${dividend.key})${kind === "div" ? "/" : "%"}${divisor}`, lowest, highest };
}

export function newIndexPair(kind: IndexPair["kind"], a: Index, b: Index): Atom {
  const pick = kind === "min" ? smaller : larger;
  // Nothing is decided from a range where code is generated.
  const isBounded = kind === "min" || kind === "max";
  const lowest = isBounded ? pick(a.lowest, b.lowest) : -MAX_ELEMENTS;
  const highest = isBounded ? pick(a.highest, b.highest) : MAX_ELEMENTS;
  return { kind, a, b, key: `${kind}(${a.key},${b.key})`, lowest, highest };
}

/** Builds a sum of scaled indices, and simplifies it once, at the end. */
export class IndexSum {
  private readonly terms: Term[] = [];

  constructor(private offset = 0) {}

  add({ terms, offset }: Index, scale: number): void {
    for (let at = 0; at < terms.length; at++) {
      const term = terms[at];
      this.terms.push(scale === 1 ? term : { atom: term.atom, factor: unboxed(scaled(term.factor, scale)) });
    }
    this.offset = plus(this.offset, scaled(offset, scale));
  }

  finish(): Index {
    return Index.sum(this.terms, this.offset);
  }
}

/** The row-major position of the element at `coordinates`. */
export function flattenIndex(coordinates: readonly IndexLike[], shape: Shape): Index {
  const strides = stridesOf(shape);
  const position = new IndexSum();
  for (let axis = 0; axis < coordinates.length; axis++) position.add(Index.of(coordinates[axis]), strides[axis]);
  return position.finish();
}

/** The coordinates, if each term of the position moves along one axis and never carries into the next. */
function splitWithoutCarry({ terms, offset, isAffine }: Index, shape: Shape, strides: Shape): Index[] | undefined {
  if (offset !== 0 || !isAffine) return undefined;
  const coordinates = shape.map(() => Index.of(0));
  for (let at = 0; at < terms.length; at++) {
    const { atom, factor } = terms[at];
    let axis = 0;
    while (axis < shape.length && !isSurelyAtMost(strides[axis], factor)) axis++;
    const steps = axis < shape.length ? exactQuotient(factor, strides[axis]) : undefined;
    if (steps === undefined) return undefined;
    coordinates[axis] = coordinates[axis].add(Index.of(atom).mul(steps));
    if (!isSurelyBelow(coordinates[axis].highest, shape[axis])) return undefined;
  }
  return coordinates;
}

/** The coordinates of the element at a row-major position that lies within the shape. */
export function unflattenIndex(position: Index, shape: Shape): Index[] {
  const strides = stridesOf(shape);
  return (
    splitWithoutCarry(position, shape, strides) ??
    strides.map((stride, axis) => (shape[axis] === 1 ? Index.of(0) : position.div(stride).mod(shape[axis])))
  );
}

/** The position that nested loops have reached. */
export function positionOfLoops(loops: readonly Counter[]): Index {
  return flattenIndex(loops.map(Index.of), extentsOf(loops));
}

export function extentsOf(loops: readonly Counter[]): number[] {
  return loops.map((loop) => loop.extent);
}

/** How often the body of nested loops runs. */
export const passCount = (loops: readonly Counter[]): number => product(extentsOf(loops));

/** The index expressions that an atom is made from. */
export function partsOf(atom: Atom): readonly Index[] {
  if ("dividend" in atom) return [atom.dividend];
  return "a" in atom ? [atom.a, atom.b] : [];
}

/** How many atoms it has when written out in full. Counting stops soon after `most`. */
export function writtenSize(index: Index, most: number): number {
  if (index.isAffine) return index.terms.length;
  const atoms = index.terms.map((term) => term.atom);
  for (let at = 0; at < atoms.length && atoms.length <= most; at++) {
    for (const { terms } of partsOf(atoms[at])) for (const term of terms) atoms.push(term.atom);
  }
  return atoms.length;
}
