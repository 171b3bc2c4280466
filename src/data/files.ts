// What the sources that stream files share.

import { invalidArgument, locate, locating } from "../core/errors.ts";
import * as io from "../io/index.ts";
import { ahead } from "./ahead.ts";
import { Dataset } from "./dataset.ts";

/** Large enough that a request to a server is worth its delay. */
const READ_BYTES = 2 ** 20;
/** What a parser gets at once. The objects that it makes of so little die young. */
const PIECE_BYTES = 2 ** 15;

/** A file's bytes in order. The next read is under way while one is used. */
async function* piecesOf(path: string): AsyncIterable<Uint8Array> {
  const file = await io.openReader(path);
  function* offsets(): Iterable<number> {
    for (let offset = 0; offset < file.size; offset += READ_BYTES) yield offset;
  }
  try {
    const read = (offset: number): Promise<Uint8Array> => file.read(offset, Math.min(READ_BYTES, file.size - offset));
    for await (const bytes of ahead(offsets(), 1, read)) {
      for (let at = 0; at < bytes.length; at += PIECE_BYTES) yield bytes.subarray(at, at + PIECE_BYTES);
    }
  } finally {
    await file.close();
  }
}

/** Turns one file into elements, as its bytes come. */
export interface FileParser<T> {
  /** The elements that these bytes complete. */
  push(bytes: Uint8Array): Iterable<T>;
  /** Those that the end of the file completes. */
  end(): Iterable<T>;
}

/** The elements of the files, one file after another. Errors name the file. */
export function fileDataset<T>(
  caller: string,
  paths: io.PathLike | readonly io.PathLike[],
  makeParser: () => FileParser<T>,
): Dataset<T> {
  const names = locating(caller, () => (Array.isArray(paths) ? paths : [paths]).map(io.toPath));
  if (names.length === 0) throw invalidArgument(`${caller}: the list of files is empty.`);
  return new Dataset(async function* () {
    for (const name of names) {
      const parser = makeParser();
      try {
        for await (const piece of piecesOf(name)) for (const element of parser.push(piece)) yield element;
        for (const element of parser.end()) yield element;
      } catch (error) {
        throw locate(error, io.displayPath(name));
      }
    }
  });
}
