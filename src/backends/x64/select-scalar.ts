// Chooses instructions for scalar arithmetic and for loops.

import type { Loop, ScalarOp, ScalarOperand } from "../../compiler/vector/code.ts";
import { SCALARS, Value } from "../native/steps.ts";
import { type Assembler, Label, memory, type Operand } from "./assembler.ts";
import { BINARY, type ScalarOpcode, UNARY } from "./opcodes.ts";
import { asRegister, type Emit, FIRST, newScalar, SECOND, type Selection } from "./selection.ts";

/** A value, or an integer that fits in 32 signed bits. */
type Term = Value | number;
type Rule = (s: Selection, to: Value, a: Value, b: Term) => void;

const LOOP_ALIGNMENT = 32;

const isPowerOfTwo = (value: number): boolean => value > 0 && (value & (value - 1)) === 0;
const log2Ceiling = (value: number): number => 32 - Math.clz32(value - 1);

export function term(s: Selection, operand: ScalarOperand): Term {
  return "register" in operand ? s.value(operand.register) : operand.immediate;
}

const integerTerm = (s: Selection, value: number): Term => (value === (value | 0) ? value : s.integer(value));
const asValue = (s: Selection, b: Term): Value => (typeof b === "number" ? s.integer(b) : b);

/** Of two operands that may be swapped, the one that is not in `register`. */
const besides = (register: number, operands: Operand[]): Operand => operands[operands[0] === register ? 1 : 0];

function add(s: Selection, to: Value, a: Value, b: Term): void {
  const { assembler } = s;
  if (typeof b === "number") {
    s.add(to, [a], (to, operands) => {
      if (to === operands[0]) assembler.unary(UNARY.add, to, b);
      else assembler.binary(BINARY.lea, to, memory(asRegister(operands[0]), b));
    });
  } else {
    s.add(to, [a, b], (to, operands) => emitSum(assembler, to, operands), FIRST | SECOND);
  }
}

function emitSum(assembler: Assembler, to: number, operands: Operand[]): void {
  const a = operands[0];
  const b = operands[1];
  if (to === a || to === b) {
    assembler.binary(BINARY.add, to, besides(to, operands));
  } else if (typeof a === "number" && typeof b === "number") {
    assembler.binary(BINARY.lea, to, memory(a, 0, b));
  } else {
    assembler.binary(BINARY.load, to, a);
    assembler.binary(BINARY.add, to, b);
  }
}

function subtract(s: Selection, to: Value, a: Value, b: Term): void {
  if (typeof b === "number") add(s, to, a, integerTerm(s, 0 - b));
  else s.add(to, [a, b], (to, operands) => s.assembler.binary(BINARY.sub, to, operands[1]), SECOND, FIRST);
}

function multiply(s: Selection, to: Value, a: Value, b: Term): void {
  const { assembler } = s;
  if (typeof b === "number") {
    const emit: Emit = (to, operands) => {
      if (to === operands[0] && isPowerOfTwo(b)) assembler.unary(UNARY.shl, to, log2Ceiling(b));
      else assembler.binary(BINARY.imulImmediate, to, operands[0], b);
    };
    s.add(to, [a], emit, FIRST);
  } else {
    const emit: Emit = (to, operands) => assembler.binary(BINARY.imul, to, besides(to, operands));
    s.add(to, [a, b], emit, FIRST | SECOND, FIRST | SECOND);
  }
}

/**
 * With m = ceil(2^(31 + k) / d) and 2^k >= d, m * d exceeds 2^(31 + k) by less than 2^k. For a dividend below 2^31
 * that is too little to change the floor, and the product fits in 64 bits (Granlund and Montgomery, 1994).
 */
function divide(s: Selection, to: Value, a: Value, b: Term): void {
  const divisor = b as number;
  let shift = log2Ceiling(divisor);
  let scaled = a;
  if (!isPowerOfTwo(divisor)) {
    shift += 31;
    scaled = newScalar();
    multiply(s, scaled, a, s.integer(Number((1n << BigInt(shift)) / BigInt(divisor)) + 1));
  }
  s.add(to, [scaled], (to) => s.assembler.unary(UNARY.shr, to, shift), 0, FIRST);
}

function extremum(replaceIf: ScalarOpcode): Rule {
  return (s, to, a, b) => {
    const emit: Emit = (to, operands) => {
      s.assembler.binary(BINARY.cmp, to, besides(to, operands));
      s.assembler.binary(replaceIf, to, besides(to, operands));
    };
    s.add(to, [a, asValue(s, b)], emit, FIRST | SECOND, FIRST | SECOND);
  };
}

/** Sets the flags, and then runs `after`. */
function compare(s: Selection, a: Value, b: Term, to?: Value, after?: (to: number) => void): void {
  const emit: Emit = (to, operands) => {
    if (typeof b === "number") s.assembler.unary(UNARY.cmp, operands[0], b);
    else s.assembler.binary(BINARY.cmp, asRegister(operands[0]), operands[1]);
    after?.(to);
  };
  if (typeof b === "number") s.add(to, [a], emit, FIRST);
  else s.add(to, [a, b], emit, SECOND);
}

function less(s: Selection, to: Value, a: Value, b: Term): void {
  compare(s, a, b, to, (to) => {
    s.assembler.unary(UNARY.setl, to);
    s.assembler.binary(BINARY.movzxByte, to, to);
    s.assembler.unary(UNARY.neg, to);
  });
}

export const SCALAR_RULES: Record<ScalarOp, Rule> = {
  add,
  sub: subtract,
  mul: multiply,
  div: divide,
  min: extremum(BINARY.cmovg),
  max: extremum(BINARY.cmovl),
  less,
};

/** Tying the output to the input leaves the allocator to make the move, if one is needed. */
export function copy(s: Selection, to: Value, from: Value): void {
  s.add(to, [from], () => {}, 0, FIRST);
}

/** The test is at the bottom, with another before the loop unless it is known to run. */
export function selectLoop(s: Selection, loop: Loop, selectBody: () => void): void {
  const { assembler } = s;
  const start = term(s, loop.start);
  const end = term(s, loop.end);
  const trips = typeof start === "number" && typeof end === "number" ? Math.ceil((end - start) / loop.step) : undefined;
  if (trips !== undefined && trips <= 0) return;
  if (trips === 1) {
    s.bind(loop.counter, asValue(s, start));
    selectBody();
    return;
  }

  const counter = new Value(SCALARS, "mutable");
  s.bind(loop.counter, counter);
  if (typeof start === "number") s.add(counter, [], (to) => assembler.unary(UNARY.set, to, start));
  else copy(s, counter, start);

  const top = new Label();
  const exit = new Label();
  const isInnermost = !loop.body.some(({ kind }) => kind === "loop");
  const enter = (): void => {
    if (trips === undefined) assembler.jump(exit, "ge");
    if (isInnermost) assembler.align(LOOP_ALIGNMENT);
    assembler.place(top);
  };
  const repeat = (): void => {
    assembler.jump(top, "l");
    assembler.place(exit);
  };

  if (trips === undefined) compare(s, counter, end);
  s.add(undefined, [], enter, 0, 0, "enter");
  selectBody();
  add(s, counter, counter, integerTerm(s, loop.step));
  compare(s, counter, end);
  s.add(undefined, [], repeat, 0, 0, "repeat");
}
