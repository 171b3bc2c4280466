// What the sources that stream files share.

import { invalidArgument, locate, locating } from "../core/errors.ts";
import * as io from "../io/index.ts";
import { ahead } from "./ahead.ts";
import { Dataset } from "./dataset.ts";

/** Large enough that a request to a server is worth its delay. */
const READ_BYTES = 2 ** 20;
/** What a parser gets at once. The objects that it makes of so little die young. */
const PIECE_BYTES = 2 ** 15;

/** Turns one file into elements, as its bytes come. */
export interface FileParser<T> {
  /** The elements that these bytes complete. */
  push(bytes: Uint8Array): Iterable<T>;
  /** Those that the end of the file completes. */
  end(): Iterable<T>;
}

function* offsetsIn({ size }: io.FileReader): Iterable<number> {
  for (let offset = 0; offset < size; offset += READ_BYTES) yield offset;
}

/** The next read is under way while one is used. */
async function* piecesOf(file: io.FileReader): AsyncIterable<Uint8Array> {
  const read = (offset: number): Promise<Uint8Array> => file.read(offset, Math.min(READ_BYTES, file.size - offset));
  for await (const bytes of ahead(offsetsIn(file), 1, read)) {
    for (let at = 0; at < bytes.length; at += PIECE_BYTES) yield bytes.subarray(at, at + PIECE_BYTES);
  }
}

/** The elements of the files, one file after another. Errors name the file. */
export function fileDataset<T>(
  caller: string,
  paths: io.PathLike | readonly io.PathLike[],
  makeParser: (size: number) => FileParser<T>,
  unpack = (pieces: AsyncIterable<Uint8Array>): AsyncIterable<Uint8Array> => pieces,
): Dataset<T> {
  const names = locating(caller, () => (Array.isArray(paths) ? paths : [paths]).map(io.toPath));
  if (names.length === 0) throw invalidArgument(`${caller}: the list of files is empty.`);
  return new Dataset(async function* () {
    for (const name of names) {
      const file = await io.openReader(name);
      try {
        const parser = makeParser(file.size);
        for await (const piece of unpack(piecesOf(file))) {
          for (const element of parser.push(piece)) yield element;
        }
        yield* parser.end();
      } catch (error) {
        throw locate(error, file.path);
      } finally {
        await file.close();
      }
    }
  });
}
