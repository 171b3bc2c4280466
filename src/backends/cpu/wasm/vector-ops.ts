// The instructions for each lane-wise op. An emitter reads its operands from locals and leaves the result on the stack.

import type { FloatOp, IntegerOp, ShiftOp, VectorOp } from "../../../compiler/vector/code.ts";
import type { CoreOpcode, SimdOpcode } from "./opcodes.ts";
import type { Writer } from "./writer.ts";

type Emitter = (writer: Writer, operands: readonly number[]) => void;

function direct(opcode: SimdOpcode): Emitter {
  return (writer, operands) => writer.get(...operands).simd(opcode);
}

/** The pseudo-minimum gives its first operand unless the second is less, and ours does the opposite. */
function reversed(opcode: SimdOpcode): Emitter {
  return (writer, [a, b]) => writer.get(b, a).simd(opcode);
}

/** WebAssembly shifts all lanes by one count, so a count for each lane needs scalar shifts. */
function shiftEachLane(opcode: CoreOpcode): Emitter {
  return (writer, [value, counts]) => {
    writer.get(value);
    for (let lane = 0; lane < 4; lane++) {
      writer.get(value).simd("i32x4.extract_lane", lane).get(counts).simd("i32x4.extract_lane", lane);
      writer.op(opcode).simd("i32x4.replace_lane", lane);
    }
  };
}

const mulHighUnsigned: Emitter = (writer, [a, b]) => {
  writer.get(a, b).simd("i64x2.extmul_low_i32x4_u").get(a, b).simd("i64x2.extmul_high_i32x4_u");
  writer.shuffle(4, (lane) => 2 * lane + 1);
};

function prefixed<Prefix extends string, Name extends string>(
  prefix: Prefix,
  emitters: Record<Name, Emitter>,
): Record<`${Prefix}.${Name}`, Emitter> {
  const entries = Object.entries<Emitter>(emitters).map(([name, emitter]) => [`${prefix}.${name}`, emitter]);
  return Object.fromEntries(entries);
}

function floatEmitters(shape: "f32x4" | "f64x2", relaxed: boolean): Record<FloatOp, Emitter> {
  const multiplyThenAdd: Emitter = (writer, [a, b, c]) => writer.get(c, a, b).simd(`${shape}.mul`).simd(`${shape}.add`);
  return {
    add: direct(`${shape}.add`),
    sub: direct(`${shape}.sub`),
    mul: direct(`${shape}.mul`),
    div: direct(`${shape}.div`),
    sqrt: direct(`${shape}.sqrt`),
    fma: relaxed ? direct(`${shape}.relaxed_madd`) : multiplyThenAdd,
    min: reversed(`${shape}.pmin`),
    max: reversed(`${shape}.pmax`),
    floor: direct(`${shape}.floor`),
    ceil: direct(`${shape}.ceil`),
    trunc: direct(`${shape}.trunc`),
    nearest: direct(`${shape}.nearest`),
    eq: direct(`${shape}.eq`),
    ne: direct(`${shape}.ne`),
    lt: direct(`${shape}.lt`),
    le: direct(`${shape}.le`),
  };
}

function integerEmitters(shape: "i32x4" | "i64x2", relaxed: boolean): Record<IntegerOp, Emitter> {
  const select = relaxed ? "i32x4.relaxed_laneselect" : "v128.bitselect";
  return {
    add: direct(`${shape}.add`),
    sub: direct(`${shape}.sub`),
    mul: direct(`${shape}.mul`),
    eq: direct(`${shape}.eq`),
    lt: direct(`${shape}.lt_s`),
    and: direct("v128.and"),
    or: direct("v128.or"),
    xor: direct("v128.xor"),
    select: (writer, [mask, ifTrue, ifFalse]) => writer.get(ifTrue, ifFalse, mask).simd(select),
  };
}

export type VectorEmitters = Record<VectorOp, Emitter>;

/** @param relaxed Whether the engine has relaxed SIMD, whose looser results are all that vector code asks for. */
export function vectorEmitters(relaxed: boolean): VectorEmitters {
  return {
    ...prefixed("f32", floatEmitters("f32x4", relaxed)),
    ...prefixed("f64", floatEmitters("f64x2", relaxed)),
    ...prefixed("i32", integerEmitters("i32x4", relaxed)),
    ...prefixed("i64", integerEmitters("i64x2", relaxed)),
    "i32.min": direct("i32x4.min_s"),
    "i32.max": direct("i32x4.max_s"),
    "i32.mulHighUnsigned": mulHighUnsigned,
    "i32.shiftLeft": shiftEachLane("i32.shl"),
    "i32.shiftRight": shiftEachLane("i32.shr_u"),
    "i32.shiftRightSigned": shiftEachLane("i32.shr_s"),
    "i32.toF32": direct("f32x4.convert_i32x4_s"),
    "i32.toF64": direct("f64x2.convert_low_i32x4_s"),
    "i32.toI64": direct("i64x2.extend_low_i32x4_s"),
    "f32.toI32": direct(relaxed ? "i32x4.relaxed_trunc_f32x4_s" : "i32x4.trunc_sat_f32x4_s"),
    "f32.toF64": direct("f64x2.promote_low_f32x4"),
    "f64.toI32": direct(relaxed ? "i32x4.relaxed_trunc_f64x2_s_zero" : "i32x4.trunc_sat_f64x2_s_zero"),
    "f64.toF32": direct("f32x4.demote_f64x2_zero"),
    "i64.toI32": (writer, [value]) => writer.get(value, value).shuffle(4, (lane) => 2 * lane),
  };
}

export const SHIFT_OPCODES: Record<ShiftOp, SimdOpcode> = {
  "i32.shiftLeft": "i32x4.shl",
  "i32.shiftRight": "i32x4.shr_u",
  "i32.shiftRightSigned": "i32x4.shr_s",
  "i64.shiftLeft": "i64x2.shl",
  "i64.shiftRight": "i64x2.shr_u",
};
