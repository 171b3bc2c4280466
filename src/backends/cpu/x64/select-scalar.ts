// Chooses instructions for scalar arithmetic and for loops.

import type { ScalarOp } from "../../../compiler/vector/code.ts";
import { Label } from "../native/label.ts";
import {
  FIRST,
  isPowerOfTwo,
  log2Ceiling,
  newScalar,
  type Repetition,
  reciprocalOf,
  SECOND,
  type Term,
} from "../native/selector.ts";
import type { Value } from "../native/steps.ts";
import { type Assembler, memory, type Operand } from "./assembler.ts";
import { BINARY, type ScalarOpcode, UNARY } from "./opcodes.ts";
import { asRegister, type Emit, type Selection } from "./selection.ts";

type Rule = (s: Selection, to: Value, a: Value, b: Term) => void;

const LOOP_ALIGNMENT = 32;

const integerTerm = (s: Selection, value: number): Term => (value === (value | 0) ? value : s.integer(value));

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

function divide(s: Selection, to: Value, a: Value, b: Term): void {
  const { factor, shift } = reciprocalOf(b as number);
  const scaled = factor === 1 ? a : newScalar();
  if (factor !== 1) multiply(s, scaled, a, s.integer(factor));
  s.add(to, [scaled], (to) => s.assembler.unary(UNARY.shr, to, shift), 0, FIRST);
}

function extremum(replaceIf: ScalarOpcode): Rule {
  return (s, to, a, b) => {
    const emit: Emit = (to, operands) => {
      s.assembler.binary(BINARY.cmp, to, besides(to, operands));
      s.assembler.binary(replaceIf, to, besides(to, operands));
    };
    s.add(to, [a, s.asValue(b)], emit, FIRST | SECOND, FIRST | SECOND);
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
export function selectLoop(s: Selection, loop: Repetition, selectBody: () => void): void {
  const { assembler } = s;
  const { counter, start, end, mayBeEmpty, isInnermost } = loop;
  if (typeof start === "number") s.add(counter, [], (to) => assembler.unary(UNARY.set, to, start));
  else copy(s, counter, start);

  const top = new Label();
  const exit = new Label();
  const enter = (): void => {
    if (mayBeEmpty) assembler.jump(exit, "ge");
    if (isInnermost) assembler.align(LOOP_ALIGNMENT);
    assembler.place(top);
  };
  const repeat = (): void => {
    assembler.jump(top, "l");
    assembler.place(exit);
  };

  if (mayBeEmpty) compare(s, counter, end);
  s.add(undefined, [], enter, 0, 0, "enter");
  selectBody();
  add(s, counter, counter, integerTerm(s, loop.step));
  compare(s, counter, end);
  s.add(undefined, [], repeat, 0, 0, "repeat");
}
