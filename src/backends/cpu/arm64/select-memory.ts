// Chooses instructions for loads, stores and gathers, none of which touches a byte outside its elements.
//
// NEON has no masks and no gathers. One, two or four elements are a plain access of their size, and three are two and
// a lane. A gather loads lane by lane. Narrow elements are packed together in memory's order, and then widened.

import { ELEMENT_BYTES, type Element } from "../../../compiler/vector/code.ts";
import { getOrCreate } from "../../../core/arrays.ts";
import { type Emit, FIRST, type MachineValue, newVector } from "../native/machine-op.ts";
import type { InstructionOf } from "../native/selector.ts";
import { ADDRESS_TEMPORARY } from "./assembler.ts";
import { TRANSFERS, type Transfer, type VectorUnary } from "./opcodes.ts";
import type { Arm64Location, Arm64Selector } from "./selector.ts";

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

const applyAll = (s: Arm64Selector, names: readonly VectorUnary[], start: MachineValue): MachineValue =>
  names.reduce((from, name) => s.unary(name, from), start);

function loadBytes(s: Arm64Selector, { base, offset }: Arm64Location, bytes: number): MachineValue {
  const to = newVector();
  s.add(to, [base], (to, inputs) => s.assembler.load(BY_BYTES[bytes], to, inputs[0], offset));
  return to;
}

function loadLane(
  s: Arm64Selector,
  into: MachineValue,
  lane: number,
  { base, offset }: Arm64Location,
  bytes: number,
): MachineValue {
  const to = newVector();
  s.add(to, [into, base], (to, inputs) => s.assembler.loadLane(bytes, to, lane, inputs[1], offset), FIRST);
  return to;
}

const advance = ({ base, offset }: Arm64Location, bytes: number): Arm64Location => ({ base, offset: offset + bytes });

/** How many of the elements a plain access covers. */
const leadingCount = (count: number): number => (count === 3 ? 2 : count);

export function selectLoad(s: Arm64Selector, { to, element, address, count }: InstructionOf<"load">): void {
  const bytes = ELEMENT_BYTES[element];
  const leadingBytes = leadingCount(count) * bytes;
  const location = s.locate(address, leadingBytes);
  const leading = loadBytes(s, location, leadingBytes);
  const packed = count === 3 ? loadLane(s, leading, 2, advance(location, leadingBytes), bytes) : leading;
  s.bind(to, applyAll(s, WIDENING[element], packed));
}

export function selectStore(s: Arm64Selector, { from, element, address, count }: InstructionOf<"store">): void {
  const bytes = ELEMENT_BYTES[element];
  const leadingBytes = leadingCount(count) * bytes;
  const packed = applyAll(s, count === 1 ? [] : (NARROWING[bytes] ?? []), s.value(from));
  const { base, offset } = s.locate(address, leadingBytes);
  s.add(undefined, [packed, base], (_, inputs) => {
    s.assembler.store(BY_BYTES[leadingBytes], inputs[0], inputs[1], offset);
    if (count === 3) s.assembler.storeLane(bytes, inputs[0], 2, inputs[1], offset + leadingBytes);
  });
}

/** For a factor, the result is its whole group. */
export function selectBroadcast(s: Arm64Selector, { to, element, address }: InstructionOf<"broadcast">): void {
  const group = s.factors.get(to)?.group;
  if (group) {
    const load = (): MachineValue => loadBytes(s, s.locate(group.address, group.bytes), group.bytes);
    s.bind(to, getOrCreate(s.loadedFactors, group, load));
    return;
  }
  const bytes = ELEMENT_BYTES[element];
  const { base, offset } = s.locate(address, bytes);
  const packed = newVector();
  s.add(packed, [base], (to, inputs) => s.assembler.loadBroadcast(bytes, to, inputs[0], offset));
  s.bind(to, applyAll(s, WIDENING[element], packed));
}

export function selectGather(s: Arm64Selector, gather: InstructionOf<"gather">): void {
  const { to, element, address, count } = gather;
  const indices = s.value(gather.indices);
  const bytes = ELEMENT_BYTES[element];
  const start = s.locate(address, bytes);
  const known = indices.contents;
  const packed = known ? gatherKnown(s, start, bytes, known, count) : gatherComputed(s, start, bytes, indices, count);
  s.bind(to, applyAll(s, WIDENING[element], packed));
}

/** Indices that are constants, as those of a transpose are, become offsets. */
function gatherKnown(
  s: Arm64Selector,
  start: Arm64Location,
  bytes: number,
  indices: readonly number[],
  count: number,
): MachineValue {
  const locationOf = (lane: number): Arm64Location => advance(start, (indices[lane] | 0) * bytes);
  let packed = loadBytes(s, locationOf(0), bytes);
  for (let lane = 1; lane < count; lane++) packed = loadLane(s, packed, lane, locationOf(lane), bytes);
  return packed;
}

function gatherComputed(
  s: Arm64Selector,
  { base, offset }: Arm64Location,
  bytes: number,
  indices: MachineValue,
  count: number,
): MachineValue {
  const { assembler } = s;
  const locate = (lane: number, baseRegister: number, indicesRegister: number): number => {
    assembler.extractLane(ADDRESS_TEMPORARY, indicesRegister, lane);
    assembler.addShifted(ADDRESS_TEMPORARY, baseRegister, ADDRESS_TEMPORARY, Math.log2(bytes));
    return ADDRESS_TEMPORARY;
  };
  // The first lane is an op of its own, so that the result cannot take the register of indices that are still needed.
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
