// Makes a kernel again from the text and the arguments of a launch. Back ends see no other kernels, so code that is shared
// by text cannot depend on anything that the text leaves out.

import { internal } from "../../core/errors.ts";
import { MAX_ELEMENTS } from "../../core/shape.ts";
import { exactConstant, indexFromData } from "../ir/build.ts";
import { type AluOp, type Expr, isBigType, type Read, type ReduceOp, type ScalarType } from "../ir/expr.ts";
import {
  type Counter,
  Index,
  type IndexPair,
  IndexSum,
  newCounter,
  newDivision,
  newIndexPair,
  type SizeArgument,
} from "../ir/indexing.ts";
import { newResult, type Primitive } from "../ir/primitive.ts";
import { checkBounds } from "./bounds.ts";
import { type KernelBuffer, nanOfBits } from "./describe.ts";
import type { Kernel, Product, Write } from "./kernel.ts";
import type { BufferArgument, Launch } from "./schedule.ts";

export interface ParsedKernel {
  readonly kernel: Kernel;
  /** A stand-in for each buffer of the launch. */
  readonly buffers: readonly KernelBuffer[];
  readonly openLoop: Counter | undefined;
  /** How many buffers and sizes a launch passes. */
  readonly argumentCount: number;
}

/** Commas, colons and opening brackets are only for people. */
const TOKEN = /[\w.-]+(?:\+\d+)?|[+*)\]\n]/g;
const LOOP = /i(\d+) < (\w+)(?: from (\d+) to (\d+) near (\d+))?/g;
const OPEN_SIZE = /^s\d+$/;
/** What follows an open extent. */
const RANGE_TOKENS = 6;
const COUNTER = /^i\d/;
const INTEGER = /^-?\d+$/;
const NAN = /^NaN\.[\da-f]{16}$/;

/** Buffers that begin at one address are the same bytes. */
function standInsFor(buffers: readonly BufferArgument[]): Primitive[] {
  const primitives: Primitive[] = [];
  for (const { slot, byteOffset, type, size } of buffers) {
    const source = primitives[buffers.findIndex((other) => other.slot === slot && other.byteOffset === byteOffset)];
    const result = newResult(type, size);
    primitives.push(source ? { kind: "reinterpret", ...result, source } : { kind: "input", ...result });
  }
  return primitives;
}

const paired = (kind: IndexPair["kind"], a: Index, b: Index | SizeArgument): Index =>
  Index.of(newIndexPair(kind, a, Index.of(b)));

class KernelParser {
  private readonly tokens: readonly string[];
  private position = 0;
  private readonly primitives: readonly Primitive[];
  private readonly counters: Counter[] = [];
  private readonly ordered: Counter[] = [];
  private readonly exprs: Expr[] = [];
  private product: Product | undefined = undefined;

  constructor(
    private readonly launch: Launch,
    private readonly keepsSizesOpen: boolean,
  ) {
    this.tokens = launch.kernel.match(TOKEN) ?? [];
    this.primitives = standInsFor(launch.buffers);
    // A reduction's loops are named after the expressions that use them.
    for (const [, number, extent, ...range] of launch.kernel.matchAll(LOOP)) {
      this.counters[Number(number)] ??= this.counter(extent, range.map(Number));
    }
  }

  private counter(extent: string, [lowest, highest, typical]: readonly number[]): Counter {
    const size = extent === "n" ? this.launch.length : this.sizeNamed(extent);
    if (typeof size === "number") return newCounter(size);
    return { ...newCounter(typical), highest: highest - 1, openExtent: { ...size, lowest, highest } };
  }

  private sizeNamed(name: string): number | SizeArgument {
    if (INTEGER.test(name)) return Number(name);
    const { sizes, buffers } = this.launch;
    const at = Number(name.slice(1));
    if (!OPEN_SIZE.test(name) || at >= sizes.length) this.fail();
    if (!this.keepsSizesOpen) return sizes[at];
    return { kind: "argument", key: name, position: buffers.length + at, lowest: -MAX_ELEMENTS, highest: MAX_ELEMENTS };
  }

  private size(): number | SizeArgument {
    return this.sizeNamed(this.next());
  }

  parse(): ParsedKernel {
    const { launch, primitives } = this;
    this.expect("for");
    const loops = this.loops();
    const writes: Write[] = [];
    while (this.accept("\n")) {
      if (this.accept("write")) writes.push(this.write());
      else this.exprs.push(this.definition());
    }
    if (this.position < this.tokens.length) this.fail();
    const kernel = { loops, ordered: this.ordered, writes, product: this.product, origins: launch.origins };
    if (!this.keepsSizesOpen || launch.sizes.length === 0) checkBounds(kernel);
    const buffers = launch.buffers.map(({ start }, at) => ({ primitive: primitives[at], start }));
    const argumentCount = buffers.length + launch.sizes.length;
    return { kernel, buffers, openLoop: launch.length > 0 ? loops[0] : undefined, argumentCount };
  }

  private loops(): Counter[] {
    const loops: Counter[] = [];
    while (this.sees(COUNTER)) {
      const loop = this.named(this.counters);
      loops.push(loop);
      if (OPEN_SIZE.test(this.next())) this.position += RANGE_TOKENS;
      if (this.accept("ordered")) this.ordered.push(loop);
    }
    return loops;
  }

  private write(): Write {
    const { source, position } = this.element();
    return { target: source, position, value: this.named(this.exprs) };
  }

  /** Expressions are made as they stand, since their constructors have already simplified them. */
  private definition(): Expr {
    this.expect(`v${this.exprs.length}`);
    const [type, op] = [this.next() as ScalarType, this.next()];
    if (op === "constant") return exactConstant(this.constant(type), type);
    if (op === "index") return { kind: "index", type, index: this.index(), isSealed: false };
    if (op === "read") return { kind: "read", type, ...this.element() };
    if (this.accept("of")) return this.reduction(op as ReduceOp, type);
    const operands: Expr[] = [];
    while (!this.accept(")")) operands.push(this.named(this.exprs));
    return { kind: "alu", type, op: op as AluOp, operands };
  }

  private reduction(op: ReduceOp, type: ScalarType): Expr {
    const body = this.named(this.exprs);
    this.expect("over");
    const sum = { kind: "reduce", type, op, loops: this.loops(), body } as const;
    if (this.accept("tiled")) {
      const [left, right] = body.kind === "alu" ? body.operands : [];
      if (left?.kind !== "read" || right?.kind !== "read") this.fail();
      this.product = { sum, left, right, tileRows: this.integer() };
      this.expect("rows");
    }
    return sum;
  }

  private constant(type: ScalarType): unknown {
    if (this.sees(NAN)) return nanOfBits(this.next().slice("NaN.".length));
    if (isBigType(type)) return this.sees(INTEGER) ? BigInt(this.next()) : this.fail();
    if (type !== "object") return Number(this.next());
    const bytes: number[] = [];
    while (!this.accept("]")) bytes.push(this.integer());
    return Uint8Array.from(bytes);
  }

  private element(): Pick<Read, "source" | "position"> {
    const source = this.named(this.primitives);
    const position = this.index().add(this.launch.buffers[this.primitives.indexOf(source)].start);
    this.expect("]");
    return { source, position };
  }

  private index(): Index {
    const sum = new IndexSum();
    do {
      const [atom, factor] = [this.atom(), this.accept("*") ? this.size() : 1];
      if (typeof factor === "number") sum.add(atom, factor);
      else sum.add(paired("mul", atom, factor), 1);
    } while (this.accept("+"));
    return sum.finish();
  }

  private atom(): Index {
    if (this.sees(COUNTER)) return Index.of(this.named(this.counters));
    if (this.sees(INTEGER) || this.sees(OPEN_SIZE)) return Index.of(this.size());
    const atom = this.compoundAtom(this.next());
    this.expect(")");
    return atom;
  }

  private compoundAtom(kind: string): Index {
    if (kind === "min" || kind === "max") return paired(kind, this.index(), this.index());
    if (kind === "data") {
      return indexFromData(this.named(this.exprs), Index.of(this.size()).lowest, Index.of(this.size()).highest);
    }
    if (kind !== "div" && kind !== "mod") this.fail();
    const [dividend, divisor] = [this.index(), this.size()];
    if (typeof divisor === "number") return Index.of(newDivision(kind, dividend, divisor));
    const quotient = paired("quotient", dividend, divisor);
    return kind === "div" ? quotient : dividend.sub(paired("mul", quotient, divisor));
  }

  /** A name is a letter and a position in a list. */
  private named<T>(list: readonly T[]): T {
    return list[Number.parseInt(this.next().slice(1), 10)] ?? this.fail();
  }

  private integer(): number {
    return this.sees(INTEGER) ? Number(this.next()) : this.fail();
  }

  private sees(pattern: RegExp): boolean {
    return pattern.test(this.tokens[this.position]);
  }

  private accept(token: string): boolean {
    const isNext = this.tokens[this.position] === token;
    if (isNext) this.position++;
    return isNext;
  }

  private expect(token: string): void {
    if (!this.accept(token)) this.fail();
  }

  private next(): string {
    return this.tokens[this.position++] ?? this.fail();
  }

  private fail(): never {
    throw internal(`the kernel of ${this.launch.origins} cannot be read at token ${this.position}.`);
  }
}

/** With the sizes of this launch. */
export const parseKernel = (launch: Launch): ParsedKernel => new KernelParser(launch, false).parse();

/** For code that serves every launch with this text. Its open sizes are the arguments that follow the buffers. */
export const parseSharedKernel = (launch: Launch): ParsedKernel => new KernelParser(launch, true).parse();
