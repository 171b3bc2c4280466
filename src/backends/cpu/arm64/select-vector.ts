// Chooses instructions for vector arithmetic. Every op works on the whole register, whatever the lane count.

import {
  type FloatOp,
  type IntegerOp,
  type Register,
  type ShiftOp,
  type Shuffle,
  shuffledWords,
  type VectorOp,
} from "../../../compiler/vector/code.ts";
import { type Emit, FIRST, type MachineValue, newVector, SECOND, THIRD } from "../native/machine-op.ts";
import type { VectorBinary, VectorByLane, VectorShift, VectorUnary } from "./opcodes.ts";
import type { Arm64Selector } from "./selector.ts";

/** Only its last op may write `to`, which can also be an operand. */
type Rule = (s: Arm64Selector, to: MachineValue, operands: readonly Register[]) => void;

type Arrangement = "4s" | "2d";

/** Applies the instructions one after the other. */
function unary(...names: VectorUnary[]): Rule {
  return (s, to, operands) => {
    names.reduce(
      (from, name, at) => s.unary(name, from, at === names.length - 1 ? to : undefined),
      s.value(operands[0]),
    );
  };
}

function binary(name: VectorBinary): Rule {
  return (s, to, operands) => s.binary(name, s.value(operands[0]), s.value(operands[1]), to);
}

/** NEON has only "greater than". */
function reversed(name: VectorBinary): Rule {
  return (s, to, operands) => s.binary(name, s.value(operands[1]), s.value(operands[0]), to);
}

/** A product, or with a third operand a product that is added to it. One factor may be a lane. */
function multiply(name: VectorByLane): Rule {
  return (s, to, operands) => {
    const second = s.factors.has(operands[0]) ? 0 : 1;
    const lane = s.factors.get(operands[second])?.lane;
    const values = [s.value(operands[1 - second]), s.value(operands[second])];
    if (operands.length > 2) values.push(s.value(operands[2]));
    const emit: Emit = (to, inputs) => {
      if (lane === undefined) s.assembler.binary(name, to, inputs[0], inputs[1]);
      else s.assembler.byLane(name, to, inputs[0], inputs[1], lane);
    };
    s.add(to, values, emit, operands.length > 2 ? THIRD : 0);
  };
}

/** The three instructions differ in which operand they overwrite. */
function blend(s: Arm64Selector, to: MachineValue, values: readonly MachineValue[]): void {
  const emit: Emit = (to, [mask, ifSet, ifClear]) => {
    if (to === mask) s.assembler.binary("bsl.16b", to, ifSet, ifClear);
    else if (to === ifClear) s.assembler.binary("bit.16b", to, ifSet, mask);
    else s.assembler.binary("bif.16b", to, ifClear, mask);
  };
  s.add(to, values, emit, FIRST | SECOND | THIRD);
}

function holdsOnlyNumbers({ contents }: MachineValue, lanes: Arrangement): boolean {
  if (!contents) return false;
  const { buffer } = Uint32Array.from(contents);
  return ![...(lanes === "4s" ? new Float32Array(buffer) : new Float64Array(buffer))].some(Number.isNaN);
}

/** The instruction gives NaN if either operand is one, which is right unless the first may be. */
function extremum(name: "fmin" | "fmax", lanes: Arrangement): Rule {
  return (s, to, operands) => {
    const [a, b] = operands.map((operand) => s.value(operand));
    if (holdsOnlyNumbers(a, lanes)) s.binary(`${name}.${lanes}`, a, b, to);
    else blend(s, to, [name === "fmax" ? s.binary(`fcmgt.${lanes}`, a, b) : s.binary(`fcmgt.${lanes}`, b, a), a, b]);
  };
}

/** The instructions that give NaN if either operand is one. */
export const EXTREMA: Partial<Record<VectorOp, VectorBinary>> = {
  "f32.min": "fmin.4s",
  "f32.max": "fmax.4s",
  "f64.min": "fmin.2d",
  "f64.max": "fmax.2d",
};

/** Generators keep a NaN in either operand of an extremum by joining the bits of both orders. That is one instruction. */
const or: Rule = (s, to, operands) => {
  const [one, other] = operands.map((operand) => s.deferred.get(operand));
  if (one?.kind === "vector" && other?.kind === "vector" && one.op === other.op) {
    const name = EXTREMA[one.op];
    if (name && one.operands[0] === other.operands[1] && one.operands[1] === other.operands[0]) {
      binary(name)(s, to, one.operands);
      return;
    }
  }
  binary("orr.16b")(s, to, operands);
};

/** A negative count shifts to the right. */
function shiftRight(name: VectorBinary): Rule {
  return (s, to, operands) => s.binary(name, s.value(operands[0]), s.unary("neg.4s", s.value(operands[1])), to);
}

const multiplyHigh: Rule = (s, to, operands) => {
  const [a, b] = operands.map((operand) => s.value(operand));
  s.binary("uzp2.4s", s.binary("umull.2d.2s", a, b), s.binary("umull2.2d.4s", a, b), to);
};

/** The product of the low halves, plus those of each low half with the other high half. */
const multiply64: Rule = (s, to, operands) => {
  const [a, b] = operands.map((operand) => s.value(operand));
  const crossTerms = s.unary("uaddlp.2d.4s", s.binary("mul.4s", a, s.unary("rev64.4s", b)));
  const lowProduct = s.binary("umull.2d.2s", s.unary("xtn.2s.2d", a), s.unary("xtn.2s.2d", b));
  s.binary("add.2d", lowProduct, shift(s, "i64.shiftLeft", crossTerms, 32), to);
};

function floatRules(lanes: Arrangement): Record<FloatOp, Rule> {
  return {
    add: binary(`fadd.${lanes}`),
    sub: binary(`fsub.${lanes}`),
    mul: multiply(`fmul.${lanes}`),
    div: binary(`fdiv.${lanes}`),
    sqrt: unary(`fsqrt.${lanes}`),
    fma: multiply(`fmla.${lanes}`),
    min: extremum("fmin", lanes),
    max: extremum("fmax", lanes),
    floor: unary(`frintm.${lanes}`),
    ceil: unary(`frintp.${lanes}`),
    trunc: unary(`frintz.${lanes}`),
    nearest: unary(`frintn.${lanes}`),
    eq: binary(`fcmeq.${lanes}`),
    ne: (s, to, [a, b]) => s.unary("mvn.16b", s.binary(`fcmeq.${lanes}`, s.value(a), s.value(b)), to),
    lt: reversed(`fcmgt.${lanes}`),
    le: reversed(`fcmge.${lanes}`),
  };
}

function integerRules(lanes: Arrangement): Record<IntegerOp, Rule> {
  return {
    add: binary(`add.${lanes}`),
    sub: binary(`sub.${lanes}`),
    mul: lanes === "4s" ? binary("mul.4s") : multiply64,
    eq: binary(`cmeq.${lanes}`),
    lt: reversed(`cmgt.${lanes}`),
    and: binary("and.16b"),
    or,
    xor: binary("eor.16b"),
    select: (s, to, [mask, a, b]) => blend(s, to, [s.value(mask), s.value(a), s.value(b)]),
  };
}

function family<Type extends string, Op extends string>(type: Type, rules: Record<Op, Rule>) {
  const entries = Object.entries(rules).map(([op, rule]) => [`${type}.${op}`, rule]);
  return Object.fromEntries(entries) as Record<`${Type}.${Op}`, Rule>;
}

export const VECTOR_RULES: Record<VectorOp, Rule> = {
  ...family("f32", floatRules("4s")),
  ...family("f64", floatRules("2d")),
  ...family("i32", integerRules("4s")),
  ...family("i64", integerRules("2d")),

  "i32.min": binary("smin.4s"),
  "i32.max": binary("smax.4s"),
  "i32.mulHighUnsigned": multiplyHigh,
  "i32.shiftLeft": binary("ushl.4s"),
  "i32.shiftRight": shiftRight("ushl.4s"),
  "i32.shiftRightSigned": shiftRight("sshl.4s"),

  "i32.toF32": unary("scvtf.4s"),
  "i32.toF64": unary("sxtl.2d.2s", "scvtf.2d"),
  "i32.toI64": unary("sxtl.2d.2s"),
  "f32.toI32": unary("fcvtzs.4s"),
  "f32.toF64": unary("fcvtl.2d.2s"),
  "f64.toI32": unary("fcvtzs.2d", "xtn.2s.2d"),
  "f64.toF32": unary("fcvtn.2s.2d"),
  "i64.toI32": unary("xtn.2s.2d"),
};

const SHIFTS: Record<ShiftOp, VectorShift> = {
  "i32.shiftLeft": "shl.4s",
  "i32.shiftRight": "ushr.4s",
  "i32.shiftRightSigned": "sshr.4s",
  "i64.shiftLeft": "shl.2d",
  "i64.shiftRight": "ushr.2d",
};

export function shift(
  s: Arm64Selector,
  op: ShiftOp,
  from: MachineValue,
  count: number,
  to = newVector(),
): MachineValue {
  if (count === 0) s.copy(to, from);
  else s.add(to, [from], (to, inputs) => s.assembler.shiftLanes(SHIFTS[op], to, inputs[0], count));
  return to;
}

/** Swaps neighbouring groups of 32 or 64 bits. */
export function swapGroups(s: Arm64Selector, to: MachineValue, from: MachineValue, groupBits: number): void {
  if (groupBits === 32) s.unary("rev64.4s", from, to);
  else s.add(to, [from], (to, inputs) => s.assembler.swapHalves(to, inputs[0]));
}

/** A look-up gives zero for a byte outside its table. One with two tables would need neighbouring registers. */
export function shuffle(s: Arm64Selector, instruction: Shuffle): void {
  const words = shuffledWords(instruction, 4);
  const [fromFirst, fromSecond] = instruction.operands.map((register, operand) => {
    const bytes = words.map((word) => (word >> 2 === operand ? 0x03020100 + 0x04040404 * (word & 3) : 0xffffffff));
    return s.binary("tbl.16b", s.value(register), s.constant(bytes));
  });
  s.binary("orr.16b", fromFirst, fromSecond, s.value(instruction.to));
}
