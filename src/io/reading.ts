// Reading files: whole, or by ranges straight into the caller's memory.

import { allocateBytes } from "../core/bytes.ts";
import { failedPrecondition, invalidArgument, outOfRange } from "../core/errors.ts";
import { check, is } from "../core/rules.ts";
import { readExactly } from "./bytes.ts";
import { openChecked } from "./defaults.ts";
import { dispatch, naming } from "./dispatch.ts";
import type { ReadableFile, ReadOptions } from "./filesystem.ts";
import { displayPath, type PathLike } from "./paths.ts";

/** An open file. Reads may overlap in time. Each one uses the options of `openReader` unless it has its own. */
export interface FileReader {
  /** The path, in the form for messages. */
  readonly path: string;
  /** The size when the file was opened. */
  readonly size: number;
  /** Fills `target` from `offset`. If the file ends first, fills what it can and throws a `ShortReadError`. */
  readInto(target: Uint8Array, offset: number, options?: ReadOptions): Promise<void>;
  /** Reads into a new array. A range past the end is OUT_OF_RANGE before anything is allocated. */
  read(offset: number, length: number, options?: ReadOptions): Promise<Uint8Array>;
  close(): Promise<void>;
}

const COUNT = is.integer(0);

function createReader(file: ReadableFile, path: PathLike, defaults: ReadOptions): FileReader {
  let closing: Promise<void> | undefined;

  function readAt(offset: number, overrides: ReadOptions | undefined, target: () => Uint8Array): Promise<Uint8Array> {
    const options = { ...defaults, ...overrides };
    return naming([path], options, () => {
      if (closing) throw failedPrecondition("the file is closed");
      check("the offset of a read", offset, COUNT);
      return readExactly(file, target(), offset, options);
    });
  }

  return {
    path: displayPath(path),
    size: file.size,
    async readInto(target, offset, options) {
      await readAt(offset, options, () => {
        if (!(target instanceof Uint8Array)) throw invalidArgument("the target of a read must be a Uint8Array");
        return target;
      });
    },
    read: (offset, length, options) =>
      readAt(offset, options, () => {
        check("the length of a read", length, COUNT);
        if (length > 0 && offset + length > file.size) {
          throw outOfRange(`wanted ${length} bytes at offset ${offset}, but the file has ${file.size}`);
        }
        return allocateBytes(length);
      }),
    close() {
      closing ??= naming([path], {}, () => file.close());
      return closing;
    },
  };
}

/** Opens a file for ranged reads. The caller must close it. */
export function openReader(path: PathLike, options: ReadOptions = {}): Promise<FileReader> {
  return dispatch(path, options, async (filesystem, name) =>
    createReader(await openChecked(filesystem, name, options), path, options),
  );
}

export function readFile(path: PathLike, options: ReadOptions = {}): Promise<Uint8Array> {
  return dispatch(path, options, (filesystem, name) => filesystem.readFile(name, options));
}

/** Reads a file as UTF-8. */
export function readText(path: PathLike, options: ReadOptions = {}): Promise<string> {
  return dispatch(path, options, async (filesystem, name) =>
    new TextDecoder().decode(await filesystem.readFile(name, options)),
  );
}

/** TensorFlow's read-only memory region: bytes that may be shared and must not be changed. It cannot be empty. */
export function readRegion(path: PathLike, options: ReadOptions = {}): Promise<Uint8Array> {
  return dispatch(path, options, async (filesystem, name) => {
    const region = await filesystem.readRegion(name, options);
    if (!(region instanceof Uint8Array)) throw failedPrecondition("the filesystem's region is not a Uint8Array");
    if (region.length === 0) throw invalidArgument("an empty file has no memory region");
    return region;
  });
}
