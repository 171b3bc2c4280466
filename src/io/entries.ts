// Finding, creating and deleting files and directories.

import { getOrCreate } from "../core/arrays.ts";
import { throwIfAborted } from "../core/task.ts";
import { dispatch, mountedPathOf } from "./dispatch.ts";
import { asMillraceError, tolerate, unlessAbsent } from "./failures.ts";
import type { FileStat, OperationOptions, Operations, PathStatus } from "./filesystem.ts";
import { cleanName, splitUri } from "./names.ts";
import { type PathLike, toPath } from "./paths.ts";

type PathFunction<Result> = (path: PathLike, options?: OperationOptions) => Promise<Result>;

function forward<Result>(
  select: (filesystem: Operations) => (name: string, options: OperationOptions) => Promise<Result>,
): PathFunction<Result> {
  return (path, options = {}) => dispatch(path, options, (filesystem, name) => select(filesystem)(name, options));
}

function succeeds(check: PathFunction<void>): PathFunction<boolean> {
  return async (path, options) => (await unlessAbsent(check(path, options).then(() => true))) ?? false;
}

export const stat: PathFunction<FileStat> = forward((filesystem) => filesystem.stat);
export const fileSize = forward((filesystem) => filesystem.fileSize);
/** Throws unless the path exists. */
export const checkExists = forward((filesystem) => filesystem.checkExists);
/** Throws unless the path is a directory. */
export const checkDirectory = forward((filesystem) => filesystem.checkDirectory);
/** False only if the path is known to be absent. Not being able to find out is an error. */
export const exists = succeeds(checkExists);
export const isDirectory = succeeds(checkDirectory);

/** The name within its filesystem, with every link followed. Its last parts need not exist. */
export const realPath = forward((filesystem) => filesystem.realPath);

export const createDirectory = forward((filesystem) => filesystem.createDirectory);
/** Creates a directory and its missing parents. It may exist already. */
export const createDirectories = forward((filesystem) => filesystem.createDirectories);
/** Makes the creation, renaming and deletion of a directory's entries survive a power cut. */
export const syncDirectory = forward((filesystem) => filesystem.syncDirectory);
export const deleteFile = forward((filesystem) => filesystem.deleteFile);
/** Deletes an empty directory. */
export const deleteDirectory = forward((filesystem) => filesystem.deleteDirectory);
/** Deletes as much of a tree as it can, following no links. An `IncompleteDeleteError` counts what is left. */
export const deleteRecursively = forward((filesystem) => filesystem.deleteRecursively);

/** The bare names in a directory, sorted. */
export function listDirectory(path: PathLike, options: OperationOptions = {}): Promise<string[]> {
  return dispatch(path, options, async (filesystem, name) =>
    (await filesystem.listDirectory(name, options)).toSorted(),
  );
}

/** As `listDirectory`, but a missing directory is empty. On an object store, one without files does not exist. */
export async function namesIn(path: PathLike, options?: OperationOptions): Promise<string[]> {
  return (await tolerate(listDirectory(path, options), "NOT_FOUND")) ?? [];
}

/** The status of `checkExists` for each path. Each filesystem is asked once, about all of its paths. */
export async function existsMany(paths: readonly PathLike[], options: OperationOptions = {}): Promise<PathStatus[]> {
  const statuses = new Array<PathStatus>(paths.length);
  const batches = new Map<Operations, { index: number; name: string }[]>();
  for (const [index, path] of paths.entries()) {
    try {
      const { filesystem, name } = await mountedPathOf(path);
      getOrCreate(batches, filesystem, () => []).push({ index, name });
    } catch (error) {
      statuses[index] = asMillraceError(error).code;
    }
  }
  for (const [filesystem, batch] of batches) {
    const names = batch.map(({ name }) => name);
    const answers = await dispatch(paths[batch[0].index], options, () => filesystem.existsMany(names, options));
    for (const [position, { index }] of batch.entries()) statuses[index] = answers[position];
  }
  throwIfAborted(options.signal);
  return statuses;
}

/** The part of a URI that translation dropped to make `name`. */
function droppedPrefix(uri: string, name: string): string {
  const { scheme, host, path } = splitUri(uri);
  if (scheme === "") return "";
  const whole = `${scheme}://${host}${cleanName(path)}`;
  return (
    [whole, whole.slice(0, -1)].find((form) => form.endsWith(name))?.slice(0, -name.length) ?? `${scheme}://${host}`
  );
}

/** The paths that match `pattern`, sorted. */
export function glob(pattern: string, options: OperationOptions = {}): Promise<string[]> {
  return dispatch(pattern, options, async (filesystem, name) => {
    const prefix = droppedPrefix(toPath(pattern), name);
    return (await filesystem.glob(name, options)).map((match) => prefix + match).sort();
  });
}
