// The discrete Fourier transform of any length in n log n, as passes of generated code whose lanes run across several lines.
//
// A length with only small prime factors takes one Stockham pass for each, which leaves the result in order. Any
// other becomes a convolution of a power-of-two length (Bluestein). A real line of even length is taken as a complex one of half that.

import { mapSeveral, type Update } from "../../compiler/ir/assemble.ts";
import type { Expr } from "../../compiler/ir/expr.ts";
import { Index } from "../../compiler/ir/indexing.ts";
import { slice, transpose } from "../../compiler/ir/map.ts";
import {
  add,
  complex,
  conjugate,
  div,
  equal,
  imagPart,
  less,
  or,
  realPart,
  select,
  sub,
} from "../../compiler/ir/math.ts";
import type { Value } from "../../compiler/ir/value.ts";
import { times } from "../../core/arrays.ts";
import { type DType, realPartOf } from "../../core/dtype.ts";
import { isSurelyAtMost } from "../../core/size.ts";
import { butterfly, type Direction, plusTurned, rootsOfUnity, rotated, timesReal } from "./butterflies.ts";

/** With so many lines side by side, they fill the vectors of any target. */
export const FULL_WIDTH = 16;
/** A butterfly's code grows as the square of a prime radix. */
const RADICES = [8, 4, 2, 3, 5, 7, 11, 13];

/** Groups of lines. Those of a group lie side by side. */
export interface Lines {
  /** A complex one. */
  readonly dtype: DType;
  readonly groups: number;
  readonly length: number;
  readonly width: number;
  at(group: Index, position: Index, line: Index): Expr;
}

export interface StoredLines extends Lines {
  /** Real numbers of shape [groups, length, 2, width]. */
  readonly parts: Value;
}

type ElementsOfPass = (group: Index, steps: Index[], line: Index) => (readonly [position: Index, value: Expr])[];

/** Where the lines are few, the real parts lie apart from the others, so that a vector can take in several positions. */
function storeLines(
  { dtype, groups, length, width }: Lines,
  extents: readonly number[],
  elements: ElementsOfPass,
): StoredLines {
  const order = isSurelyAtMost(FULL_WIDTH, width) ? [0, 1, 2, 3] : [0, 2, 1, 3];
  const inOrder = <T>(items: readonly T[]): T[] => order.map((axis) => items[axis]);
  const stored = mapSeveral(
    inOrder([groups, length, 2, width]),
    realPartOf(dtype),
    [groups, ...extents, width],
    (index) => {
      const [group, line] = [index[0], index[index.length - 1]];
      return elements(group, index.slice(1, -1), line).flatMap(([position, value]) =>
        [realPart, imagPart].map(
          (partOf, part): Update => ({ at: inOrder([group, position, part, line]), value: partOf(value) }),
        ),
      );
    },
  );
  const at: Lines["at"] = (group, position, line) => {
    const [re, im] = [0, 1].map((part) => stored.at(inOrder([group, position, part, line])));
    return complex(re, im);
  };
  return { dtype, groups, length, width, at, parts: transpose(stored, order) };
}

const storeEach = (lines: Lines): StoredLines =>
  storeLines(lines, [lines.length], (group, [position], line) => [[position, lines.at(group, position, line)]]);

/** Undefined if a prime factor is too large. */
function radicesOf(length: number): number[] | undefined {
  const radices: number[] = [];
  let rest = length;
  for (const radix of RADICES) {
    // Two passes of 4 are quicker than one of 8 and one of 2.
    for (; rest % radix === 0 && !(radix === 8 && rest % 32 === 16); rest /= radix) radices.push(radix);
  }
  return rest === 1 ? radices : undefined;
}

function dividedBy(z: Expr, divisor: number): Expr {
  if (divisor === 1) return z;
  const isExact = Number.isInteger(Math.log2(divisor));
  return isExact ? timesReal(z, 1 / divisor) : complex(div(realPart(z), divisor), div(imagPart(z), divisor));
}

function stockham(given: Lines, radices: readonly number[], direction: Direction, divisor: number): StoredLines {
  const { dtype, length } = given;
  const roots = rootsOfUnity(dtype, length, length, (k) => direction * k);
  let stride = 1;
  const pass = (lines: Lines, radix: number): StoredLines => {
    const [before, runs] = [stride, length / stride / radix];
    stride *= radix;
    return storeLines(lines, [runs, before], (group, [run, step], line) => {
      const inputs = times(radix, (at) =>
        lines.at(
          group,
          run
            .add(at * runs)
            .mul(before)
            .add(step),
          line,
        ),
      );
      return butterfly(inputs, direction).map((result, k) => {
        const turned = k === 0 || runs === 1 ? result : rotated(result, roots.at([run.mul(k * before)]));
        return [run.mul(radix).add(k).mul(before).add(step), runs === 1 ? dividedBy(turned, divisor) : turned];
      });
    });
  };
  const [first = 1, ...others] = radices;
  return others.reduce(pass, pass(given, first));
}

/** Since 2 j k = j² + k² - (k - j)², the transform is a convolution with a chirp, between two multiplications by it. */
function bluestein(lines: Lines, direction: Direction, divisor: number): StoredLines {
  const { dtype, length } = lines;
  const padded = 2 ** Math.ceil(Math.log2(2 * length - 1));
  const chirp = rootsOfUnity(
    dtype,
    length,
    2 * length,
    (k) => direction * Number(BigInt(k) ** 2n % BigInt(2 * length)),
  );
  const tapAt: Lines["at"] = (_, position) => {
    const distance = position.min(Index.of(padded).sub(position));
    return select(less(distance, length), conjugate(chirp.at([distance])), 0);
  };
  const filter = transformLines({ dtype, groups: 1, length: padded, width: 1, at: tapAt }, -1);
  const chirpedAt: Lines["at"] = (group, position, line) =>
    select(less(position, length), rotated(lines.at(group, position, line), chirp.at([position])), 0);
  const spectrum = transformLines({ ...lines, length: padded, at: chirpedAt }, -1);
  const filteredAt: Lines["at"] = (group, position, line) =>
    rotated(spectrum.at(group, position, line), filter.at(Index.of(0), position, Index.of(0)));
  const convolved = transformLines({ ...spectrum, at: filteredAt }, 1, padded * divisor);
  return storeEach({
    ...lines,
    at: (group, position, line) => rotated(convolved.at(group, position, line), chirp.at([position])),
  });
}

export function transformLines(lines: Lines, direction: Direction, divisor = 1): StoredLines {
  const radices = radicesOf(lines.length);
  return radices ? stockham(lines, radices, direction, divisor) : bluestein(lines, direction, divisor);
}

export const binsOf = (length: number): number => Math.floor(length / 2) + 1;

/** The bins at the two ends of a real line's spectrum are real, and neither rounding nor a caller may give them a phase. */
function withRealEnds(z: Expr, bin: Index, length: number): Expr {
  return complex(realPart(z), select(or(equal(bin, 0), equal(bin.mul(2), length)), 0, imagPart(z)));
}

/** Between the spectrum of a real line and that of its even elements plus i times its odd ones. It gives twice the second. */
function unfolded(own: Expr, mirrored: Expr, root: Expr, direction: Direction): Expr {
  return plusTurned(add(own, conjugate(mirrored)), direction, rotated(sub(own, conjugate(mirrored)), root));
}

/** The first half of the spectra of real lines. */
export function transformReal(lines: Lines): StoredLines {
  const { dtype, length } = lines;
  const [half, bins] = [length / 2, binsOf(length)];
  if (length % 2 === 1) {
    const whole = transformLines({ ...lines, at: (...place) => complex(lines.at(...place), 0) }, -1);
    return storeEach({
      ...whole,
      length: bins,
      at: (group, bin, line) => withRealEnds(whole.at(group, bin, line), bin, length),
    });
  }
  const pairAt: Lines["at"] = (group, pair, line) =>
    complex(lines.at(group, pair.mul(2), line), lines.at(group, pair.mul(2).add(1), line));
  const folded = transformLines({ ...lines, length: half, at: pairAt }, -1, 2);
  const roots = rootsOfUnity(dtype, bins, length, (k) => -k);
  const binAt: Lines["at"] = (group, bin, line) => {
    const [own, mirrored] = [bin, Index.of(half).sub(bin)].map((at) => folded.at(group, at.mod(half), line));
    return withRealEnds(unfolded(own, mirrored, roots.at([bin]), -1), bin, length);
  };
  return storeEach({ ...lines, length: bins, at: binAt });
}

/** The real lines of a length with these first halves of spectra, as an array of shape [groups, length, width]. */
export function restoreReal(spectra: Lines, length: number): Value {
  const { dtype, groups, width } = spectra;
  const binAt: Lines["at"] = (group, bin, line) => withRealEnds(spectra.at(group, bin, line), bin, length);
  if (length % 2 === 1) {
    const wholeAt: Lines["at"] = (group, bin, line) => {
      const element = binAt(group, bin.min(Index.of(length).sub(bin)), line);
      return select(less(bin.mul(2), length), element, conjugate(element));
    };
    const { parts } = transformLines({ ...spectra, length, at: wholeAt }, 1, length);
    return slice(parts, [0, 0, 0, 0], parts.shape.with(2, 1)).reshape([groups, length, width]);
  }
  const half = length / 2;
  const roots = rootsOfUnity(dtype, half, length, (k) => k);
  const foldedAt: Lines["at"] = (group, bin, line) =>
    unfolded(binAt(group, bin, line), binAt(group, Index.of(half).sub(bin), line), roots.at([bin]), 1);
  const folded = storeEach({ ...spectra, length: half, at: foldedAt });
  return transformLines(folded, 1, length).parts.reshape([groups, length, width]);
}
