// The instructions for loads and stores. WebAssembly has no masks, so a part of a vector moves in pieces of 8, 4, 2
// and 1 bytes.

import {
  ELEMENT_BYTES,
  type Element,
  type MemoryAddress,
  type MemoryInstruction,
} from "../../../compiler/vector/code.ts";
import { UNUSED_LOW_BYTES } from "./layout.ts";
import type { CoreOpcode, SimdOpcode } from "./opcodes.ts";
import { VECTOR_BYTES, type Writer } from "./writer.ts";

type Access<Kind> = Extract<MemoryInstruction, { kind: Kind }>;
type Bits = 8 | 16 | 32 | 64;

const UNALIGNED = 0;
/**
 * V8 spends a register or an instruction on each different offset of a broadcast. Below this limit, the rows of a
 * product share three offsets, and its steps share one address for each row.
 */
const BROADCAST_OFFSET_LIMIT = 16;
const PIECE_BITS: readonly Bits[] = [64, 32, 16, 8];

/** How to load a narrow element as a scalar, and how to extend the lowest four of a vector to 32 bits. */
const NARROW: Partial<Record<Element, { readonly load: CoreOpcode; readonly extend: readonly SimdOpcode[] }>> = {
  u8: { load: "i32.load8_u", extend: ["i16x8.extend_low_i8x16_u", "i32x4.extend_low_i16x8_u"] },
  s8: { load: "i32.load8_s", extend: ["i16x8.extend_low_i8x16_s", "i32x4.extend_low_i16x8_s"] },
  u16: { load: "i32.load16_u", extend: ["i32x4.extend_low_i16x8_u"] },
  s16: { load: "i32.load16_s", extend: ["i32x4.extend_low_i16x8_s"] },
};

interface Piece {
  readonly bits: Bits;
  /** Its place in the vector, counted in pieces of its own size. */
  readonly lane: number;
  readonly pushAddress: () => number;
}

export class AccessWriter {
  /** @param temporary A vector local that no register uses. */
  constructor(
    private readonly writer: Writer,
    private readonly localOf: (register: number) => number,
    private readonly temporary: number,
  ) {}

  load({ element, address, count }: Access<"load">): void {
    const { writer } = this;
    const bytes = count * ELEMENT_BYTES[element];
    if (bytes === VECTOR_BYTES) {
      writer.simd("v128.load", UNALIGNED, this.pushAddress(address));
    } else if (bytes === 8 && ELEMENT_BYTES[element] === 2) {
      writer.simd(element === "u16" ? "v128.load16x4_u" : "v128.load16x4_s", UNALIGNED, this.pushAddress(address));
    } else {
      this.loadPieces(this.split(address, bytes));
      for (const opcode of NARROW[element]?.extend ?? []) writer.simd(opcode);
    }
  }

  broadcast({ element, address }: Access<"broadcast">): void {
    this.splat(element, this.pushAddress(address, 0, BROADCAST_OFFSET_LIMIT));
  }

  gather({ element, address, indices, count }: Access<"gather">): void {
    const { writer } = this;
    const pushAddress = (lane: number): number => {
      const offset = this.pushAddress(address);
      writer.get(this.localOf(indices)).simd("i32x4.extract_lane", lane);
      this.addScaled(ELEMENT_BYTES[element]);
      return offset;
    };
    const narrow = NARROW[element];
    this.splat(element, pushAddress(0));
    for (let lane = 1; lane < count; lane++) {
      if (narrow) writer.op(narrow.load, UNALIGNED, pushAddress(lane)).simd("i32x4.replace_lane", lane);
      else this.insert({ bits: element === "b32" ? 32 : 64, lane, pushAddress: () => pushAddress(lane) });
    }
  }

  store({ element, address, from, count }: Access<"store">): void {
    const { writer } = this;
    const elementBytes = ELEMENT_BYTES[element];
    let local = this.localOf(from);
    if (count * elementBytes === VECTOR_BYTES) {
      const offset = this.pushAddress(address);
      writer.get(local).simd("v128.store", UNALIGNED, offset);
      return;
    }
    if (NARROW[element]) {
      writer.get(local, local).shuffle(elementBytes, (lane) => (lane % 4) * (4 / elementBytes));
      writer.set(this.temporary);
      local = this.temporary;
    }
    for (const { bits, lane, pushAddress } of this.split(address, count * elementBytes)) {
      const offset = pushAddress();
      writer.get(local).simd(`v128.store${bits}_lane`, UNALIGNED, offset, lane);
    }
  }

  /** Pushes most of an address, and returns the rest, which belongs in the access itself. */
  private pushAddress(
    { base, index, scale, displacement }: MemoryAddress,
    extra = 0,
    offsetLimit = UNUSED_LOW_BYTES,
  ): number {
    const { writer } = this;
    writer.get(this.localOf(base)).op("i32.wrap_i64");
    if (index !== undefined) {
      writer.get(this.localOf(index)).op("i32.wrap_i64");
      this.addScaled(scale);
    }
    const offset = (displacement + extra) & (offsetLimit - 1);
    const added = displacement + extra - offset;
    if (added !== 0) writer.i32(added | 0).op("i32.add");
    return offset;
  }

  private addScaled(scale: number): void {
    if (scale > 1) this.writer.i32(Math.log2(scale)).op("i32.shl");
    this.writer.op("i32.add");
  }

  private split(address: MemoryAddress, bytes: number): Piece[] {
    return PIECE_BITS.filter((bits) => bytes & (bits / 8)).map((bits) => {
      const start = bytes - (bytes % (bits / 4));
      return { bits, lane: start / (bits / 8), pushAddress: () => this.pushAddress(address, start) };
    });
  }

  private splat(element: Element, offset: number): void {
    const narrow = NARROW[element];
    if (narrow) this.writer.op(narrow.load, UNALIGNED, offset).simd("i32x4.splat");
    else this.writer.simd(element === "b32" ? "v128.load32_splat" : "v128.load64_splat", UNALIGNED, offset);
  }

  private loadPieces([first, ...others]: readonly Piece[]): void {
    this.writer.simd(`v128.load${first.bits}_splat`, UNALIGNED, first.pushAddress());
    for (const piece of others) this.insert(piece);
  }

  /** Loads a piece into the vector on the stack, which has to move above the address. */
  private insert({ bits, lane, pushAddress }: Piece): void {
    this.writer.set(this.temporary);
    const offset = pushAddress();
    this.writer.get(this.temporary).simd(`v128.load${bits}_lane`, UNALIGNED, offset, lane);
  }
}
