// Chooses instructions for loads, stores and gathers, none of which touches a byte outside its elements.
//
// NEON has no masks and no gathers. One, two or four elements are a plain access of their size, and three are two and
// a lane. A gather loads lane by lane. Narrow elements are packed together in memory's order, and then widened.

import { type Address, ELEMENT_BYTES, type Element, type Register } from "../../../compiler/vector/code.ts";
import { getOrCreate } from "../../../core/arrays.ts";
import { FIRST, newVector } from "../native/selector.ts";
import type { Value } from "../native/steps.ts";
import { ADDRESS_TEMPORARY } from "./assembler.ts";
import { TRANSFERS, type Transfer, type VectorUnary } from "./opcodes.ts";
import type { Emit, Place, Selection } from "./selection.ts";

const BY_BYTES: Record<number, Transfer> = {
  1: TRANSFERS.b,
  2: TRANSFERS.h,
  4: TRANSFERS.s,
  8: TRANSFERS.d,
  16: TRANSFERS.q,
};

const WIDENING: Record<Element, readonly VectorUnary[]> = {
  u8: ["uxtl.8h.8b", "uxtl.4s.4h"],
  s8: ["sxtl.8h.8b", "sxtl.4s.4h"],
  u16: ["uxtl.4s.4h"],
  s16: ["sxtl.4s.4h"],
  b32: [],
  b64: [],
};

const NARROWING: Record<number, readonly VectorUnary[] | undefined> = {
  1: ["xtn.4h.4s", "xtn.8b.8h"],
  2: ["xtn.4h.4s"],
};

const applyAll = (s: Selection, names: readonly VectorUnary[], start: Value): Value =>
  names.reduce((from, name) => s.unary(name, from), start);

function loadBytes(s: Selection, { base, offset }: Place, bytes: number): Value {
  const to = newVector();
  s.add(to, [base], (to, inputs) => s.assembler.load(BY_BYTES[bytes], to, inputs[0], offset));
  return to;
}

function loadLane(s: Selection, into: Value, lane: number, { base, offset }: Place, bytes: number): Value {
  const to = newVector();
  s.add(to, [into, base], (to, inputs) => s.assembler.loadLane(bytes, to, lane, inputs[1], offset), FIRST);
  return to;
}

const advance = ({ base, offset }: Place, bytes: number): Place => ({ base, offset: offset + bytes });

/** How many of the elements a plain access covers. */
const leadingCount = (count: number): number => (count === 3 ? 2 : count);

export function selectLoad(s: Selection, element: Element, address: Address, count: number): Value {
  const bytes = ELEMENT_BYTES[element];
  const leadingBytes = leadingCount(count) * bytes;
  const place = s.place(address, leadingBytes);
  const leading = loadBytes(s, place, leadingBytes);
  const packed = count === 3 ? loadLane(s, leading, 2, advance(place, leadingBytes), bytes) : leading;
  return applyAll(s, WIDENING[element], packed);
}

export function selectStore(s: Selection, from: Value, element: Element, address: Address, count: number): void {
  const bytes = ELEMENT_BYTES[element];
  const leadingBytes = leadingCount(count) * bytes;
  const packed = count === 1 ? from : applyAll(s, NARROWING[bytes] ?? [], from);
  const { base, offset } = s.place(address, leadingBytes);
  s.add(undefined, [packed, base], (_, inputs) => {
    s.assembler.store(BY_BYTES[leadingBytes], inputs[0], inputs[1], offset);
    if (count === 3) s.assembler.storeLane(bytes, inputs[0], 2, inputs[1], offset + leadingBytes);
  });
}

/** For a factor, the result is its whole group. */
export function selectBroadcast(s: Selection, register: Register, element: Element, address: Address): Value {
  const group = s.factors.get(register)?.group;
  if (group) {
    return getOrCreate(s.loadedFactors, group, () => loadBytes(s, s.place(group.address, group.bytes), group.bytes));
  }
  const bytes = ELEMENT_BYTES[element];
  const { base, offset } = s.place(address, bytes);
  const packed = newVector();
  s.add(packed, [base], (to, inputs) => s.assembler.loadBroadcast(bytes, to, inputs[0], offset));
  return applyAll(s, WIDENING[element], packed);
}

export function selectGather(s: Selection, element: Element, address: Address, indices: Value, count: number): Value {
  const bytes = ELEMENT_BYTES[element];
  const start = s.place(address, bytes);
  const known = s.contents.get(indices);
  const packed = known ? gatherKnown(s, start, bytes, known, count) : gatherComputed(s, start, bytes, indices, count);
  return applyAll(s, WIDENING[element], packed);
}

/** Indices that are constants, as those of a transpose are, become offsets. */
function gatherKnown(s: Selection, start: Place, bytes: number, indices: readonly number[], count: number): Value {
  const placeOf = (lane: number): Place => advance(start, (indices[lane] | 0) * bytes);
  let packed = loadBytes(s, placeOf(0), bytes);
  for (let lane = 1; lane < count; lane++) packed = loadLane(s, packed, lane, placeOf(lane), bytes);
  return packed;
}

function gatherComputed(s: Selection, { base, offset }: Place, bytes: number, indices: Value, count: number): Value {
  const { assembler } = s;
  const locate = (lane: number, baseRegister: number, indicesRegister: number): number => {
    assembler.extractLane(ADDRESS_TEMPORARY, indicesRegister, lane);
    assembler.addShifted(ADDRESS_TEMPORARY, baseRegister, ADDRESS_TEMPORARY, Math.log2(bytes));
    return ADDRESS_TEMPORARY;
  };
  // The first lane is a step of its own, so that the result cannot take the register of indices that are still needed.
  const first = newVector();
  s.add(first, [base, indices], (to, inputs) => {
    assembler.load(BY_BYTES[bytes], to, locate(0, inputs[0], inputs[1]), offset);
  });
  if (count === 1) return first;
  const packed = newVector();
  const emitRest: Emit = (to, inputs) => {
    for (let lane = 1; lane < count; lane++) {
      assembler.loadLane(bytes, to, lane, locate(lane, inputs[1], inputs[2]), offset);
    }
  };
  s.add(packed, [first, base, indices], emitRest, FIRST);
  return packed;
}
