// `http://` and `https://`, read-only. Everything is a GET, because many servers and all signed URLs refuse HEAD.
//
// Opening a file asks for its first byte. A server that grants this tells the size too, and then each read is one
// ranged request. From any other server the file is downloaded once, and reads are served from that copy.

import { allocateBytes, concatenate } from "../core/bytes.ts";
import { MillraceError, unimplemented } from "../core/errors.ts";
import { readInPieces } from "./bytes.ts";
import { type FileStat, type Filesystem, NO_LIFECYCLE, type ReadableFile, type ReadOptions } from "./filesystem.ts";
import { type Answer, PARTIAL_CONTENT, RANGE_NOT_SATISFIABLE, request } from "./http-request.ts";

const FIRST_BYTE = "0-0";

/** Where a partial answer lies in its file, if it says so and counts the same bytes as we do. */
function rangeOf({ status, headers, compressed }: Answer): { start: number; size: number } | undefined {
  const match = /^bytes (\d+)-\d+\/(\d+)$/i.exec(headers.get("content-range") ?? "");
  if (status !== PARTIAL_CONTENT || compressed || !match) return undefined;
  return { start: Number(match[1]), size: Number(match[2]) };
}

function isWholeFile({ status }: Answer): boolean {
  return status !== PARTIAL_CONTENT && status !== RANGE_NOT_SATISFIABLE;
}

/** Reads a body to its end, which also frees its connection for the next request. */
async function countBytes({ chunks }: Answer): Promise<number> {
  let count = 0;
  for await (const chunk of chunks) count += chunk.length;
  return count;
}

async function download(answer: Answer, { onProgress }: ReadOptions): Promise<Uint8Array> {
  if (!isWholeFile(answer)) throw new MillraceError("UNAVAILABLE", "the server sent only a part of the file");
  const { length: total, chunks } = answer;
  const whole = total === undefined ? undefined : allocateBytes(total);
  const parts: Uint8Array[] = [];
  let loaded = 0;
  for await (const chunk of chunks) {
    if (whole) whole.set(chunk, loaded);
    else parts.push(chunk);
    loaded += chunk.length;
    onProgress?.({ loaded, total });
  }
  if (total === undefined) onProgress?.({ loaded, total: loaded });
  else if (loaded < total) throw new MillraceError("UNAVAILABLE", `the server sent ${loaded} of ${total} bytes`);
  return whole ?? concatenate(parts);
}

function readFile(url: string, options: ReadOptions): Promise<Uint8Array> {
  return request(url, { signal: options.signal }, (answer) => download(answer, options));
}

function downloadedFile(bytes: Uint8Array): ReadableFile {
  const read = readInPieces((piece, offset) => {
    piece.set(bytes.subarray(offset, offset + piece.length));
    return piece.length;
  });
  return { size: bytes.length, read, async close() {} };
}

/** Servers weaken or drop a tag at will, as when they compress, so only a different value means a different file. */
function versionOf({ headers }: Answer): string | undefined {
  return headers.get("etag")?.replace(/^W\//, "");
}

function rangedFile(url: string, size: number, version: string | undefined): ReadableFile {
  /** Where in the file an answer's body starts. A cache may send the whole file although the origin has ranges. */
  function startOf(answer: Answer): number {
    const range = isWholeFile(answer) ? { start: 0, size: answer.length ?? size } : rangeOf(answer);
    if (range?.size === size && (!version || (versionOf(answer) ?? version) === version)) return range.start;
    throw new MillraceError("ABORTED", "the file changed on the server while it was being read");
  }

  async function read(target: Uint8Array, offset: number, { signal, onProgress }: ReadOptions): Promise<number> {
    let loaded = 0;

    async function receive(answer: Answer): Promise<void> {
      const before = loaded;
      let position = startOf(answer);
      for await (const chunk of answer.chunks) {
        const skip = offset + loaded - position;
        if (skip < 0 || loaded === target.length) break;
        const wanted = chunk.subarray(skip, skip + target.length - loaded);
        target.set(wanted, loaded);
        loaded += wanted.length;
        position += chunk.length;
        onProgress?.({ loaded, total: target.length });
      }
      if (loaded === before) throw new MillraceError("UNAVAILABLE", `the server sent no bytes at ${offset + loaded}`);
    }

    // A server may send less than was asked for.
    while (loaded < target.length) {
      await request(url, { range: `${offset + loaded}-${offset + target.length - 1}`, signal }, receive);
    }
    return loaded;
  }

  return { size, read, async close() {} };
}

async function openForReading(url: string, options: ReadOptions): Promise<ReadableFile> {
  const file = await request(url, { range: FIRST_BYTE, signal: options.signal }, async (answer) => {
    if (isWholeFile(answer)) return downloadedFile(await download(answer, options));
    const range = rangeOf(answer);
    if (!range) return undefined;
    await countBytes(answer);
    return rangedFile(url, range.size, versionOf(answer));
  });
  return file ?? downloadedFile(await readFile(url, options));
}

async function stat(url: string, { signal }: ReadOptions): Promise<FileStat> {
  async function describe(answer: Answer): Promise<FileStat | undefined> {
    const size = isWholeFile(answer) ? (answer.length ?? (await countBytes(answer))) : rangeOf(answer)?.size;
    const modifiedMs = Date.parse(answer.headers.get("last-modified") ?? "") || 0;
    return size === undefined ? undefined : { size, modifiedNs: BigInt(modifiedMs) * 1_000_000n, isDirectory: false };
  }
  const found =
    (await request(url, { range: FIRST_BYTE, signal }, describe)) ?? (await request(url, { signal }, describe));
  if (!found) throw new MillraceError("UNAVAILABLE", "the server does not tell the file's size");
  return found;
}

function noDirectories(): Promise<never> {
  return Promise.reject(unimplemented("HTTP has no directories to list or create"));
}

export const httpFilesystem: Filesystem = {
  ...NO_LIFECYCLE,
  translateName: (url) => url,
  openForReading,
  readFile,
  stat,
  checkExists: (url, { signal }) => request(url, { range: FIRST_BYTE, signal }, async () => {}),
  // The defaults of these two would take a URL apart as if it were a name.
  glob: noDirectories,
  createDirectories: noDirectories,
};
