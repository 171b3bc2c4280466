// CRC-32C by the processor's own instruction, which every processor with AVX2 has.

import { Assembler, memory, R8, R9, R10, RAX } from "./assembler.ts";
import type { CallingConvention } from "./convention.ts";
import { BINARY, PLAIN, UNARY } from "./opcodes.ts";

export function assembleCrc32c(convention: CallingConvention): Uint8Array {
  const [request, position, end, state] = [R8, R9, R10, RAX];
  const assembler = new Assembler();
  assembler.binary(BINARY.load, request, convention.arguments[0]);
  assembler.binary(BINARY.load, position, memory(request, 0));
  assembler.binary(BINARY.load, end, memory(request, 8));
  assembler.binary(BINARY.load, state, memory(request, 16));
  const nextWord = assembler.place();
  assembler.binary(BINARY.crc32, state, memory(position));
  assembler.unary(UNARY.add, position, 8);
  assembler.binary(BINARY.cmp, position, end);
  assembler.jump(nextWord, "l");
  assembler.binary(BINARY.store, state, memory(request, 16));
  assembler.plain(PLAIN.ret);
  return assembler.finish();
}
