// Reasons about open sizes by trial. Each is computed at a hundred sample points in the range that a program is to serve.
// Sizes that agree at all of them count as one, and a claim that holds at all of them counts as true.
//
// That proves nothing, so each such conclusion is written down as a step, and all steps are checked again on the real
// sizes before a program runs with them. The samples decide only how many sizes a program serves, never what it computes.

import { getOrCreate, range, roundUp, times } from "../../core/arrays.ts";
import { asOpen, isOpen, OpenSize, type SizeOperation, type SizeReasoner } from "../../core/size.ts";
import { computeSize, SIZE_OPERATIONS, type SizeFormulas } from "./size-formulas.ts";

const GENERAL_SAMPLES = 96;
/** A shallow network takes multiples of 8 or 16. Without these, all the samples that it takes would also be round. */
const HALF_ROUND_SAMPLES = 16;
const SAMPLES = GENERAL_SAMPLES + HALF_ROUND_SAMPLES;
/** With fewer left, claims would hold by chance. */
const FEWEST_LIVE_SAMPLES = 10;
/** A network may take only images whose sides it can halve this many times over. */
const ROUND_SIZE = 32;

/** A size that the inputs bring. A program serves one range, in which sizes are alike enough to want the same kernels. */
export interface GivenSize {
  readonly least: number;
  readonly most: number;
  /** In the call at hand. */
  readonly value: number;
}

/** Thrown to end a compilation that cannot go on with some sizes open. It is plain data. */
export class NeedsFixedSizes {
  /**
   * @param mask Has a bit for each of the given sizes that are concerned.
   * @param reason Code used them as numbers; or too few samples are like the call at hand; or that broke a rule that
   *   all samples keep.
   */
  constructor(
    readonly mask: number,
    readonly reason: "use" | "rarity" | "chance",
  ) {}
}

interface Known {
  readonly number: number;
  /** An open size, or a constant. */
  readonly size: number;
  readonly samples: Float64Array;
  readonly value: number;
  /** The given sizes that it depends on. */
  readonly mask: number;
  /** What it has given as a first operand, by the second and the operation. */
  readonly results: Map<number, Known>;
}

function scramble(seed: number): number {
  const mixed = Math.imul(seed ^ (seed >>> 15), 0x2c1b3c6d);
  return Math.imul(mixed ^ (mixed >>> 12), 0x297a2d39) >>> 8;
}

/** First some typical points, then corners, and then points that are round, near an end, or anywhere. */
function sampleOf({ least, most }: GivenSize, which: number, sample: number): number {
  const random = scramble(0x9e3779b1 * (1 + sample + GENERAL_SAMPLES * which));
  const span = most - least + 1;
  const round = (size: number, unit = ROUND_SIZE): number => Math.min(roundUp(size, unit), most);
  const typical = Math.floor(Math.sqrt(least * most));
  const nearTypical = typical + (random % Math.ceil(typical / 4));
  if (sample < 4) return sample < 2 ? nearTypical : round(nearTypical);
  if (sample < 20) return (sample >> (which % 4)) & 1 ? most : least;
  if (sample >= GENERAL_SAMPLES) return round(least + (random % span), ROUND_SIZE / (sample % 2 === 0 ? 2 : 4));
  if (sample % 4 === 0) return round(least + (random % span));
  return least + (random % (sample % 4 === 1 ? Math.min(span, ROUND_SIZE) : span));
}

export class SizeSpace implements SizeReasoner {
  /** In the order in which they were given. */
  readonly given: readonly number[];
  private readonly all: Known[] = [];
  private readonly constants = new Map<number, Known>();
  private readonly byHash = new Map<number, Known[]>();
  private readonly bounds = new Map<string, number>();
  private readonly steps: number[] = [];
  /** The samples for which every decision so far would have been the same. */
  private live = range(0, SAMPLES);

  /** @param given At most 30, since each has a bit in a mask. */
  constructor(given: readonly GivenSize[]) {
    this.given = given.map((one, which) => {
      const samples = Float64Array.from(times(SAMPLES, (sample) => sampleOf(one, which, sample)));
      return this.file(this.add(samples, one.value, 1 << which)).size;
    });
  }

  formulas(): SizeFormulas {
    const constants = Float64Array.from(this.all, ({ size }) => (isOpen(size) ? Number.NaN : size));
    return { constants, steps: Int32Array.from(this.steps) };
  }

  apply(operation: SizeOperation, first: number, second: number): number {
    const [a, b] = [this.knownOf(first), this.knownOf(second)];
    const code = SIZE_OPERATIONS.indexOf(operation);
    return getOrCreate(a.results, b.number * SIZE_OPERATIONS.length + code, () => this.derive(code, a, b)).size;
  }

  decide(truth: number): boolean {
    if (!isOpen(truth)) return truth === 1;
    const known = this.knownOf(truth);
    const { samples, value, mask } = known;
    this.note(SIZE_OPERATIONS.indexOf("min"), known, known, this.knownOf(value));
    this.live = this.live.filter((sample) => samples[sample] === value);
    if (this.live.length < FEWEST_LIVE_SAMPLES) throw new NeedsFixedSizes(mask, "rarity");
    // Sizes that differ only at the other samples are now alike. What has been derived stays, to match its earlier uses.
    this.byHash.clear();
    for (const one of this.all) if (isOpen(one.size)) this.file(one);
    return value === 1;
  }

  hasRoomFor(a: number, b: number): boolean {
    const [left, right] = [this.knownOf(a), this.knownOf(b)];
    const lacking = this.live.filter((at) => left.samples[at] > right.samples[at]);
    if (left.value <= right.value || lacking.length >= FEWEST_LIVE_SAMPLES)
      return this.decide(this.apply("atMost", a, b));
    // The samples stay live, so what is concluded from here on holds for the larger sizes too.
    this.note(SIZE_OPERATIONS.indexOf("atMost"), left, right, this.knownOf(0));
    return false;
  }

  isSurelyAtMost(a: number, b: number): boolean {
    const [left, right] = [this.knownOf(a).samples, this.knownOf(b).samples];
    return this.live.every((at) => left[at] <= right[at]) && this.decide(this.apply("atMost", a, b));
  }

  exactQuotient(a: number, b: number): number | undefined {
    const [left, right] = [this.knownOf(a).samples, this.knownOf(b).samples];
    if (!this.live.every((at) => left[at] % right[at] === 0)) return undefined;
    const quotient = this.apply("div", a, b);
    return this.decide(this.apply("equal", this.apply("mul", quotient, b), a)) ? quotient : undefined;
  }

  /** Samples that are no longer live count too, since the last live one may lie well short of the true end. */
  bound({ number }: OpenSize, which: "min" | "max"): number {
    return getOrCreate(this.bounds, which + number, () => {
      const known = this.all[number];
      const { size } = known;
      const bound = this.widened(known, which, Math[which](...known.samples));
      this.decide(which === "min" ? this.apply("atMost", bound, size) : this.apply("atMost", size, bound));
      return bound;
    });
  }

  typical({ number }: OpenSize): number {
    return Math.trunc(this.all[number].samples[this.live[0]]);
  }

  fix({ number }: OpenSize): never {
    throw new NeedsFixedSizes(this.all[number].mask, "use");
  }

  needForAllFixed(): NeedsFixedSizes {
    return new NeedsFixedSizes(2 ** this.given.length - 1, "use");
  }

  /** The samples miss the ends of a remainder. The calls that lie beyond them share a program with a looser bound. */
  private widened(known: Known, which: "min" | "max", sampled: number): number {
    if (Math[which](known.value, sampled) === sampled) return sampled;
    const [lower, upper] = which === "min" ? [this.knownOf(sampled), known] : [known, this.knownOf(sampled)];
    this.note(SIZE_OPERATIONS.indexOf("atMost"), lower, upper, this.knownOf(0));
    return which === "min" ? sampled - Math.ceil(Math.abs(sampled) / 2) : sampled + Math.abs(sampled);
  }

  private knownOf(size: number): Known {
    if (isOpen(size)) return this.all[asOpen(size).number];
    // `Math.trunc` gives a small integer unboxed.
    return getOrCreate(this.constants, size, () => this.add(new Float64Array(SAMPLES).fill(size), Math.trunc(size), 0));
  }

  private add(samples: Float64Array, value: number, mask: number): Known {
    const number = this.all.length;
    const size = mask === 0 ? value : (new OpenSize(this, number) as unknown as number);
    const known = { number, size, samples, value, mask, results: new Map() };
    this.all.push(known);
    return known;
  }

  private hashOf(samples: Float64Array): number {
    let hash = 0;
    for (let at = 0; at < this.live.length; at++) hash = (Math.imul(hash, 31) + samples[this.live[at]]) | 0;
    return hash >> 2;
  }

  private file(known: Known): Known {
    getOrCreate(this.byHash, this.hashOf(known.samples), () => []).push(known);
    return known;
  }

  private findAlike(samples: Float64Array): Known | undefined {
    const { live } = this;
    if (live.every((at) => samples[at] === samples[live[0]])) return this.knownOf(samples[live[0]]);
    return this.byHash.get(this.hashOf(samples))?.find((one) => live.every((at) => one.samples[at] === samples[at]));
  }

  private derive(operation: number, a: Known, b: Known): Known {
    const samples = new Float64Array(SAMPLES);
    for (let at = 0; at < SAMPLES; at++) samples[at] = computeSize(operation, a.samples[at], b.samples[at]);
    const value = computeSize(operation, a.value, b.value);
    const result = this.findAlike(samples) ?? this.file(this.add(samples, value, a.mask | b.mask));
    if (result.value === value) {
      this.note(operation, a, b, result);
      return result;
    }
    // Sizes that are equal here and at no sample are so by design, as in a reshape, and will be in later calls.
    const isDesign = SIZE_OPERATIONS[operation] === "equal" && result.mask === 0;
    if (isDesign) this.note(operation, a, b, this.knownOf(value));
    throw new NeedsFixedSizes(a.mask | b.mask | result.mask, isDesign ? "rarity" : "chance");
  }

  private note(operation: number, a: Known, b: Known, result: Known): void {
    this.steps.push(operation, a.number, b.number, result.number);
  }
}
