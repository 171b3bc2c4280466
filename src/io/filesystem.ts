// What a filesystem must and may provide. docs/filesystems.md has the table of status codes that each one owes.
//
// Operations receive names, which `translateName` makes from URIs. Their errors need not mention the name, because
// the facade puts the URI in front of every message.

import type { ErrorCode } from "../core/errors.ts";

/** Whatever object a filesystem uses to identify a transaction. Millrace only passes it along. */
export type TransactionToken = object;

/** Options that every operation takes. */
export interface OperationOptions {
  /** Stops the operation with CANCELLED, or with DEADLINE_EXCEEDED if it came from `AbortSignal.timeout`. */
  signal?: AbortSignal;
  /** What `startTransaction` gave, if the operation is part of one. */
  transaction?: TransactionToken | null;
}

/** How far one read has got, in bytes. `total` is undefined while a server has not told it. */
export interface ReadProgress {
  loaded: number;
  total: number | undefined;
}

export interface ReadOptions extends OperationOptions {
  /** To be called as the bytes arrive. */
  onProgress?: (progress: ReadProgress) => void;
}

/** What a filesystem's `stat` gives. */
export interface FileStat {
  /** In bytes; 0 for a directory. */
  size: number;
  /** Nanoseconds since 1970, or 0 where the filesystem does not say. */
  modifiedNs: bigint;
  isDirectory: boolean;
}

/** What a filesystem's `openForReading` gives. */
export interface ReadableFile {
  readonly size: number;
  /** Fills `target` from `offset` and returns the count of bytes read. The range is within `size` and not empty. */
  read(target: Uint8Array, offset: number, options: ReadOptions): Promise<number>;
  close(): Promise<void>;
}

/** Calls never overlap, and the last one is `close` or `abort`. */
export interface WritableFile {
  /** Where the first byte will go: the file's size when appending. Default: 0. */
  readonly start?: number;
  /** Returns the count of bytes written; fewer than given means that space ran out. Must not keep `bytes`. */
  write(bytes: Uint8Array): Promise<number>;
  /** Lets readers see what was written. Default: nothing. */
  flush?(): Promise<void>;
  /** Makes what was written survive a power cut. Default: `flush`. */
  sync?(): Promise<void>;
  close(): Promise<void>;
  /** Gives up, discarding whatever is not yet visible. Default: `close`. */
  abort?(): Promise<void>;
}

export type PathStatus = "OK" | ErrorCode;

export type OptionValue = string | number | readonly string[] | readonly number[];

type Operation<Result> = (name: string, options: OperationOptions) => Promise<Result>;
type Transfer = (source: string, target: string, options: OperationOptions) => Promise<void>;

/** Every operation. Those without a stated default are UNIMPLEMENTED when a filesystem leaves them out. */
export interface Operations {
  /** Default: drops the scheme and host, and resolves `.`, `..` and doubled slashes. */
  translateName(uri: string): string;

  openForReading(name: string, options: ReadOptions): Promise<ReadableFile>;
  /** Default: opens, reads and closes. */
  readFile(name: string, options: ReadOptions): Promise<Uint8Array>;
  /** The file's bytes, which may be shared and must not be changed. Default: `readFile`. */
  readRegion(name: string, options: ReadOptions): Promise<Uint8Array>;
  openForWriting: Operation<WritableFile>;
  openForAppending: Operation<WritableFile>;

  stat: Operation<FileStat>;
  /** Default: `stat`. */
  checkExists: Operation<void>;
  /** Default: `checkExists` on each name. */
  existsMany(names: readonly string[], options: OperationOptions): Promise<PathStatus[]>;
  /** Default: `stat`. */
  checkDirectory: Operation<void>;
  /** Default: `stat`. */
  fileSize: Operation<number>;
  /** Bare names, in any order. */
  listDirectory: Operation<string[]>;
  /** The names that match. Default: `listDirectory` wherever the pattern has a wildcard. */
  glob: Operation<string[]>;
  /** The absolute name with every link followed, whether or not its last parts exist. Default: the name itself. */
  realPath: Operation<string>;

  createDirectory: Operation<void>;
  /** Default: `createDirectory` on each missing level. */
  createDirectories: Operation<void>;
  /** Makes a directory's entries survive a power cut. Default: `checkDirectory`. */
  syncDirectory: Operation<void>;
  /** Deletes a link, not what it leads to. */
  deleteFile: Operation<void>;
  deleteDirectory: Operation<void>;
  /** Default: `deleteFile`, `listDirectory` and `deleteDirectory`. */
  deleteRecursively: Operation<void>;
  /** Default: `copy`, then `deleteFile`. */
  rename: Transfer;
  /** Default: reads and writes. */
  copy: Transfer;

  /** Starts a transaction that holds `name`. Default: null, like the next three, so tokens mean nothing. */
  startTransaction: Operation<TransactionToken | null>;
  addToTransaction(name: string, token: TransactionToken | null): Promise<void>;
  transactionFor: Operation<TransactionToken | null>;
  endTransaction(token: TransactionToken | null): Promise<void>;

  /** Default: none. */
  listOptions(): Promise<string[]>;
  /** Default: NOT_FOUND, as for `setOption`. */
  getOption(key: string): Promise<OptionValue>;
  setOption(key: string, value: OptionValue): Promise<void>;
  /** Default: nothing. */
  flushCaches(): Promise<void>;
}

/** The files of one URI scheme. */
export interface Filesystem extends Partial<Operations> {
  /** Runs once, before the first operation. If it fails, the next operation tries again. */
  init(): void | Promise<void>;
  /** Runs when the filesystem is unregistered, if `init` had succeeded. */
  cleanup(): void | Promise<void>;
  /** Whether `rename` moves files and directories in one indivisible step. */
  readonly atomicRename?: boolean;
}

/** What callers may rely on at a path. */
export interface Capabilities {
  /** `rename` moves files and directories in one indivisible step. Object stores cannot. */
  atomicRename: boolean;
  /** Directories can be listed and told from files. HTTP has none. */
  list: boolean;
  write: boolean;
}

/** A filesystem with its defaults filled in. */
export interface CompleteFilesystem extends Operations {
  readonly capabilities: Capabilities;
}

/** The `init` and `cleanup` of a filesystem that holds nothing between operations. */
export const NO_LIFECYCLE: Pick<Filesystem, "init" | "cleanup"> = { init() {}, cleanup() {} };
