// Chooses instructions for loads, stores and gathers, none of which touches a byte outside its elements.
//
// AVX-512 masks off the other lanes. AVX2's masked stores are slow on AMD, so there a partial access is made of plain
// moves of 16, 8, 4, 2 and 1 bytes.

import { ELEMENT_BYTES, type Element } from "../../../compiler/vector/code.ts";
import { times } from "../../../core/arrays.ts";
import { newScalar, newVector, SECOND } from "../native/selector.ts";
import type { Value } from "../native/steps.ts";
import { inCode, NONE, ZEROING } from "./assembler.ts";
import { BINARY, VECTOR, type VectorOpcode } from "./opcodes.ts";
import { extractLane } from "./select-vector.ts";
import { asRegister, type Emit, PASSING_MASK, type Place, type Selection } from "./selection.ts";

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

/** The same place with neither an index nor a displacement. */
function flatten(s: Selection, place: Place): Place {
  const base = newScalar();
  s.add(base, [place], (to, operands) => s.assembler.binary(BINARY.lea, to, operands[0]));
  return { base, index: undefined, scale: 1, displacement: 0, broadcast: false };
}

function advance(s: Selection, place: Place, bytes: number): Place {
  const start = place.displacement + bytes < 2 ** 31 ? place : flatten(s, place);
  return { ...start, displacement: start.displacement + bytes };
}

/** The `part`th 16 bytes of a vector, in the low bytes of another. */
function extractPart(s: Selection, from: Value, part: number): Value {
  if (part === 0) return from;
  const to = newVector();
  s.add(to, [from], (to, operands) => {
    s.assembler.vector(VECTOR.vextracti128, s.size, asRegister(operands[0]), 0, to, part);
  });
  return to;
}

function joinParts(s: Selection, low: Value, high: Value, to = newVector()): Value {
  return s.binary(VECTOR.vinserti128, low, high, to, 32, 1);
}

function loadBytes(s: Selection, place: Place, bytes: number, to = newVector()): Value {
  if (isOnePiece(bytes)) return s.unary(LOAD_LOW[bytes] ?? VECTOR.vmovups, place, to, Math.max(16, bytes));
  if (bytes > 16) return joinParts(s, loadBytes(s, place, 16), loadBytes(s, advance(s, place, 16), bytes - 16), to);
  const lastPiece = bytes & -bytes;
  const before = bytes - lastPiece;
  return s.binary(
    INSERT[lastPiece],
    loadBytes(s, place, before),
    advance(s, place, before),
    to,
    16,
    before / lastPiece,
  );
}

function storeBytes(s: Selection, place: Place, from: Value, bytes: number): void {
  const write = (opcode: VectorOpcode, size: number, offset: number, lane: number): void => {
    s.add(undefined, [from, offset === 0 ? place : advance(s, place, offset)], (_, operands) => {
      s.assembler.vector(opcode, size, asRegister(operands[0]), 0, operands[1], lane);
    });
  };
  if (bytes >= 16) {
    const piece = largestPiece(bytes);
    write(VECTOR.vmovupsStore, piece, 0, NONE);
    if (bytes > piece) storeBytes(s, advance(s, place, 16), extractPart(s, from, 1), bytes - 16);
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
function laneMask(s: Selection, element: Element, count: number): () => number {
  return s.mask(leadingBits(element === "b64" ? 2 * count : count));
}

export function selectLoad(s: Selection, to: Value, element: Element, place: Place, count: number): void {
  const widen = WIDEN[element];
  const bytes = count * ELEMENT_BYTES[element];
  if (widen && count >= 4 && isOnePiece(count)) {
    s.unary(widen, place, to, 4 * count);
  } else if (s.isAvx512 && !widen && !isOnePiece(count)) {
    // Widening loads could be masked too, but the emulator that tests this code reads their masked-off bytes.
    const mask = laneMask(s, element, count);
    s.add(to, [place], (to, operands) => {
      s.assembler.vector(VECTOR.vmovups, s.size, to, 0, operands[0], NONE, mask() | ZEROING);
    });
  } else if (widen) {
    s.unary(widen, loadBytes(s, place, bytes), to);
  } else {
    loadBytes(s, place, bytes, to);
  }
}

export function selectBroadcast(s: Selection, to: Value, element: Element, place: Place): void {
  const widen = WIDEN[element];
  const opcode = BROADCAST[ELEMENT_BYTES[element]];
  if (widen) s.unary(widen, s.unary(opcode, place, newVector(), s.size / 2), to);
  else s.unary(opcode, place, to);
}

/** Packs the low bytes of the first `count` 32-bit lanes together, without AVX-512. */
function truncateLanes(s: Selection, from: Value, elementBytes: number, count: number): Value {
  const byteOrder = elementBytes === 1 ? [0x0c080400] : [0x05040100, 0x0d0c0908];
  const packedParts = s.binary(VECTOR.vpshufb, from, s.constant(byteOrder));
  if (count <= 4) return packedParts;
  return s.binary(VECTOR.vpermd, s.constant(elementBytes === 1 ? [0, 4] : [0, 1, 4, 5]), packedParts);
}

export function selectStore(s: Selection, from: Value, element: Element, place: Place, count: number): void {
  const elementBytes = ELEMENT_BYTES[element];
  const isNarrow = elementBytes < 4 && count > 1;
  if (s.isAvx512 && (isNarrow || !isOnePiece(count))) {
    const opcode = NARROW[elementBytes] ?? VECTOR.vmovupsStore;
    const mask = count === s.size / 4 ? undefined : laneMask(s, element, count);
    s.add(undefined, [from, place], (_, operands) => {
      s.assembler.vector(opcode, s.size, asRegister(operands[0]), 0, operands[1], NONE, mask?.());
    });
  } else {
    storeBytes(s, place, isNarrow ? truncateLanes(s, from, elementBytes, count) : from, count * elementBytes);
  }
}

export function selectGather(s: Selection, to: Value, element: Element, at: Place, indices: Value, count: number) {
  const scale = ELEMENT_BYTES[element];
  const start = { ...(at.index ? flatten(s, at) : at), scale };
  const widen = WIDEN[element];
  if (widen) s.unary(widen, gatherPacked(s, start, indices, count), to);
  else if (count === 1) loadBytes(s, { ...start, index: extractLane(s, indices, 0) }, scale, to);
  else gatherLanes(s, to, { ...start, index: indices }, count);
}

/** Processors gather only 32 and 64 bits, which would read past a narrow element. */
function gatherPacked(s: Selection, start: Place, indices: Value, count: number): Value {
  const elementBytes = start.scale;
  const perPart = 16 / elementBytes;
  const parts: Value[] = [];
  let fourIndices = indices;
  for (let lane = 0; lane < count; lane++) {
    if (lane % 4 === 0) fourIndices = extractPart(s, indices, lane / 4);
    const place = { ...start, index: extractLane(s, fourIndices, lane % 4) };
    const part = Math.floor(lane / perPart);
    parts[part] =
      lane % perPart === 0
        ? loadBytes(s, place, elementBytes)
        : s.binary(INSERT[elementBytes], parts[part], place, newVector(), 16, lane % perPart);
  }
  return parts.length === 1 ? parts[0] : joinParts(s, parts[0], parts[1]);
}

/** A gather merges into its destination and clears its mask, and neither may be the register of the indices. */
function gatherLanes(s: Selection, to: Value, place: Place, count: number): void {
  const { assembler, size } = s;
  const opcode = place.scale === 8 ? VECTOR.vpgatherdq : VECTOR.vpgatherdd;
  const cleared = newVector();
  s.add(cleared, [], (to) => assembler.vector(VECTOR.vpxor, 16, to, to, to));
  if (s.isAvx512) {
    const maskOffset = s.pool.offsetOf([leadingBits(count)]);
    const emit: Emit = (to, operands) => {
      assembler.vector(opcode, size, to, 0, operands[0], NONE, s.loadMask(PASSING_MASK, maskOffset));
    };
    s.add(to, [place, cleared], emit, 0, SECOND);
  } else {
    const maskOffset = s.pool.offsetOf(times(size / 4, (word) => (4 * word < count * place.scale ? 0xffffffff : 0)));
    const mask = newVector();
    s.add(mask, [], (to) => assembler.vector(VECTOR.vmovups, size, to, 0, inCode(maskOffset)));
    const emit: Emit = (to, operands) => assembler.vector(opcode, size, to, asRegister(operands[2]), operands[0]);
    s.add(to, [place, cleared, mask], emit, 0, SECOND);
  }
}
