// Which sizes of a call's inputs are left open. An open size and a fixed one may add up a sum in different orders, so the
// choice rests on the call alone, and never on the calls before it.

import { getOrCreate, product } from "../../core/arrays.ts";
import { INDICES } from "../../core/dtype.ts";
import { type TypedArray, toNumbers } from "../../core/elements.ts";
import { isKnown, type Shape } from "../../core/shape.ts";
import { plus, scaled } from "../../core/size.ts";
import { contentsKey } from "../ir/primitive.ts";
import type { GivenSize, NeedsFixedSizes } from "../ir/size-space.ts";
import type { Segment } from "./plan.ts";
import type { InputType } from "./program.ts";

/** Up to this, a batch has a program of its own: registers are too few for one tile to suit them all. */
const LARGEST_TINY_SIZE = 4;
/** Where nothing says which sizes change, those up to this are likely to be axes, or the sides of a filter. */
const LARGEST_UNDECLARED_SIZE = 8;
/**
 * Each range has a program, whose tiles suit its least size. Finer ranges ran at most a tenth faster, and took twice as
 * long to meet. 0 and 1 mean something of their own to most ops, and are in none.
 */
const RANGE_ENDS = [1, LARGEST_TINY_SIZE, 32, 2 ** 10, 2 ** 14, 2 ** 18, 2 ** 22, 2 ** 26, 2 ** 30];
const MOST_OPEN_SIZES = 12;
/** A longer host input holds no shape. */
export const MOST_OPEN_ELEMENTS = 32;

/** A size that is `scale` times the product of others, plus `offset`. */
interface Relation {
  readonly factors: readonly number[];
  readonly scale: number;
  readonly offset: number;
}

/** Where an input may hold open sizes. */
interface Places {
  readonly axes: readonly boolean[];
  /** Those of a host input that could be sizes. */
  readonly elements: readonly number[] | undefined;
}

const isPowerOfTwo = (size: number): boolean => (size & (size - 1)) === 0;

const NOWHERE: Places = { axes: [], elements: undefined };

const steadyMarks = new WeakMap<Segment, readonly boolean[]>();

/** Which inputs are handles or weights. Their sizes are never open, and are no part of a choice's key. */
export function steadyInputsOf(segment: Segment): readonly boolean[] {
  return getOrCreate(steadyMarks, segment, ({ inputs, stablePositions = [], hostPositions }) => {
    const marks = inputs.map(({ type }) => type.dtype === "resource");
    for (const at of stablePositions) marks[at] = !hostPositions.includes(at);
    return marks;
  });
}

function placesIn({ inputs, stablePositions }: Segment, { dtype, shape, elements }: InputType, at: number): Places {
  if (stablePositions?.includes(at)) return NOWHERE;
  if (!elements)
    return { axes: shape.map((_, axis) => !isKnown(inputs[at].type.shape?.[axis] ?? Number.NaN)), elements };
  const holdsSizes = INDICES.includes(dtype) && elements.length <= MOST_OPEN_ELEMENTS;
  const numbers = holdsSizes ? toNumbers(elements as TypedArray) : undefined;
  return { axes: [], elements: numbers?.every(Number.isSafeInteger) ? numbers : undefined };
}

/** Sizes that people choose, rather than meet: a batch that is tiny or a power of two, and channels. */
function looksChosen({ nodes, inputs, isImmediate }: Segment, at: number, shape: Shape, axis: number): boolean {
  const [size, isLast] = [shape[axis], axis === shape.length - 1];
  if (!isImmediate && axis === 0) return size <= LARGEST_TINY_SIZE || isPowerOfTwo(size);
  if (!isImmediate) return size <= LARGEST_TINY_SIZE && axis > 1 && isLast;
  const { costly, attrs } = nodes[0].op;
  const endsInChannels = "data_format" in attrs || (at === inputs.length - 1 && shape.length === 2);
  return (
    size <= LARGEST_UNDECLARED_SIZE || isPowerOfTwo(size) || (costly && endsInChannels && isLast && size % 8 === 0)
  );
}

/** The position of its range's end, or less than 1 if it is in no range. */
const rangeNumberOf = (size: number): number => RANGE_ENDS.findIndex((end) => end >= size);

function rangeAround(value: number): GivenSize {
  const at = rangeNumberOf(value);
  return { least: RANGE_ENDS[at - 1] + 1, most: RANGE_ENDS[at], value };
}

/** Equal for sizes that can share a program, wherever in a graph's inputs they stand. */
export const kindOfSize = (size: number): number =>
  size <= LARGEST_TINY_SIZE || isPowerOfTwo(size) ? size : -rangeNumberOf(size);

/** Equal sizes count as one, so each is named by its value. */
export class SizeChoice {
  /** By position, for the inputs that are not steady. */
  private readonly places = new Map<number, Places>();
  private open: readonly number[];
  private readonly relations = new Map<number, Relation>();

  constructor(
    segment: Segment,
    private readonly types: readonly InputType[],
  ) {
    steadyInputsOf(segment).forEach((isSteady, at) => {
      if (!isSteady) this.places.set(at, placesIn(segment, types[at], at));
    });
    const [found, chosen] = [new Set<number>(), new Set<number>()];
    this.places.forEach(({ axes, elements = [] }, at) => {
      const { shape } = types[at];
      shape.forEach((size, axis) => {
        if (axes[axis]) (looksChosen(segment, at, shape, axis) ? chosen : found).add(size);
      });
      for (const size of elements) if (size > LARGEST_UNDECLARED_SIZE && !isPowerOfTwo(size)) found.add(size);
    });
    const isOpen = (size: number): boolean => rangeNumberOf(size) > 0 && !chosen.has(size);
    this.open = [...found].filter(isOpen).slice(0, MOST_OPEN_SIZES);
  }

  /** The open sizes that follow from no others. */
  get values(): readonly number[] {
    return this.open;
  }

  get ranges(): GivenSize[] {
    return this.open.map(rangeAround);
  }

  /** Calls with equal keys and steady inputs are compiled alike, as far as their sizes lead to the same decisions. */
  get key(): string {
    const show = (size: number): string => {
      const relation = this.relations.get(size);
      if (relation) return `(${relation.scale}*${relation.factors.map(show).join("*")}+${relation.offset})`;
      const at = this.open.indexOf(size);
      return at < 0 ? String(size) : `s${at}<${rangeAround(size).most}`;
    };
    const inputs = [...this.places].map(([at, { axes, elements: sizes }]) => {
      const { dtype, shape, elements } = this.types[at];
      const held = sizes ? sizes.map(show) : elements && contentsKey(elements);
      return `${dtype} ${shape.map((size, axis) => (axes[axis] ? show(size) : size))} ${held}`;
    });
    return inputs.join(";");
  }

  /** The types of the inputs, with the given sizes in place of `values`. */
  typesWith(given: readonly number[]): InputType[] {
    const replace = (size: number): number => {
      const relation = this.relations.get(size);
      if (relation) return plus(scaled(relation.scale, product(relation.factors.map(replace))), relation.offset);
      return given[this.open.indexOf(size)] ?? size;
    };
    return this.types.map((type, at) => {
      const { axes, elements } = this.places.get(at) ?? NOWHERE;
      const shape = type.shape.map((size, axis) => (axes[axis] ? replace(size) : size));
      return { ...type, shape, sizes: elements?.map(replace) };
    });
  }

  /** Leaves fewer sizes open. Several that seldom fit together are first tried as a formula, as a mask fits a cache. */
  narrow({ mask, reason }: NeedsFixedSizes): void {
    let closed = this.open.filter((_, at) => mask & (1 << at)).sort((a, b) => b - a);
    const [largest, ...others] = closed;
    const base = product(others);
    const isNearMultiple = Math.abs(largest - Math.round(largest / base) * base) <= 1;
    if (reason === "rarity" && others.length > 0 && (isNearMultiple || others.length === 1)) {
      const scale = isNearMultiple ? Math.round(largest / base) : 1;
      this.relations.set(largest, { factors: others, scale, offset: largest - scale * base });
      closed = [largest];
    }
    this.open = this.open.filter((size) => !closed.includes(size));
  }
}
