// Gives the bytes of an array file other dtypes and shapes, under a header that fits them, so that they get decoded.

import { product, times } from "../../../src/core/arrays.ts";
import { encodeNpyHeader } from "../../../src/formats/arrays/npy-header.ts";
import type { Dice } from "../../ops/suite/dice.ts";
import { arbitraryShape } from "../../ops/suite/fuzz/arbitrary.ts";
import { type Mutator, ODD_INTEGERS } from "./mutate-bytes.ts";

const NPY_CODES = "b1 i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16 S0 S1 S5 U0 U1 U3".split(" ");
const SAFETENSORS_CODES = "BOOL I8 I16 I32 I64 U8 U16 U32 U64 F16 BF16 F32 F64 C64 F8_E4M3".split(" ");
const NAMES = ["a", "b", "0", "", "__proto__", "constructor", "__metadata__", "é😀"];

/** An empty array may have any other sizes, and one of a single element any rank. */
function oddShape(dice: Dice): number[] {
  if (dice.oneIn(10)) return times(dice.pick([8, 32, 254, 255]), (axis) => (axis % 100 === 1 ? 2 : 1));
  const shape = arbitraryShape(dice);
  return shape.includes(0) ? shape.map((size) => size && Math.abs(Number(dice.pick(ODD_INTEGERS)))) : shape;
}

/** Mostly zeros, without which no bytes would be a Unicode character. */
function fillFrom(bytes: Uint8Array, length: number, dice: Dice): Uint8Array {
  const step = dice.pick([1, 4]);
  return Uint8Array.from({ length }, (_, at) => (at % step === 0 ? bytes[dice.below(bytes.length)] : 0));
}

export function retypeNpy(bytes: Uint8Array, { dice, log }: Mutator): Uint8Array {
  const [code, shape] = [dice.pick(NPY_CODES), oddShape(dice)];
  const header = Buffer.from(encodeNpyHeader(dice.pick([..."<>|=", ""]) + code, shape));
  if (dice.oneIn(2)) header.write("True ", header.indexOf("False"));
  log.push(header.toString("latin1", 10).trim());
  const itemBytes = Number(code.slice(1)) * (code.startsWith("U") ? 4 : 1);
  return Buffer.concat([header, fillFrom(bytes, product(shape) * itemBytes, dice)]);
}

export function retypeSafetensors(bytes: Uint8Array, { dice, log }: Mutator): Uint8Array {
  let end = 0;
  const entries = [...new Set(times(dice.below(4), () => dice.pick(NAMES)))].map((name) => {
    const [dtype, shape, start] = [dice.pick(SAFETENSORS_CODES), oddShape(dice), end];
    end += (product(shape) * Number(/\d+/.exec(dtype) ?? 8)) / 8;
    return [name, { dtype, shape, data_offsets: [start, end] }];
  });
  const header = Buffer.from(JSON.stringify(Object.fromEntries(entries.toReversed())));
  log.push(String(header));
  const length = new Uint8Array(BigUint64Array.of(BigInt(header.length)).buffer);
  return Buffer.concat([length, header, fillFrom(bytes, end, dice)]);
}
