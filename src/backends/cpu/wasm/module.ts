// Wraps function bodies in a module that imports the machine's memory, and exports each function under its number.

import { TYPES } from "./opcodes.ts";
import { Writer } from "./writer.ts";

export type KernelFunction = (argumentsAddress: number, scratchAddress: number, tile: number) => void;

const MAGIC_AND_VERSION = [0x00, 0x61, 0x73, 0x6d, 1, 0, 0, 0];
const SECTIONS = { type: 1, import: 2, function: 3, export: 7, code: 10 };
const KINDS = { function: 0, memory: 2 };
const KERNEL_TYPE = [TYPES.function, 3, TYPES.i32, TYPES.i32, TYPES.i32, 0];
/** Limits that any memory meets. A shared one must state a maximum, and this is 65,536 pages. */
const LIMITS = { unshared: [0, 0], shared: [3, 0, 0x80, 0x80, 0x04] };

const asciiOf = (name: string): number[] => Array.from(name, (letter) => letter.charCodeAt(0));

export function encodeModule(
  bodies: readonly (readonly number[] | Uint8Array)[],
  isMemoryShared: boolean,
): Uint8Array<ArrayBuffer> {
  const module = new Writer().raw(MAGIC_AND_VERSION);
  const section = (id: number, count: number, writeEntry: (entries: Writer, index: number) => void): void => {
    const entries = new Writer().unsigned(count);
    for (let index = 0; index < count; index++) writeEntry(entries, index);
    module.raw([id]).sized(entries.bytes);
  };
  section(SECTIONS.type, 1, (entries) => entries.raw(KERNEL_TYPE));
  section(SECTIONS.import, 1, (entries) => {
    entries.sized(asciiOf("machine")).sized(asciiOf("memory")).unsigned(KINDS.memory);
    entries.raw(isMemoryShared ? LIMITS.shared : LIMITS.unshared);
  });
  section(SECTIONS.function, bodies.length, (entries) => entries.unsigned(0));
  section(SECTIONS.export, bodies.length, (entries, index) => {
    const name = asciiOf(String(index));
    entries.sized(name).unsigned(KINDS.function).unsigned(index);
  });
  section(SECTIONS.code, bodies.length, (entries, index) => entries.sized(bodies[index]));
  return new Uint8Array(module.bytes);
}
