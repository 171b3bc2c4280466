// The requests that an object store must offer to become a filesystem. None is sent again after its promise settles.

import type { FileStat } from "./filesystem.ts";

/** How often a request to a store is retried. */
export const STORE_RETRIES = 3;

export interface StoredObject extends FileStat {
  etag: string | undefined;
  /** Changes when the content does: the ETag, or else the time. Undefined if the store tells neither. */
  version: string | undefined;
}

/** What must be at a key for a change to take effect. A store that cannot check this makes the change anyway. */
export interface Precondition {
  etag?: string;
  isAbsent?: boolean;
}

/** One object that is sent in parts, and appears when it is finished. */
export interface Upload {
  /** Every part but the last has `PIECE_BYTES`. */
  add(part: Uint8Array): Promise<void>;
  finish(condition: Precondition): Promise<void>;
  abort(): Promise<void>;
}

type Signal = AbortSignal | undefined;

export interface ObjectStore {
  /** Whether `read` fails with ABORTED when the object has another ETag than the one given. */
  readonly checksEtags: boolean;
  /** A key that ends in a slash is a directory's, and "/" is the root's. NOT_FOUND if nothing is there. */
  stat(key: string, signal: Signal): Promise<StoredObject>;
  /** The keys of the objects and directories directly under `prefix`. */
  list(prefix: string, signal: Signal): Promise<string[]>;
  read(key: string, range: { offset: number; length: number; etag?: string }, signal: Signal): Promise<Uint8Array>;
  put(key: string, bytes: Uint8Array, condition: Precondition, signal: Signal): Promise<void>;
  startUpload(key: string, signal: Signal): Promise<Upload>;
  /** Absent if the store cannot add to an object. */
  append?(key: string, bytes: Uint8Array, signal: Signal): Promise<void>;
  delete(key: string, condition: Precondition, signal: Signal): Promise<void>;
  /** Where a key leads once every link is followed. Absent if the store has no links that we can see. */
  realPath?(key: string): Promise<string>;
}

/** One key of one store, during one operation. The root's key is empty. */
export interface StoreKey {
  store: ObjectStore;
  key: string;
  signal: Signal;
}
