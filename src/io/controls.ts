// Transactions, options and caches. They belong to a whole filesystem, which any path on it selects.

import { dispatch } from "./dispatch.ts";
import type { OperationOptions, OptionValue, TransactionToken } from "./filesystem.ts";
import type { PathLike } from "./paths.ts";

/** Starts a transaction that holds `path`, which need not exist. Null if the filesystem has no transactions. */
export function startTransaction(path: PathLike, options: OperationOptions = {}): Promise<TransactionToken | null> {
  return dispatch(path, options, (filesystem, name) => filesystem.startTransaction(name, options));
}

export function addToTransaction(path: PathLike, token: TransactionToken | null): Promise<void> {
  return dispatch(path, {}, (filesystem, name) => filesystem.addToTransaction(name, token));
}

/** The transaction that holds `path`: NOT_FOUND if none does, and null if the filesystem has no transactions. */
export function transactionFor(path: PathLike, options: OperationOptions = {}): Promise<TransactionToken | null> {
  return dispatch(path, options, (filesystem, name) => filesystem.transactionFor(name, options));
}

export function endTransaction(path: PathLike, token: TransactionToken | null): Promise<void> {
  return dispatch(path, {}, (filesystem) => filesystem.endTransaction(token));
}

export function listOptions(path: PathLike): Promise<string[]> {
  return dispatch(path, {}, (filesystem) => filesystem.listOptions());
}

export function getOption(path: PathLike, key: string): Promise<OptionValue> {
  return dispatch(path, {}, (filesystem) => filesystem.getOption(key));
}

export function setOption(path: PathLike, key: string, value: OptionValue): Promise<void> {
  return dispatch(path, {}, (filesystem) => filesystem.setOption(key, value));
}

export function flushCaches(path: PathLike): Promise<void> {
  return dispatch(path, {}, (filesystem) => filesystem.flushCaches());
}
