// Chooses instructions for scalar arithmetic.

import type { ScalarOp } from "../../../compiler/vector/code.ts";
import { FIRST, type MachineValue, newScalar, newVector, SECOND } from "../native/machine-op.ts";
import { isPowerOfTwo, log2Ceiling, reciprocalOf, type ScalarTerm } from "../native/selector.ts";
import { memory, type X64Assembler, type X64Operand } from "./assembler.ts";
import { BINARY, type ScalarOpcode, UNARY, VECTOR, type VectorOpcode } from "./opcodes.ts";
import { extractLane } from "./select-vector.ts";
import { asRegister, type X64Emit, type X64Selector } from "./selector.ts";

type Rule = (s: X64Selector, to: MachineValue, a: MachineValue, b: ScalarTerm) => void;

const integerTerm = (s: X64Selector, value: number): ScalarTerm => (value === (value | 0) ? value : s.integer(value));

/** Of two operands that may be swapped, the one that is not in `register`. */
const besides = (register: number, operands: X64Operand[]): X64Operand => operands[operands[0] === register ? 1 : 0];

function add(s: X64Selector, to: MachineValue, a: MachineValue, b: ScalarTerm): void {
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

function emitSum(assembler: X64Assembler, to: number, operands: X64Operand[]): void {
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

function subtract(s: X64Selector, to: MachineValue, a: MachineValue, b: ScalarTerm): void {
  if (typeof b === "number") add(s, to, a, integerTerm(s, 0 - b));
  else s.add(to, [a, b], (to, operands) => s.assembler.binary(BINARY.sub, to, operands[1]), SECOND, FIRST);
}

function multiply(s: X64Selector, to: MachineValue, a: MachineValue, b: ScalarTerm): void {
  const { assembler } = s;
  if (typeof b === "number") {
    const emit: X64Emit = (to, operands) => {
      if (to === operands[0] && isPowerOfTwo(b)) assembler.unary(UNARY.shl, to, log2Ceiling(b));
      else assembler.binary(BINARY.imulImmediate, to, operands[0], b);
    };
    s.add(to, [a], emit, FIRST);
  } else {
    const emit: X64Emit = (to, operands) => assembler.binary(BINARY.imul, to, besides(to, operands));
    s.add(to, [a, b], emit, FIRST | SECOND, FIRST | SECOND);
  }
}

/** In float64, which is exact for such numbers. The integer instruction would need two particular registers. */
function divideByValue(s: X64Selector, to: MachineValue, a: MachineValue, b: MachineValue): void {
  const convert = (opcode: VectorOpcode, from: MachineValue): MachineValue => s.unary(opcode, from, newVector(), 16);
  const [dividend, divisor] = [a, b].map((scalar) => convert(VECTOR.vcvtdq2pd, convert(VECTOR.vmovd, scalar)));
  const quotient = s.binary(VECTOR.vdivpd, dividend, divisor, newVector(), 16);
  extractLane(s, convert(VECTOR.vcvttpd2dq, quotient), 0, to);
}

function divide(s: X64Selector, to: MachineValue, a: MachineValue, b: ScalarTerm): void {
  if (typeof b !== "number") {
    divideByValue(s, to, a, b);
    return;
  }
  const { factor, shift } = reciprocalOf(b);
  const scaled = factor === 1 ? a : newScalar();
  if (factor !== 1) multiply(s, scaled, a, s.integer(factor));
  s.add(to, [scaled], (to) => s.assembler.unary(UNARY.shr, to, shift), 0, FIRST);
}

function extremum(replaceIf: ScalarOpcode): Rule {
  return (s, to, a, b) => {
    const emit: X64Emit = (to, operands) => {
      s.assembler.binary(BINARY.cmp, to, besides(to, operands));
      s.assembler.binary(replaceIf, to, besides(to, operands));
    };
    s.add(to, [a, s.asValue(b)], emit, FIRST | SECOND, FIRST | SECOND);
  };
}

/** Sets the flags, and then runs `after`. */
export function compare(s: X64Selector, a: MachineValue, b: ScalarTerm, to?: MachineValue, after?: X64Emit): void {
  const emit: X64Emit = (to, operands) => {
    if (typeof b === "number") s.assembler.unary(UNARY.cmp, operands[0], b);
    else s.assembler.binary(BINARY.cmp, asRegister(operands[0]), operands[1]);
    after?.(to, operands);
  };
  if (typeof b === "number") s.add(to, [a], emit, FIRST);
  else s.add(to, [a, b], emit, SECOND);
}

function less(s: X64Selector, to: MachineValue, a: MachineValue, b: ScalarTerm): void {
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

export function set(s: X64Selector, to: MachineValue, from: ScalarTerm): void {
  if (typeof from === "number") s.add(to, [], (to) => s.assembler.unary(UNARY.set, to, from));
  else s.copy(to, from);
}

export function increase(s: X64Selector, value: MachineValue, amount: number): void {
  add(s, value, value, integerTerm(s, amount));
}
