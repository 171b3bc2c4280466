// `http://` and `https://`, read-only. Everything is a GET, because many servers and all signed URLs refuse HEAD.
//
// Opening a file asks for its first byte. If the server grants this and tells the file's version, each read is one
// ranged request, whose answer must be of that version. From any other server the file is downloaded once, and reads
// are served from that copy.

import { allocateBytes, concatenate } from "../core/bytes.ts";
import { hasCode, MillraceError, unimplemented } from "../core/errors.ts";
import { readInPieces } from "./bytes.ts";
import { changedWhileRead } from "./failures.ts";
import { type FileStat, type Filesystem, NO_LIFECYCLE, type ReadableFile, type ReadOptions } from "./filesystem.ts";
import {
  type HttpAnswer,
  PARTIAL_CONTENT,
  RANGE_NOT_SATISFIABLE,
  type RequestOptions,
  request,
  retryPolicy,
} from "./http-request.ts";
import { retrying, TransientError } from "./retry.ts";

const FIRST_BYTE = "0-0";
const SETTLED_MS = 2000;

/** Where a partial answer lies in its file, if it says so and counts the same bytes as we do. */
function rangeOf({ status, headers, compressed }: HttpAnswer): { start: number; size: number } | undefined {
  const match = /^bytes (\d+)-\d+\/(\d+)$/i.exec(headers.get("content-range") ?? "");
  if (status !== PARTIAL_CONTENT || compressed || !match) return undefined;
  return { start: Number(match[1]), size: Number(match[2]) };
}

function isWholeFile({ status }: HttpAnswer): boolean {
  return status !== PARTIAL_CONTENT && status !== RANGE_NOT_SATISFIABLE;
}

/** Reads a body to its end, which also frees its connection for the next request. */
async function countBytes({ chunks }: HttpAnswer): Promise<number> {
  let count = 0;
  for await (const chunk of chunks) count += chunk.length;
  return count;
}

function downloadedFile(bytes: Uint8Array): ReadableFile {
  const read = readInPieces((piece, offset) => {
    piece.set(bytes.subarray(offset, offset + piece.length));
    return piece.length;
  });
  return { size: bytes.length, read, async close() {} };
}

/** What tells one content of a URL from another. */
interface Version {
  /** Where the redirects ended. Tags and times tell contents apart only at one URL. */
  url: string;
  size: number;
  etag: string | undefined;
  modified: string | undefined;
}

/** Servers weaken a tag at will, as when they compress. */
const etagOf = ({ headers }: HttpAnswer): string | undefined => headers.get("etag")?.replace(/^W\//, "");

/** Undefined if a later answer could not be shown to be of the same content. */
function versionOf(answer: HttpAnswer, size: number | undefined): Version | undefined {
  const time = answer.headers.get("last-modified") ?? "";
  const now = Date.parse(answer.headers.get("date") ?? "") || Date.now();
  // Times are in whole seconds, so a file that has only just changed can change again under the same one.
  const modified = now - Date.parse(time) >= SETTLED_MS ? time : undefined;
  const etag = etagOf(answer);
  return size !== undefined && (etag || modified) ? { url: answer.url, size, etag, modified } : undefined;
}

/** Where in the file an answer's body starts. A cache may send the whole file although the origin has ranges. */
function startOf(answer: HttpAnswer, { size, etag, modified }: Version): number {
  const range = isWholeFile(answer) ? { start: 0, size: answer.length ?? size } : rangeOf(answer);
  const isSame = etag && etagOf(answer) ? etagOf(answer) === etag : answer.headers.get("last-modified") === modified;
  if (range?.size === size && isSame) return range.start;
  throw changedWhileRead();
}

function rangedFile(url: string, version: Version): ReadableFile {
  let source = version.url;

  /** Asks where the redirects first ended, for as long as that works. A signed URL expires. */
  async function requestRange(options: RequestOptions, use: (answer: HttpAnswer) => Promise<void>): Promise<void> {
    const asked = source;
    try {
      await request(asked, options, use);
    } catch (error) {
      if (asked === url || !hasCode(error, "UNAUTHENTICATED", "PERMISSION_DENIED", "NOT_FOUND", "UNKNOWN")) throw error;
      source = url;
      await request(url, options, use);
    }
  }

  async function read(target: Uint8Array, offset: number, { signal, onProgress }: ReadOptions): Promise<number> {
    let loaded = 0;

    async function receive(answer: HttpAnswer): Promise<void> {
      const before = loaded;
      let position = startOf(answer, version);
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

    await retrying({ ...retryPolicy(signal), progress: () => loaded }, async () => {
      // A server may send less than was asked for.
      while (loaded < target.length) {
        await requestRange({ range: `${offset + loaded}-${offset + target.length - 1}`, signal }, receive);
      }
    });
    return loaded;
  }

  return { size: version.size, read, async close() {} };
}

/** What arrived of a download that broke off, and that ranges can complete. */
interface Unfinished {
  whole: Uint8Array;
  loaded: number;
  version: Version;
}

async function download(answer: HttpAnswer, { onProgress }: ReadOptions): Promise<Uint8Array | Unfinished> {
  if (!isWholeFile(answer)) throw new MillraceError("UNAVAILABLE", "the server sent only a part of the file");
  const { length: total, chunks } = answer;
  const whole = total === undefined ? undefined : allocateBytes(total);
  const parts: Uint8Array[] = [];
  let loaded = 0;
  try {
    for await (const chunk of chunks) {
      if (whole) whole.set(chunk, loaded);
      else parts.push(chunk);
      loaded += chunk.length;
      onProgress?.({ loaded, total });
    }
    if (total === undefined) onProgress?.({ loaded, total: loaded });
    else if (loaded < total) throw new TransientError("UNAVAILABLE", `the server sent ${loaded} of ${total} bytes`);
  } catch (error) {
    const version = versionOf(answer, total);
    if (error instanceof TransientError && whole && version) return { whole, loaded, version };
    throw error;
  }
  return whole ?? concatenate(parts);
}

async function finish(url: string, arrived: Uint8Array | Unfinished, options: ReadOptions): Promise<Uint8Array> {
  if (arrived instanceof Uint8Array) return arrived;
  const { whole, loaded, version } = arrived;
  await rangedFile(url, version).read(whole.subarray(loaded), loaded, {
    signal: options.signal,
    onProgress: (rest) => options.onProgress?.({ loaded: loaded + rest.loaded, total: whole.length }),
  });
  return whole;
}

/** A download that starts again reports nothing until it has caught up. */
function neverGoingBack({ signal, onProgress }: ReadOptions): ReadOptions {
  let most = 0;
  return {
    signal,
    onProgress(progress) {
      if (progress.loaded < most && progress.loaded !== progress.total) return;
      most = progress.loaded;
      onProgress?.(progress);
    },
  };
}

/** Makes a request, and makes it again from the start after a failure that may pass. */
function persist<T>(url: string, options: RequestOptions, use: (answer: HttpAnswer) => Promise<T>): Promise<T> {
  return retrying(retryPolicy(options.signal), () => request(url, options, use));
}

async function readFile(url: string, given: ReadOptions): Promise<Uint8Array> {
  const options = neverGoingBack(given);
  return finish(url, await persist(url, { signal: options.signal }, (answer) => download(answer, options)), options);
}

async function openForReading(url: string, given: ReadOptions): Promise<ReadableFile> {
  const options = neverGoingBack(given);
  const found = await persist(url, { range: FIRST_BYTE, signal: options.signal }, async (answer) => {
    if (isWholeFile(answer)) return { arrived: await download(answer, options) };
    const version = versionOf(answer, rangeOf(answer)?.size);
    if (version) await countBytes(answer);
    return { version };
  });
  if (found.version) return rangedFile(url, found.version);
  return downloadedFile(await (found.arrived ? finish(url, found.arrived, options) : readFile(url, options)));
}

async function stat(url: string, { signal }: ReadOptions): Promise<FileStat> {
  async function describe(answer: HttpAnswer): Promise<FileStat | undefined> {
    const size = isWholeFile(answer) ? (answer.length ?? (await countBytes(answer))) : rangeOf(answer)?.size;
    const modifiedMs = Date.parse(answer.headers.get("last-modified") ?? "") || 0;
    return size === undefined ? undefined : { size, modifiedNs: BigInt(modifiedMs) * 1_000_000n, isDirectory: false };
  }
  const found =
    (await persist(url, { range: FIRST_BYTE, signal }, describe)) ?? (await persist(url, { signal }, describe));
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
  checkExists: (url, { signal }) => persist(url, { range: FIRST_BYTE, signal }, async () => {}),
  // The defaults of these two would take a URL apart as if it were a name.
  glob: noDirectories,
  createDirectories: noDirectories,
};
