// Chooses instructions for scalar arithmetic and for loops.

import type { Register, ScalarOp, ScalarOperand } from "../../../compiler/vector/code.ts";
import { Label } from "../native/label.ts";
import {
  FIRST,
  isPowerOfTwo,
  log2Ceiling,
  newScalar,
  type Repetition,
  reciprocalOf,
  type Term,
} from "../native/selector.ts";
import type { Value } from "../native/steps.ts";
import { fitsArithmetic } from "./assembler.ts";
import type { Condition } from "./opcodes.ts";
import type { Emit, Selection } from "./selection.ts";

type Rule = (s: Selection, to: Value, a: Register, b: ScalarOperand) => void;

const LOOP_ALIGNMENT = 32;

function binary(s: Selection, name: "add" | "sub" | "mul", to: Value, a: Value, b: Term): void {
  s.add(to, [a, s.asValue(b)], (to, inputs) => s.assembler.scalar(name, to, inputs[0], inputs[1]));
}

function sum(s: Selection, to: Value, a: Value, b: Term): void {
  if (typeof b === "number" && fitsArithmetic(b)) s.add(to, [a], (to, [from]) => s.assembler.addInteger(to, from, b));
  else binary(s, "add", to, a, b);
}

/** `to = addend + product`, in one instruction, if the product was deferred. */
function addProduct(s: Selection, to: Value, addend: Register, product: Register): boolean {
  const waiting = s.deferred.get(product);
  if (waiting?.kind !== "scalar") return false;
  const { assembler } = s;
  const values = [s.value(addend), s.value(waiting.a)];
  const factor = s.term(waiting.b);
  if (typeof factor === "number" && isPowerOfTwo(factor)) {
    s.add(to, values, (to, inputs) => assembler.addShifted(to, inputs[0], inputs[1], log2Ceiling(factor)));
  } else {
    values.push(s.asValue(factor));
    s.add(to, values, (to, inputs) => assembler.multiplyAdd(to, inputs[1], inputs[2], inputs[0]));
  }
  return true;
}

const add: Rule = (s, to, a, b) => {
  if ("register" in b && (addProduct(s, to, a, b.register) || addProduct(s, to, b.register, a))) return;
  sum(s, to, s.value(a), s.term(b));
};

const subtract: Rule = (s, to, a, b) => {
  if ("immediate" in b) sum(s, to, s.value(a), 0 - b.immediate);
  else binary(s, "sub", to, s.value(a), s.term(b));
};

const multiply: Rule = (s, to, a, b) => {
  if ("immediate" in b && isPowerOfTwo(b.immediate)) {
    s.add(to, [s.value(a)], (to, inputs) => s.assembler.shiftLeft(to, inputs[0], log2Ceiling(b.immediate)));
  } else {
    binary(s, "mul", to, s.value(a), s.term(b));
  }
};

const divide: Rule = (s, to, a, b) => {
  const { factor, shift } = reciprocalOf(s.term(b) as number);
  const scaled = factor === 1 ? s.value(a) : newScalar();
  if (factor !== 1) binary(s, "mul", scaled, s.value(a), factor);
  s.add(to, [scaled], (to, inputs) => s.assembler.shiftRight(to, inputs[0], shift));
};

/** Sets the flags, and then runs `after`. */
function compare(s: Selection, a: Value, b: Term, to?: Value, after?: Emit): void {
  const isImmediate = typeof b === "number" && fitsArithmetic(b);
  s.add(to, isImmediate ? [a] : [a, s.asValue(b)], (to, inputs) => {
    if (isImmediate) s.assembler.compareInteger(inputs[0], b);
    else s.assembler.compare(inputs[0], inputs[1]);
    after?.(to, inputs);
  });
}

function extremum(keepsFirst: Condition): Rule {
  return (s, to, a, b) => {
    const choose: Emit = (to, inputs) => s.assembler.choose(to, keepsFirst, inputs[0], inputs[1]);
    compare(s, s.value(a), s.asValue(s.term(b)), to, choose);
  };
}

export const SCALAR_RULES: Record<ScalarOp, Rule> = {
  add,
  sub: subtract,
  mul: multiply,
  div: divide,
  min: extremum("lt"),
  max: extremum("gt"),
  less: (s, to, a, b) => compare(s, s.value(a), s.term(b), to, (to) => s.assembler.setMask(to, "lt")),
};

/** Tying the output to the input leaves the allocator to make the move, if one is needed. */
export function copy(s: Selection, to: Value, from: Value): void {
  s.add(to, [from], () => {}, FIRST);
}

/** The test is at the bottom, with another before the loop unless it is known to run. */
export function selectLoop(s: Selection, loop: Repetition, selectBody: () => void): void {
  const { assembler } = s;
  const { counter, end } = loop;
  const [top, exit] = [new Label(), new Label()];
  const enter: Emit = () => {
    if (loop.mayBeEmpty) assembler.jump(exit, "ge");
    if (loop.isInnermost) assembler.align(LOOP_ALIGNMENT);
    assembler.place(top);
  };
  const repeat: Emit = () => {
    assembler.jump(top, "lt");
    assembler.place(exit);
  };

  copy(s, counter, s.asValue(loop.start));
  if (loop.mayBeEmpty) compare(s, counter, end);
  s.add(undefined, [], enter, 0, "enter");
  s.inLoop(selectBody);
  sum(s, counter, counter, loop.step);
  compare(s, counter, end);
  s.add(undefined, [], repeat, 0, "repeat");
}
