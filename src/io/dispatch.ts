// The one way from a path to its filesystem. Whatever fails on the way leaves as a MillraceError that names the path.

import { locate } from "../core/errors.ts";
import { throwIfAborted } from "../core/task.ts";
import type { MountedPath } from "./defaults.ts";
import { asMillraceError } from "./failures.ts";
import type { Capabilities, CompleteFilesystem, OperationOptions } from "./filesystem.ts";
import { splitUri } from "./names.ts";
import { displayPath, type PathLike, toPath } from "./paths.ts";
import { mountFor } from "./registry.ts";

export function explain(error: unknown, ...paths: PathLike[]): unknown {
  return locate(asMillraceError(error), paths.map(displayPath).join(" to "));
}

export async function naming<T>(paths: PathLike[], { signal }: OperationOptions, work: () => Promise<T>): Promise<T> {
  try {
    throwIfAborted(signal);
    return await work();
  } catch (error) {
    throw explain(error, ...paths);
  }
}

export async function mountedPathOf(path: PathLike): Promise<MountedPath> {
  const uri = toPath(path);
  const mount = mountFor(splitUri(uri).scheme);
  await mount.start();
  return { filesystem: mount.filesystem, name: mount.filesystem.translateName(uri) };
}

export function dispatch<T>(
  path: PathLike,
  options: OperationOptions,
  operation: (filesystem: CompleteFilesystem, name: string) => Promise<T>,
): Promise<T> {
  return naming([path], options, async () => {
    const { filesystem, name } = await mountedPathOf(path);
    return operation(filesystem, name);
  });
}

/** What the filesystem that serves `path` can do. The path need not exist. */
export function capabilities(path: PathLike): Capabilities {
  try {
    return { ...mountFor(splitUri(toPath(path)).scheme).filesystem.capabilities };
  } catch (error) {
    throw explain(error, path);
  }
}
