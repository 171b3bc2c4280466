// Reading and changing one object of a store. A read never mixes two versions, and a change that was given up on
// cannot undo a later one.

import { allocateBytes, concatenate } from "../core/bytes.ts";
import { hasCode, MillraceError } from "../core/errors.ts";
import { PIECE_BYTES, readExactly, readInPieces } from "./bytes.ts";
import { changedWhileRead, tidyUp, tolerate } from "./failures.ts";
import type { ReadableFile, WritableFile } from "./filesystem.ts";
import type { Precondition, StoredObject, StoreKey, Upload } from "./object-store.ts";
import { fill } from "./writer.ts";

const MOST_CONDITIONAL_TRIES = 4;

export function statKey({ store, signal }: StoreKey, key: string): Promise<StoredObject | undefined> {
  return tolerate(store.stat(key, signal), "NOT_FOUND");
}

export async function openObject(target: StoreKey, { size, etag, version }: StoredObject): Promise<ReadableFile> {
  const { store, key } = target;

  async function readRange(offset: number, length: number, signal: AbortSignal | undefined): Promise<Uint8Array> {
    const bytes = await store.read(key, { offset, length, etag }, signal);
    if (bytes.length > length) throw new MillraceError("UNAVAILABLE", "the server ignored a range");
    if (etag && store.checksEtags) return bytes;
    const now = await statKey({ ...target, signal }, key);
    if (now?.size !== size || now.version !== version) throw changedWhileRead();
    return bytes;
  }

  // With nothing to compare versions by, only a single request is sure to see one.
  const copy = version === undefined && size > 0 ? await readRange(0, size, target.signal) : undefined;
  const read = readInPieces(async (piece, offset, { signal }) => {
    const bytes = copy?.subarray(offset, offset + piece.length) ?? (await readRange(offset, piece.length, signal));
    piece.set(bytes);
    return bytes.length;
  });
  return { size, read, async close() {} };
}

const conditionFor = (found: StoredObject | undefined): Precondition =>
  found ? { etag: found.etag } : { isAbsent: true };

/**
 * Makes a change on condition that the key still holds what we last saw there. A request that we gave up on may be held
 * up in the store and carried out at any time, and the condition makes it fail once a later write has been made.
 * While we still wait, the last writer wins as on a disk: we look again, and repeat the change.
 */
export async function changeObject(
  target: StoreKey,
  found: StoredObject | undefined,
  change: (condition: Precondition) => Promise<void>,
): Promise<void> {
  let seen = found;
  for (let tries = 0; tries < MOST_CONDITIONAL_TRIES; tries++) {
    try {
      return await change(conditionFor(seen));
    } catch (error) {
      if (!hasCode(error, "ABORTED", "ALREADY_EXISTS", "NOT_FOUND", "UNIMPLEMENTED", "INVALID_ARGUMENT")) throw error;
    }
    const now = await statKey(target, target.key);
    // The condition holds, so it is conditions themselves that this store refuses.
    if (now?.version === seen?.version) break;
    seen = now;
  }
  await change({});
}

/** Uploads in parts as they fill, or in one request if there is only one. The object appears when it is closed. */
export function writeObject(target: StoreKey, replaced: StoredObject | undefined): WritableFile {
  const { store, key, signal } = target;
  let upload: Upload | undefined;
  let held: Uint8Array[] = [];
  let room = PIECE_BYTES;

  async function sendHeld(): Promise<Upload> {
    upload ??= await store.startUpload(key, signal);
    await upload.add(concatenate(held));
    [held, room] = [[], PIECE_BYTES];
    return upload;
  }

  async function commit(): Promise<void> {
    if (upload) return changeObject(target, replaced, (await sendHeld()).finish);
    const bytes = concatenate(held);
    return changeObject(target, replaced, (condition) => store.put(key, bytes, condition, signal));
  }

  const abort = (): Promise<void> => tidyUp(() => upload?.abort());
  return {
    async write(bytes) {
      for (let offset = 0; offset < bytes.length; ) {
        if (room === 0) await sendHeld();
        const copy = concatenate([bytes.subarray(offset, offset + room)]);
        held.push(copy);
        room -= copy.length;
        offset += copy.length;
      }
      return bytes.length;
    },
    close: () => commit().catch((error) => abort().then(() => Promise.reject(error))),
    abort,
  };
}

async function appendByRewriting(target: StoreKey, bytes: Uint8Array): Promise<void> {
  const { key, signal } = target;
  const found = await statKey(target, key);
  const old = found && (await readExactly(await openObject(target, found), allocateBytes(found.size), 0, { signal }));
  await fill(writeObject(target, found), old ? [old, bytes] : bytes, { signal });
}

/** Collects writes until a flush. Where the store cannot append, a flush uploads the whole object again. */
export function appendToObject(target: StoreKey, found: StoredObject | undefined): WritableFile {
  const { store, key, signal } = target;
  let stored = found !== undefined;
  let pending: Uint8Array[] = [];

  async function flush(): Promise<void> {
    if (stored && pending.length === 0) return;
    const bytes = concatenate(pending);
    await (store.append ? store.append(key, bytes, signal) : appendByRewriting(target, bytes));
    stored = true;
    pending = [];
  }

  return {
    start: found?.size,
    async write(bytes) {
      pending.push(concatenate([bytes]));
      return bytes.length;
    },
    flush,
    close: flush,
    async abort() {},
  };
}
