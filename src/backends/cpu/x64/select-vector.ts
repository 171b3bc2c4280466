// Chooses instructions for vector arithmetic. Every op works on the whole register, whatever the lane count.

import {
  type Register,
  type ShiftOp,
  type Shuffle,
  shuffledWords,
  type VectorOp,
} from "../../../compiler/vector/code.ts";
import { times } from "../../../core/arrays.ts";
import { FIRST, type MachineValue, newScalar, newVector, SECOND, THIRD } from "../native/machine-op.ts";
import { NONE, type X64Operand } from "./assembler.ts";
import { BINARY, VECTOR, type VectorOpcode } from "./opcodes.ts";
import { asRegister, PASSING_MASK, type X64Emit, type X64Selector } from "./selector.ts";

/** Only its last op may write `to`, which can also be an operand. */
type Rule = (s: X64Selector, to: MachineValue, operands: readonly Register[]) => void;

const ANY = FIRST | SECOND | THIRD;

// Immediates of vroundps, with the bit that silences "inexact".
const [NEAREST, DOWN, UP, TOWARDS_ZERO] = [8, 9, 10, 11];

/** Shuffles of four parts. */
const SWAP_NEIGHBOURS = 0b10_11_00_01;
const SWAP_HALVES = 0b01_00_11_10;

function unary(opcode: VectorOpcode, immediate = NONE): Rule {
  return (s, to, operands) => s.unary(opcode, s.inputs(opcode, operands, FIRST)[0], to, s.size, immediate);
}

function ordered(opcode: VectorOpcode): Rule {
  return (s, to, operands) => s.binary(opcode, s.value(operands[0]), s.inputs(opcode, operands, SECOND)[1], to);
}

function commutative(opcode: VectorOpcode): Rule {
  return (s, to, registers) => {
    const emit: X64Emit = (to, operands) => {
      const last = typeof operands[0] === "number" ? 1 : 0;
      s.assembler.vector(opcode, s.size, to, asRegister(operands[1 - last]), operands[last]);
    };
    s.add(to, s.inputs(opcode, registers, FIRST | SECOND), emit, FIRST | SECOND);
  };
}

/** The three forms differ in which operand they overwrite and which may be in memory. */
function multiplyAdd(form132: VectorOpcode, form213: VectorOpcode, form231: VectorOpcode): Rule {
  return (s, to, registers) => {
    const emit: X64Emit = (to, operands) => {
      const addend = operands[2];
      if (addend === to) {
        const last = typeof operands[0] === "number" ? 1 : 0;
        s.assembler.vector(form231, s.size, to, asRegister(operands[1 - last]), operands[last]);
        return;
      }
      const factor = operands[operands[0] === to ? 1 : 0];
      if (typeof factor === "number") s.assembler.vector(form213, s.size, to, factor, addend);
      else s.assembler.vector(form132, s.size, to, asRegister(addend), factor);
    };
    s.add(to, s.inputs(form231, registers, ANY), emit, ANY, ANY);
  };
}

interface Comparison {
  readonly opcode: VectorOpcode;
  readonly predicate: number;
  /** Integers have only "greater than". */
  readonly swapped: boolean;
}

const floatTest = (opcode: VectorOpcode, predicate: number): Comparison => ({ opcode, predicate, swapped: false });
const integerTest = (opcode: VectorOpcode, swapped: boolean): Comparison => ({ opcode, predicate: NONE, swapped });

const COMPARISONS = {
  "f32.eq": floatTest(VECTOR.vcmpps, 0),
  "f32.lt": floatTest(VECTOR.vcmpps, 1),
  "f32.le": floatTest(VECTOR.vcmpps, 2),
  "f32.ne": floatTest(VECTOR.vcmpps, 4),
  "f64.eq": floatTest(VECTOR.vcmppd, 0),
  "f64.lt": floatTest(VECTOR.vcmppd, 1),
  "f64.le": floatTest(VECTOR.vcmppd, 2),
  "f64.ne": floatTest(VECTOR.vcmppd, 4),
  "i32.eq": integerTest(VECTOR.vpcmpeqd, false),
  "i32.lt": integerTest(VECTOR.vpcmpgtd, true),
  "i64.eq": integerTest(VECTOR.vpcmpeqq, false),
  "i64.lt": integerTest(VECTOR.vpcmpgtq, true),
};

type ComparisonOp = keyof typeof COMPARISONS;

export const isComparison = (op: VectorOp): op is ComparisonOp => op in COMPARISONS;

const hasWideLanes = ({ opcode }: Comparison): boolean => opcode.evexW === 1;

/** Without `to`, which only AVX-512 allows, the result goes to PASSING_MASK. */
function compare(s: X64Selector, comparison: Comparison, registers: readonly Register[], to?: MachineValue): void {
  const { opcode, predicate, swapped } = comparison;
  const emit: X64Emit = (to, operands) => {
    s.assembler.vector(opcode, s.size, s.isAvx512 ? PASSING_MASK : to, asRegister(operands[0]), operands[1], predicate);
  };
  const inputs = s.inputs(opcode, swapped ? registers.toReversed() : registers, SECOND);
  s.add(s.isAvx512 ? undefined : to, inputs, emit, SECOND);
  if (!s.isAvx512 || !to) return;
  const expand = hasWideLanes(comparison) ? VECTOR.vpmovm2q : VECTOR.vpmovm2d;
  s.add(to, [], (to) => s.assembler.vector(expand, s.size, to, 0, PASSING_MASK));
}

/** Takes the second value in the lanes of a mask register, and the first in the others. */
function blend(
  s: X64Selector,
  opcode: VectorOpcode,
  to: MachineValue,
  values: MachineValue[],
  mask: () => number,
): void {
  const emit: X64Emit = (to, operands) => {
    s.assembler.vector(opcode, s.size, to, asRegister(operands[0]), operands[1], NONE, mask());
  };
  s.add(to, values, emit, SECOND);
}

function select(s: X64Selector, to: MachineValue, registers: readonly Register[]): void {
  if (!s.isAvx512) {
    const emit: X64Emit = (to, operands) => {
      const mask = asRegister(operands[0]) << 4;
      s.assembler.vector(VECTOR.vblendvps, s.size, to, asRegister(operands[2]), operands[1], mask);
    };
    s.add(to, s.inputs(VECTOR.vblendvps, registers, SECOND), emit, SECOND);
    return;
  }
  const test = s.deferred.get(registers[0]);
  if (test?.kind === "vector" && isComparison(test.op)) {
    // The values come first, since making one of them may use PASSING_MASK.
    const values = [s.value(registers[2]), s.value(registers[1])];
    const comparison = COMPARISONS[test.op];
    compare(s, comparison, test.operands);
    blend(s, hasWideLanes(comparison) ? VECTOR.vpblendmq : VECTOR.vpblendmd, to, values, () => PASSING_MASK);
  } else {
    s.add(to, s.inputs(VECTOR.vpternlogd, registers, ANY), (to, operands) => emitBitSelect(s, to, operands), ANY, ANY);
  }
}

/** vpternlogd takes its operands in any order, given the truth table for that order. */
function emitBitSelect(s: X64Selector, to: number, operands: X64Operand[]): void {
  const first = operands.indexOf(to);
  const inMemory = operands.findIndex((operand) => typeof operand !== "number");
  const third = inMemory >= 0 ? inMemory : (first + 1) % 3;
  const second = 3 - first - third;
  const column = (position: number): number => (position === first ? 0xf0 : position === second ? 0xcc : 0xaa);
  const table = (column(0) & column(1)) | (~column(0) & column(2));
  s.assembler.vector(VECTOR.vpternlogd, s.size, to, asRegister(operands[second]), operands[third], table);
}

const SHIFTS: Record<ShiftOp, VectorOpcode> = {
  "i32.shiftLeft": VECTOR.vpslld,
  "i32.shiftRight": VECTOR.vpsrld,
  "i32.shiftRightSigned": VECTOR.vpsrad,
  "i64.shiftLeft": VECTOR.vpsllq,
  "i64.shiftRight": VECTOR.vpsrlq,
};

export function shift(s: X64Selector, op: ShiftOp, from: MachineValue, count: number, to = newVector()): MachineValue {
  const opcode = SHIFTS[op];
  s.add(to, [from], (to, operands) => s.assembler.vector(opcode, s.size, opcode.extension, to, operands[0], count));
  return to;
}

const highHalves = (s: X64Selector, value: MachineValue): MachineValue => shift(s, "i64.shiftRight", value, 32);

/** vpmuludq multiplies only the even 32-bit lanes, into 64 bits. */
function multiplyHigh(s: X64Selector, to: MachineValue, registers: readonly Register[]): void {
  const [a, b] = registers.map((register) => s.value(register));
  const even = highHalves(s, s.binary(VECTOR.vpmuludq, a, b));
  const odd = s.binary(VECTOR.vpmuludq, highHalves(s, a), highHalves(s, b));
  if (s.isAvx512) blend(s, VECTOR.vpblendmd, to, [even, odd], s.mask(0xaaaa));
  else s.binary(VECTOR.vpblendd, even, odd, to, s.size, 0xaa);
}

const multiplyWholeLanes = commutative(VECTOR.vpmullq);

function multiply64(s: X64Selector, to: MachineValue, registers: readonly Register[]): void {
  if (s.isAvx512) {
    multiplyWholeLanes(s, to, registers);
    return;
  }
  const [a, b] = registers.map((register) => s.value(register));
  const highByLow = s.binary(VECTOR.vpmuludq, highHalves(s, a), b);
  const lowByHigh = s.binary(VECTOR.vpmuludq, highHalves(s, b), a);
  const crossTerms = shift(s, "i64.shiftLeft", s.binary(VECTOR.vpaddq, highByLow, lowByHigh), 32);
  s.binary(VECTOR.vpaddq, crossTerms, s.binary(VECTOR.vpmuludq, a, b), to);
}

function keepLowHalves(s: X64Selector, to: MachineValue, registers: readonly Register[]): void {
  const evenLanes = s.constant(times(s.size / 8, (lane) => 2 * lane));
  s.binary(VECTOR.vpermd, evenLanes, s.inputs(VECTOR.vpermd, registers, FIRST)[0], to);
}

const RULES: Record<Exclude<VectorOp, ComparisonOp>, Rule> = {
  "f32.add": commutative(VECTOR.vaddps),
  "f32.sub": ordered(VECTOR.vsubps),
  "f32.mul": commutative(VECTOR.vmulps),
  "f32.div": ordered(VECTOR.vdivps),
  "f32.min": ordered(VECTOR.vminps),
  "f32.max": ordered(VECTOR.vmaxps),
  "f32.sqrt": unary(VECTOR.vsqrtps),
  "f32.fma": multiplyAdd(VECTOR.vfmadd132ps, VECTOR.vfmadd213ps, VECTOR.vfmadd231ps),
  "f32.floor": unary(VECTOR.vroundps, DOWN),
  "f32.ceil": unary(VECTOR.vroundps, UP),
  "f32.trunc": unary(VECTOR.vroundps, TOWARDS_ZERO),
  "f32.nearest": unary(VECTOR.vroundps, NEAREST),

  "f64.add": commutative(VECTOR.vaddpd),
  "f64.sub": ordered(VECTOR.vsubpd),
  "f64.mul": commutative(VECTOR.vmulpd),
  "f64.div": ordered(VECTOR.vdivpd),
  "f64.min": ordered(VECTOR.vminpd),
  "f64.max": ordered(VECTOR.vmaxpd),
  "f64.sqrt": unary(VECTOR.vsqrtpd),
  "f64.fma": multiplyAdd(VECTOR.vfmadd132pd, VECTOR.vfmadd213pd, VECTOR.vfmadd231pd),
  "f64.floor": unary(VECTOR.vroundpd, DOWN),
  "f64.ceil": unary(VECTOR.vroundpd, UP),
  "f64.trunc": unary(VECTOR.vroundpd, TOWARDS_ZERO),
  "f64.nearest": unary(VECTOR.vroundpd, NEAREST),

  "i32.add": commutative(VECTOR.vpaddd),
  "i32.sub": ordered(VECTOR.vpsubd),
  "i32.mul": commutative(VECTOR.vpmulld),
  "i32.and": commutative(VECTOR.vpand),
  "i32.or": commutative(VECTOR.vpor),
  "i32.xor": commutative(VECTOR.vpxor),
  "i32.select": select,
  "i32.min": commutative(VECTOR.vpminsd),
  "i32.max": commutative(VECTOR.vpmaxsd),
  "i32.mulHighUnsigned": multiplyHigh,
  "i32.shiftLeft": ordered(VECTOR.vpsllvd),
  "i32.shiftRight": ordered(VECTOR.vpsrlvd),
  "i32.shiftRightSigned": ordered(VECTOR.vpsravd),

  "i64.add": commutative(VECTOR.vpaddq),
  "i64.sub": ordered(VECTOR.vpsubq),
  "i64.mul": multiply64,
  "i64.and": commutative(VECTOR.vpand),
  "i64.or": commutative(VECTOR.vpor),
  "i64.xor": commutative(VECTOR.vpxor),
  "i64.select": select,

  "i32.toF32": unary(VECTOR.vcvtdq2ps),
  "i32.toF64": unary(VECTOR.vcvtdq2pd),
  "i32.toI64": unary(VECTOR.vpmovsxdq),
  "f32.toI32": unary(VECTOR.vcvttps2dq),
  "f32.toF64": unary(VECTOR.vcvtps2pd),
  "f64.toI32": unary(VECTOR.vcvttpd2dq),
  "f64.toF32": unary(VECTOR.vcvtpd2ps),
  "i64.toI32": keepLowHalves,
};

export function selectVectorOp(s: X64Selector, op: VectorOp, to: MachineValue, operands: readonly Register[]): void {
  if (isComparison(op)) compare(s, COMPARISONS[op], operands, to);
  else RULES[op](s, to, operands);
}

/** Swaps neighbouring groups of `groupBytes` bytes. */
export function swapGroups(s: X64Selector, to: MachineValue, from: MachineValue, groupBytes: number): void {
  if (groupBytes === 32) s.binary(VECTOR.vshufi32x4, from, from, to, s.size, SWAP_HALVES);
  else if (groupBytes === 16) s.unary(VECTOR.vpermq, from, to, s.size, SWAP_HALVES);
  else s.unary(VECTOR.vpshufd, from, to, s.size, groupBytes === 8 ? SWAP_HALVES : SWAP_NEIGHBOURS);
}

export function shuffle(s: X64Selector, instruction: Shuffle): void {
  const count = s.size / 4;
  const words = shuffledWords(instruction, count);
  const [to, a, b] = [instruction.to, ...instruction.operands].map((register) => s.value(register));
  if (a === b) s.binary(VECTOR.vpermd, s.constant(words), a, to);
  else if (s.isAvx512) {
    const emit: X64Emit = (to, operands) =>
      s.assembler.vector(VECTOR.vpermt2d, s.size, to, asRegister(operands[1]), operands[2]);
    s.add(to, [a, s.constant(words), b], emit, THIRD, FIRST);
  } else {
    const inPlace = (from: MachineValue, first: number): MachineValue => {
      const moves = words.some((word, at) => word >= first && word < first + count && word !== first + at);
      return moves ? s.binary(VECTOR.vpermd, s.constant(words), from) : from;
    };
    const fromSecond = words.reduce((mask, word, at) => mask | (word >= count ? 1 << at : 0), 0);
    s.binary(VECTOR.vpblendd, inPlace(a, 0), inPlace(b, count), to, s.size, fromSecond);
  }
}

export function splat(s: X64Selector, to: MachineValue, from: MachineValue): void {
  const emit: X64Emit = (to, operands) => {
    const input = operands[0];
    if (typeof input !== "number") {
      s.assembler.vector(VECTOR.vbroadcastss, s.size, to, 0, input);
    } else if (s.isAvx512) {
      s.assembler.vector(VECTOR.vpbroadcastdScalar, s.size, to, 0, input);
    } else {
      s.assembler.vector(VECTOR.vmovd, 16, to, 0, input);
      s.assembler.vector(VECTOR.vbroadcastss, s.size, to, 0, to);
    }
  };
  s.add(to, [from], emit, FIRST);
}

/** One of the first four lanes, as a signed scalar. */
export function extractLane(s: X64Selector, from: MachineValue, lane: number, to = newScalar()): MachineValue {
  s.add(to, [from], (to, operands) => {
    const input = asRegister(operands[0]);
    if (lane === 0) s.assembler.vector(VECTOR.vmovdStore, 16, input, 0, to);
    else s.assembler.vector(VECTOR.vpextrd, 16, input, 0, to, lane);
    s.assembler.binary(BINARY.movsxd, to, to);
  });
  return to;
}
