// Chooses instructions for loads, stores and gathers, none of which touches a byte outside its elements.
//
// AVX-512 masks off the other lanes. AVX2's masked stores are slow on AMD, so there a partial access is made of plain
// moves of 16, 8, 4, 2 and 1 bytes.

import { ELEMENT_BYTES, type Element } from "../../../compiler/vector/code.ts";
import { times } from "../../../core/arrays.ts";
import { type MachineValue, newScalar, newVector, SECOND } from "../native/machine-op.ts";
import type { InstructionOf } from "../native/selector.ts";
import { inCode, NONE, ZEROING } from "./assembler.ts";
import { BINARY, VECTOR, type VectorOpcode } from "./opcodes.ts";
import { extractLane } from "./select-vector.ts";
import { asRegister, PASSING_MASK, type X64Emit, type X64Location, type X64Selector } from "./selector.ts";

type BySize = Record<number, VectorOpcode>;

const WIDEN: Partial<Record<Element, VectorOpcode>> = {
  u8: VECTOR.vpmovzxbd,
  s8: VECTOR.vpmovsxbd,
  u16: VECTOR.vpmovzxwd,
  s16: VECTOR.vpmovsxwd,
};
const NARROW: BySize = { 1: VECTOR.vpmovdb, 2: VECTOR.vpmovdw };
const BROADCAST: BySize = {
  1: VECTOR.vpbroadcastb,
  2: VECTOR.vpbroadcastw,
  4: VECTOR.vbroadcastss,
  8: VECTOR.vbroadcastsd,
};
/** These fill the low bytes of a register without depending on what it held. */
const LOAD_LOW: BySize = { 1: VECTOR.vpbroadcastb, 2: VECTOR.vpbroadcastw, 4: VECTOR.vmovd, 8: VECTOR.vmovq };
const STORE_LOW: BySize = { 4: VECTOR.vmovdStore, 8: VECTOR.vmovqStore };
const INSERT: BySize = { 1: VECTOR.vpinsrb, 2: VECTOR.vpinsrw, 4: VECTOR.vpinsrd };
const EXTRACT: BySize = { 1: VECTOR.vpextrb, 2: VECTOR.vpextrw, 4: VECTOR.vpextrd };

const largestPiece = (bytes: number): number => 1 << (31 - Math.clz32(bytes));
const isOnePiece = (bytes: number): boolean => bytes === largestPiece(bytes);
const leadingBits = (count: number): number => (1 << count) - 1;

/** The same location with neither an index nor a displacement. */
function flatten(s: X64Selector, location: X64Location): X64Location {
  const base = newScalar();
  s.add(base, [location], (to, operands) => s.assembler.binary(BINARY.lea, to, operands[0]));
  return { base, index: undefined, scale: 1, displacement: 0, broadcast: false };
}

function advance(s: X64Selector, location: X64Location, bytes: number): X64Location {
  const start = location.displacement + bytes < 2 ** 31 ? location : flatten(s, location);
  return { ...start, displacement: start.displacement + bytes };
}

/** The `part`th 16 bytes of a vector, in the low bytes of another. */
function extractPart(s: X64Selector, from: MachineValue, part: number): MachineValue {
  if (part === 0) return from;
  const to = newVector();
  s.add(to, [from], (to, operands) => {
    s.assembler.vector(VECTOR.vextracti128, s.size, asRegister(operands[0]), 0, to, part);
  });
  return to;
}

function joinParts(s: X64Selector, low: MachineValue, high: MachineValue, to = newVector()): MachineValue {
  return s.binary(VECTOR.vinserti128, low, high, to, 32, 1);
}

function loadBytes(s: X64Selector, location: X64Location, bytes: number, to = newVector()): MachineValue {
  if (isOnePiece(bytes)) return s.unary(LOAD_LOW[bytes] ?? VECTOR.vmovups, location, to, Math.max(16, bytes));
  if (bytes > 16) {
    return joinParts(s, loadBytes(s, location, 16), loadBytes(s, advance(s, location, 16), bytes - 16), to);
  }
  const lastPiece = bytes & -bytes;
  const before = bytes - lastPiece;
  const leading = loadBytes(s, location, before);
  return s.binary(INSERT[lastPiece], leading, advance(s, location, before), to, 16, before / lastPiece);
}

function storeBytes(s: X64Selector, location: X64Location, from: MachineValue, bytes: number): void {
  const write = (opcode: VectorOpcode, size: number, offset: number, lane: number): void => {
    s.add(undefined, [from, offset === 0 ? location : advance(s, location, offset)], (_, operands) => {
      s.assembler.vector(opcode, size, asRegister(operands[0]), 0, operands[1], lane);
    });
  };
  if (bytes >= 16) {
    const piece = largestPiece(bytes);
    write(VECTOR.vmovupsStore, piece, 0, NONE);
    if (bytes > piece) storeBytes(s, advance(s, location, 16), extractPart(s, from, 1), bytes - 16);
    return;
  }
  for (let offset = 0; offset < bytes; ) {
    const piece = largestPiece(bytes - offset);
    if (offset === 0 && piece >= 4) write(STORE_LOW[piece], 16, 0, NONE);
    else write(EXTRACT[piece], 16, offset, offset / piece);
    offset += piece;
  }
}

/** A mask for the 32-bit lanes that hold `count` elements. */
function laneMask(s: X64Selector, element: Element, count: number): () => number {
  return s.mask(leadingBits(element === "b64" ? 2 * count : count));
}

export function selectLoad(s: X64Selector, { to: register, element, address, count }: InstructionOf<"load">): void {
  const to = s.value(register);
  const location = s.locate(address);
  const widen = WIDEN[element];
  const bytes = count * ELEMENT_BYTES[element];
  if (widen && count >= 4 && isOnePiece(count)) {
    s.unary(widen, location, to, 4 * count);
  } else if (s.isAvx512 && !widen && !isOnePiece(count)) {
    // Widening loads could be masked too, but the emulator that tests this code reads their masked-off bytes.
    const mask = laneMask(s, element, count);
    s.add(to, [location], (to, operands) => {
      s.assembler.vector(VECTOR.vmovups, s.size, to, 0, operands[0], NONE, mask() | ZEROING);
    });
  } else if (widen) {
    s.unary(widen, loadBytes(s, location, bytes), to);
  } else {
    loadBytes(s, location, bytes, to);
  }
}

export function selectBroadcast(s: X64Selector, { to, element, address }: InstructionOf<"broadcast">): void {
  const location = s.locate(address);
  const widen = WIDEN[element];
  const opcode = BROADCAST[ELEMENT_BYTES[element]];
  if (widen) s.unary(widen, s.unary(opcode, location, newVector(), s.size / 2), s.value(to));
  else s.unary(opcode, location, s.value(to));
}

/** Packs the low bytes of the first `count` 32-bit lanes together, without AVX-512. */
function truncateLanes(s: X64Selector, from: MachineValue, elementBytes: number, count: number): MachineValue {
  const byteOrder = elementBytes === 1 ? [0x0c080400] : [0x05040100, 0x0d0c0908];
  const packedParts = s.binary(VECTOR.vpshufb, from, s.constant(byteOrder));
  if (count <= 4) return packedParts;
  return s.binary(VECTOR.vpermd, s.constant(elementBytes === 1 ? [0, 4] : [0, 1, 4, 5]), packedParts);
}

export function selectStore(s: X64Selector, { from: register, element, address, count }: InstructionOf<"store">): void {
  const from = s.value(register);
  const location = s.locate(address);
  const elementBytes = ELEMENT_BYTES[element];
  const isNarrow = elementBytes < 4 && count > 1;
  if (s.isAvx512 && (isNarrow || !isOnePiece(count))) {
    const opcode = NARROW[elementBytes] ?? VECTOR.vmovupsStore;
    const mask = count === s.size / 4 ? undefined : laneMask(s, element, count);
    s.add(undefined, [from, location], (_, operands) => {
      s.assembler.vector(opcode, s.size, asRegister(operands[0]), 0, operands[1], NONE, mask?.());
    });
  } else {
    storeBytes(s, location, isNarrow ? truncateLanes(s, from, elementBytes, count) : from, count * elementBytes);
  }
}

export function selectGather(s: X64Selector, gather: InstructionOf<"gather">): void {
  const { element, count } = gather;
  const [to, at, indices] = [s.value(gather.to), s.locate(gather.address), s.value(gather.indices)];
  const scale = ELEMENT_BYTES[element];
  const start = { ...(at.index ? flatten(s, at) : at), scale };
  const widen = WIDEN[element];
  if (widen) s.unary(widen, gatherPacked(s, start, indices, count), to);
  else if (count === 1) loadBytes(s, { ...start, index: extractLane(s, indices, 0) }, scale, to);
  else gatherLanes(s, to, { ...start, index: indices }, count);
}

/** Processors gather only 32 and 64 bits, which would read past a narrow element. */
function gatherPacked(s: X64Selector, start: X64Location, indices: MachineValue, count: number): MachineValue {
  const elementBytes = start.scale;
  const perPart = 16 / elementBytes;
  const parts: MachineValue[] = [];
  let fourIndices = indices;
  for (let lane = 0; lane < count; lane++) {
    if (lane % 4 === 0) fourIndices = extractPart(s, indices, lane / 4);
    const location = { ...start, index: extractLane(s, fourIndices, lane % 4) };
    const part = Math.floor(lane / perPart);
    parts[part] =
      lane % perPart === 0
        ? loadBytes(s, location, elementBytes)
        : s.binary(INSERT[elementBytes], parts[part], location, newVector(), 16, lane % perPart);
  }
  return parts.length === 1 ? parts[0] : joinParts(s, parts[0], parts[1]);
}

/** A gather merges into its destination and clears its mask, and neither may be the register of the indices. */
function gatherLanes(s: X64Selector, to: MachineValue, location: X64Location, count: number): void {
  const { assembler, size } = s;
  const opcode = location.scale === 8 ? VECTOR.vpgatherdq : VECTOR.vpgatherdd;
  const cleared = newVector();
  s.add(cleared, [], (to) => assembler.vector(VECTOR.vpxor, 16, to, to, to));
  if (s.isAvx512) {
    const maskOffset = s.pool.offsetOf([leadingBits(count)]);
    const emit: X64Emit = (to, operands) => {
      assembler.vector(opcode, size, to, 0, operands[0], NONE, s.loadMask(PASSING_MASK, maskOffset));
    };
    s.add(to, [location, cleared], emit, 0, SECOND);
  } else {
    const maskOffset = s.pool.offsetOf(times(size / 4, (word) => (4 * word < count * location.scale ? 0xffffffff : 0)));
    const mask = newVector();
    s.add(mask, [], (to) => assembler.vector(VECTOR.vmovups, size, to, 0, inCode(maskOffset)));
    const emit: X64Emit = (to, operands) => assembler.vector(opcode, size, to, asRegister(operands[2]), operands[0]);
    s.add(to, [location, cleared, mask], emit, 0, SECOND);
  }
}
