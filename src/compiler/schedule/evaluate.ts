// Evaluates a kernel element by element in plain TypeScript, for every dtype. It folds constants, is the oracle for
// generated code, and runs what generated code cannot.

import { getOrCreate } from "../../core/arrays.ts";
import { internal } from "../../core/errors.ts";
import { plus } from "../../core/size.ts";
import { identityOf, type ScalarFunction, scalarFunction } from "../ir/alu.ts";
import { type AluOp, type Expr, isFloatType, type Reduction, type ScalarType, type ScalarValue } from "../ir/expr.ts";
import type { Atom, Counter, Index } from "../ir/indexing.ts";
import { isPortable } from "../ir/portable.ts";
import type { Primitive } from "../ir/primitive.ts";
import { takingOpenSizes } from "../ir/size-alu.ts";
import { loopsAround, readersOf } from "../ir/walk.ts";
import { type Kernel, rootsOf, targetsOf } from "./kernel.ts";

type Compute<T = ScalarValue> = () => T;

/** A running loop. `pass` changes whenever it or a loop around it moves on. */
interface Clock {
  value: number;
  pass: number;
}

interface Scope {
  readonly loops: readonly Counter[];
  readonly clocks: readonly Clock[];
  readonly computes: Map<Expr, Compute>;
  readonly outer: Scope | undefined;
}

type Elements = { [position: number]: ScalarValue };

type ElementsOf = (primitive: Primitive) => Elements;

function runLoops(scope: Scope, from: number, body: () => void): void {
  const { loops, clocks } = scope;
  if (from === loops.length) {
    body();
    return;
  }
  const clock = clocks[from];
  for (clock.value = 0; clock.value < loops[from].extent; clock.value++) {
    clock.pass++;
    runLoops(scope, from + 1, body);
  }
}

function enter(outer: Scope, loops: readonly Counter[]): Scope {
  const clocks = loops.map(() => ({ value: 0, pass: 0 }));
  return { loops: [...outer.loops, ...loops], clocks: [...outer.clocks, ...clocks], computes: new Map(), outer };
}

class Evaluator {
  private readonly buffers = new Map<Primitive, { elements: Elements }>();
  /** Counts runs, for what depends on no loop. */
  private readonly runs: Clock = { value: 0, pass: 0 };
  private readonly scope: Scope;
  private readonly pass: () => void;
  /** Expressions that read what the kernel writes. */
  private readonly changing: ReadonlySet<Expr>;

  constructor(
    kernel: Kernel,
    private readonly onUnportable: (() => void) | undefined,
  ) {
    this.changing = readersOf(targetsOf(kernel), rootsOf(kernel.writes));
    this.scope = enter({ loops: [], clocks: [], computes: new Map(), outer: undefined }, kernel.loops);
    const writes = kernel.writes.map(({ target, position, value }) => ({
      buffer: this.bufferOf(target),
      position: this.index(position, this.scope),
      value: this.expr(value, this.scope),
    }));
    const pending = writes.map(() => ({ position: 0, value: undefined as ScalarValue }));
    this.pass = () => {
      for (let at = 0; at < writes.length; at++) {
        pending[at].position = +writes[at].position();
        pending[at].value = writes[at].value();
      }
      for (let at = 0; at < writes.length; at++) writes[at].buffer.elements[pending[at].position] = pending[at].value;
    };
  }

  run(elementsOf: ElementsOf): void {
    for (const [primitive, buffer] of this.buffers) buffer.elements = elementsOf(primitive);
    this.runs.pass++;
    runLoops(this.scope, 0, this.pass);
    for (const buffer of this.buffers.values()) buffer.elements = [];
  }

  private bufferOf(primitive: Primitive): { elements: Elements } {
    return getOrCreate(this.buffers, primitive, () => ({ elements: [] }));
  }

  private index({ terms, offset }: Index, scope: Scope): Compute<number> {
    const atoms = terms.map(({ atom }) => this.atom(atom, scope));
    return () => {
      let sum = offset;
      for (let at = 0; at < atoms.length; at++) sum = plus(sum, terms[at].factor * atoms[at]());
      return sum;
    };
  }

  private atom(atom: Atom, scope: Scope): Compute<number> {
    switch (atom.kind) {
      case "counter": {
        const clock = scope.clocks[scope.loops.lastIndexOf(atom)];
        return () => clock.value;
      }
      case "div":
      case "mod": {
        const dividend = this.index(atom.dividend, scope);
        return atom.kind === "div" ? () => Math.floor(dividend() / atom.divisor) : () => dividend() % atom.divisor;
      }
      case "min":
      case "max": {
        const [a, b] = [this.index(atom.a, scope), this.index(atom.b, scope)];
        return atom.kind === "min" ? () => Math.min(a(), b()) : () => Math.max(a(), b());
      }
      case "data":
        return this.expr(atom.expr, scope) as Compute<number>;
      default:
        throw internal(`a kernel holds an index of kind ${atom.kind}.`);
    }
  }

  /** Each expression is computed once for each pass of the innermost loop that it depends on. */
  private expr(expr: Expr, innermost: Scope): Compute {
    if (expr.kind === "constant") return () => expr.value;
    const depth = this.changing.has(expr) ? innermost.loops.length : loopsAround(expr, innermost.loops).length;
    let scope = innermost;
    while (scope.outer && scope.outer.loops.length >= depth) scope = scope.outer;
    return getOrCreate(scope.computes, expr, () => {
      const compute = this.uncached(expr, scope);
      const clock = scope.clocks[depth - 1] ?? this.runs;
      let cachedPass = -1;
      let cached: ScalarValue;
      return () => {
        if (cachedPass !== clock.pass) {
          cached = compute();
          cachedPass = clock.pass;
        }
        return cached;
      };
    });
  }

  private uncached(expr: Expr, scope: Scope): Compute {
    switch (expr.kind) {
      case "index":
        return this.index(expr.index, scope);
      case "read": {
        const buffer = this.bufferOf(expr.source);
        const position = this.index(expr.position, scope);
        return () => buffer.elements[+position()];
      }
      case "alu": {
        const [a, b, c] = expr.operands.map((operand) => this.expr(operand, scope));
        if (expr.op === "select") return () => (a() ? b() : c());
        const apply = this.scalarFunction(expr.op, expr.operands[0].type, expr.type);
        return () => apply(a(), b?.(), c?.());
      }
      case "reduce":
        return this.reduction(expr, scope);
      default:
        throw internal(`a kernel holds an expression of kind ${expr.kind}.`);
    }
  }

  private scalarFunction(op: AluOp, from: ScalarType, to: ScalarType): ScalarFunction {
    const { onUnportable } = this;
    const apply = scalarFunction(op, from, to);
    if (!onUnportable) return apply;
    const applyToSizes = takingOpenSizes(op, to, apply);
    return (a, b, c) => {
      const result = applyToSizes(a, b, c);
      if (!isPortable(op, from, to, [a, b], result)) onUnportable();
      return result;
    };
  }

  private reduction({ op, type, loops, body }: Reduction, outer: Scope): Compute {
    const scope = enter(outer, loops);
    const term = this.expr(body, scope);
    // Sums are kept in float64, so that the oracle's own rounding does not depend on their length.
    const wide = type === "float32" && op === "add" ? "float64" : type;
    const combine = this.scalarFunction(op, wide, wide);
    // Each target takes the terms in an order of its own.
    if (isFloatType(type) && (op === "add" || op === "mul")) this.onUnportable?.();
    let result: ScalarValue;
    const step = (): void => {
      result = combine(result, term(), undefined);
    };
    return () => {
      result = identityOf(op, wide);
      runLoops(scope, outer.loops.length, step);
      return wide === type ? result : Math.fround(result as number);
    };
  }
}

/** @param onUnportable Given while compiling, when integers may be open sizes. Is called if a target might give other bits. */
export function evaluatorOf(kernel: Kernel, onUnportable?: () => void): (elementsOf: ElementsOf) => void {
  const evaluator = new Evaluator(kernel, onUnportable);
  return (elementsOf) => evaluator.run(elementsOf);
}
