// Chooses instructions for scalar arithmetic.

import type { Register, ScalarOp, ScalarOperand } from "../../../compiler/vector/code.ts";
import type { Comparison } from "../native/code-buffer.ts";
import { type Emit, type MachineValue, newScalar } from "../native/machine-op.ts";
import { isPowerOfTwo, log2Ceiling, reciprocalOf, type ScalarTerm } from "../native/selector.ts";
import { fitsArithmetic } from "./assembler.ts";
import type { Arm64Selector } from "./selector.ts";

type Rule = (s: Arm64Selector, to: MachineValue, a: Register, b: ScalarOperand) => void;

function binary(
  s: Arm64Selector,
  name: "add" | "sub" | "mul" | "udiv",
  to: MachineValue,
  a: MachineValue,
  b: ScalarTerm,
): void {
  s.add(to, [a, s.asValue(b)], (to, inputs) => s.assembler.scalar(name, to, inputs[0], inputs[1]));
}

export function sum(s: Arm64Selector, to: MachineValue, a: MachineValue, b: ScalarTerm): void {
  if (typeof b === "number" && fitsArithmetic(b)) s.add(to, [a], (to, [from]) => s.assembler.addInteger(to, from, b));
  else binary(s, "add", to, a, b);
}

/** `to = addend + product`, in one instruction, if the product was deferred. */
function addProduct(s: Arm64Selector, to: MachineValue, addend: Register, product: Register): boolean {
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
  if ("register" in b) {
    binary(s, "udiv", to, s.value(a), s.term(b));
    return;
  }
  const { factor, shift } = reciprocalOf(b.immediate);
  const scaled = factor === 1 ? s.value(a) : newScalar();
  if (factor !== 1) binary(s, "mul", scaled, s.value(a), factor);
  s.add(to, [scaled], (to, inputs) => s.assembler.shiftRight(to, inputs[0], shift));
};

/** Sets the flags, and then runs `after`. */
export function compare(s: Arm64Selector, a: MachineValue, b: ScalarTerm, to?: MachineValue, after?: Emit): void {
  const isImmediate = typeof b === "number" && fitsArithmetic(b);
  s.add(to, isImmediate ? [a] : [a, s.asValue(b)], (to, inputs) => {
    if (isImmediate) s.assembler.compareInteger(inputs[0], b);
    else s.assembler.compare(inputs[0], inputs[1]);
    after?.(to, inputs);
  });
}

function extremum(keepsFirst: Comparison): Rule {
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
  min: extremum("<"),
  max: extremum(">"),
  less: (s, to, a, b) => compare(s, s.value(a), s.term(b), to, (to) => s.assembler.setMask(to, "<")),
};
