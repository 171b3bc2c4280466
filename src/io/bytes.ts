// Moving bytes between memory and open files. Long transfers go in pieces, so that they can report progress and be
// cancelled, and because one system call cannot move 2 GB.

import { failedPrecondition, resourceExhausted } from "../core/errors.ts";
import { throwIfAborted } from "../core/task.ts";
import { ShortReadError } from "./failures.ts";
import type { ReadableFile, ReadOptions, WritableFile } from "./filesystem.ts";

export const PIECE_BYTES = 8 * 2 ** 20;

/** Builds a file's `read` from `readSome`, which fills the start of a piece and returns 0 only at the end. */
export function readInPieces(
  readSome: (piece: Uint8Array, offset: number, options: ReadOptions) => number | Promise<number>,
): ReadableFile["read"] {
  return async (target, offset, options) => {
    let loaded = 0;
    while (loaded < target.length) {
      throwIfAborted(options.signal);
      const count = await readSome(target.subarray(loaded, loaded + PIECE_BYTES), offset + loaded, options);
      if (count === 0) break;
      loaded += count;
      options.onProgress?.({ loaded, total: target.length });
    }
    return loaded;
  };
}

/** The tables that a plugin returns are checked like those that it registers. */
export function checkFile<File extends object>(file: File, ...required: (keyof File & string)[]): File {
  const absent = required.filter((key) => file?.[key] === undefined);
  if (absent.length > 0) throw failedPrecondition(`the filesystem opened a file that has no ${absent.join(" or ")}`);
  return file;
}

export async function withFile<T>(opening: Promise<ReadableFile>, use: (file: ReadableFile) => Promise<T>): Promise<T> {
  const file = await opening;
  try {
    return await use(file);
  } finally {
    await file.close();
  }
}

export async function readExactly(
  file: ReadableFile,
  target: Uint8Array,
  offset: number,
  options: ReadOptions,
): Promise<Uint8Array> {
  const available = target.subarray(0, Math.max(file.size - offset, 0));
  const count = available.length > 0 ? await file.read(available, offset, options) : 0;
  if (count < target.length) throw new ShortReadError(offset, target.length, count);
  return target;
}

export async function writeExactly(file: WritableFile, bytes: Uint8Array, signal?: AbortSignal): Promise<void> {
  for (let offset = 0; offset < bytes.length; offset += PIECE_BYTES) {
    throwIfAborted(signal);
    const piece = bytes.subarray(offset, offset + PIECE_BYTES);
    const count = await file.write(piece);
    if (count < piece.length) throw resourceExhausted(`there was room for only ${count} of ${piece.length} bytes`);
  }
}
