// Arrays of bytes that are not a tensor's.

import { total } from "./arrays.ts";
import { resourceExhausted } from "./errors.ts";

export function allocateBytes(length: number): Uint8Array<ArrayBuffer> {
  try {
    return new Uint8Array(length);
  } catch (cause) {
    throw resourceExhausted(`cannot hold ${length} bytes in one array`, { cause });
  }
}

export function concatenate(parts: readonly Uint8Array[]): Uint8Array<ArrayBuffer> {
  const whole = allocateBytes(total(parts.map((part) => part.length)));
  let offset = 0;
  for (const part of parts) {
    whole.set(part, offset);
    offset += part.length;
  }
  return whole;
}

export const dataViewOf = (bytes: Uint8Array): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

export const NO_BYTES = new Uint8Array(0);
