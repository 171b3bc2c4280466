// Index expressions: integer functions of loop counters, kept as a sum of scaled atoms with a known range.
//
// The ranges do the simplifying. They undo the division and remainder that a reshape brings in, and they drop the
// clamps that keep every read in bounds wherever the read is in bounds anyway.

import { product } from "../../core/arrays.ts";
import { type Shape, stridesOf } from "../../core/shape.ts";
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
}

/** The dividend is never negative. */
interface Division extends Bounded {
  readonly kind: "div" | "mod";
  readonly dividend: Index;
  readonly divisor: number;
}

interface Extremum extends Bounded {
  readonly kind: "min" | "max";
  readonly a: Index;
  readonly b: Index;
}

/** An int32 that comes from tensor data, and that is known to lie in the range. */
interface Datum extends Bounded {
  readonly kind: "data";
  readonly expr: Expr;
}

export type Atom = Counter | Division | Extremum | Datum;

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
const unboxed = (integer: number): number => Math.trunc(integer + 0);

export function newCounter(size: number): Counter {
  const extent = unboxed(size);
  return { kind: "counter", key: newAtomKey("i"), extent, lowest: 0, highest: extent - 1 };
}

function greatestCommonDivisor(a: number, b: number): number {
  return b === 0 ? Math.abs(a) : greatestCommonDivisor(b, a % b);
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
      const factor = merged[at - 1].factor + term.factor;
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
      lowest += factor * (factor > 0 ? atom.lowest : atom.highest);
      highest += factor * (factor > 0 ? atom.highest : atom.lowest);
      isAffine &&= atom.kind === "counter";
    }
    this.lowest = unboxed(lowest);
    this.highest = unboxed(highest);
    this.isAffine = isAffine;
  }

  static of(value: IndexLike | Atom): Index {
    if (value instanceof Index) return value;
    if (typeof value === "number") return value === 0 ? Index.zero : new Index(NO_TERMS, value);
    return value.lowest >= value.highest ? Index.of(value.lowest) : new Index([{ atom: value, factor: 1 }], 0);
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
        if (partner.factor !== factor * atom.divisor) return undefined;
        if (Index.of(partner.atom).key === quotient.key) return atom.dividend;
        const isNextDigit = partner.atom.kind === "mod" && partner.atom.dividend.key === quotient.key;
        return isNextDigit ? atom.dividend.mod(atom.divisor * partner.atom.divisor) : undefined;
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
    this.cachedKey = shorten(text + this.offset);
    return this.cachedKey;
  }

  get isConstant(): boolean {
    return this.terms.length === 0;
  }

  /** The factor of the counter's own term. It says nothing of atoms that contain the counter. */
  strideOf(counter: Counter): number {
    for (let at = 0; at < this.terms.length; at++) if (this.terms[at].atom === counter) return this.terms[at].factor;
    return 0;
  }

  add(other: IndexLike): Index {
    if (typeof other === "number") return other === 0 ? this : new Index(this.terms, this.offset + other);
    if (other.isConstant) return this.add(other.offset);
    if (this.isConstant) return other.add(this.offset);
    return Index.sum(this.terms.concat(other.terms), this.offset + other.offset);
  }

  sub(other: IndexLike): Index {
    return this.add(Index.of(other).mul(-1));
  }

  mul(scale: number): Index {
    if (scale === 1) return this;
    if (scale === 0) return Index.of(0);
    const terms = this.terms.map(({ atom, factor }) => ({ atom, factor: unboxed(factor * scale) }));
    return new Index(terms, this.offset * scale);
  }

  /** Division that rounds down, by a positive constant. */
  div(divisor: number): Index {
    if (divisor <= 1) return this;
    if (this.isWithin(0, divisor - 1)) return Index.of(0);
    const { quotient, rest } = this.extractMultiples(divisor);
    if (rest.highest < divisor) return quotient;
    const common = rest.commonStep(divisor);
    if (common) return quotient.add(rest.div(common).div(divisor / common));
    const inner = rest.soleAtom();
    if (inner?.kind === "div") return quotient.add(inner.dividend.div(inner.divisor * divisor));
    if (inner?.kind === "mod" && inner.divisor % divisor === 0) {
      return quotient.add(inner.dividend.div(divisor).mod(inner.divisor / divisor));
    }
    const lowest = Math.floor(rest.lowest / divisor);
    const highest = Math.floor(rest.highest / divisor);
    return quotient.add(
      Index.of({ kind: "div", dividend: rest, divisor, key: `(${rest.key})/${divisor}`, lowest, highest }),
    );
  }

  /** The remainder of `div`, which is never negative. */
  mod(divisor: number): Index {
    if (divisor <= 1) return Index.of(0);
    if (this.isWithin(0, divisor - 1)) return this;
    const { rest } = this.extractMultiples(divisor);
    if (rest.highest < divisor) return rest;
    const common = rest.commonStep(divisor);
    if (common) {
      const steps = rest.div(common).mod(divisor / common);
      return steps.mul(common).add(rest.mod(common));
    }
    const inner = rest.soleAtom();
    if (inner?.kind === "mod" && inner.divisor % divisor === 0) return inner.dividend.mod(divisor);
    const key = `(${rest.key})%${divisor}`;
    return Index.of({ kind: "mod", dividend: rest, divisor, key, lowest: 0, highest: divisor - 1 });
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

  private isWithin(lowest: number, highest: number): boolean {
    return this.lowest >= lowest && this.highest <= highest;
  }

  private extremum(kind: "min" | "max", b: Index): Index {
    const difference = this.sub(b);
    if (difference.highest <= 0) return kind === "min" ? this : b;
    if (difference.lowest >= 0) return kind === "min" ? b : this;
    const [lowest, highest] = [Math[kind](this.lowest, b.lowest), Math[kind](this.highest, b.highest)];
    return Index.of({ kind, a: this, b, key: `${kind}(${this.key},${b.key})`, lowest, highest });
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
      if (term.factor % divisor === 0) multiples.push({ atom: term.atom, factor: unboxed(term.factor / divisor) });
      else others.push(term);
    }
    const rest = multiples.length === 0 ? this : new Index(others, this.offset);
    const carry = Math.floor(rest.lowest / divisor);
    return { quotient: new Index(multiples, carry), rest: rest.add(-carry * divisor) };
  }

  /** A proper factor of `divisor` such that the terms that are not multiples of it never carry into those that are. */
  private commonStep(divisor: number): number | undefined {
    return this.terms
      .map(({ factor }) => greatestCommonDivisor(factor, divisor))
      .sort((a, b) => b - a)
      .find((step) => step > 1 && this.extractMultiples(step).rest.highest < step);
  }
}

/** Builds a sum of scaled indices, and simplifies it once, at the end. */
export class IndexSum {
  private readonly terms: Term[] = [];

  constructor(private offset = 0) {}

  add({ terms, offset }: Index, scale: number): void {
    for (let at = 0; at < terms.length; at++) {
      this.terms.push(scale === 1 ? terms[at] : { atom: terms[at].atom, factor: unboxed(terms[at].factor * scale) });
    }
    this.offset += offset * scale;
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
    while (axis < shape.length && strides[axis] > factor) axis++;
    if (axis === shape.length || factor % strides[axis] !== 0) return undefined;
    coordinates[axis] = coordinates[axis].add(Index.of(atom).mul(factor / strides[axis]));
    if (coordinates[axis].highest >= shape[axis]) return undefined;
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
