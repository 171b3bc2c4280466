// Writing, copying and renaming files.

import { unimplemented } from "../core/errors.ts";
import { copyByReading } from "./defaults.ts";
import { dispatch, explain, mountedPathOf, naming } from "./dispatch.ts";
import { realPath } from "./entries.ts";
import type { OperationOptions, Operations, WritableFile } from "./filesystem.ts";
import { splitUri } from "./names.ts";
import { type PathLike, toPath } from "./paths.ts";
import { publish } from "./publish.ts";
import { type Content, chunksOf, createWriter, type FileWriter, type FillOptions, fill } from "./writer.ts";

export interface WriteOptions extends OperationOptions {
  /** Keeps what the file holds and writes after it. */
  append?: boolean;
}

function open(filesystem: Operations, name: string, options: WriteOptions): Promise<WritableFile> {
  return options.append ? filesystem.openForAppending(name, options) : filesystem.openForWriting(name, options);
}

/** Creates or empties a file, or appends to it. The caller must close or abort the writer. */
export function openWriter(path: PathLike, options: WriteOptions = {}): Promise<FileWriter> {
  return dispatch(path, options, async (filesystem, name) =>
    createWriter(await open(filesystem, name, options), options.signal, (error) => explain(error, path)),
  );
}

/** Writes a file in place, from one chunk or a stream of them. */
export function writeFile(path: PathLike, content: Content, options: WriteOptions & FillOptions = {}): Promise<void> {
  return dispatch(path, options, async (filesystem, name) => {
    const chunks = chunksOf(content);
    await fill(await open(filesystem, name, options), chunks, options);
  });
}

/** A local path under its own, absolute name, so that replacing what is there leaves the links to it alone. */
export async function withoutLinks(given: PathLike): Promise<string> {
  const path = toPath(given);
  return splitUri(path).scheme === "" ? realPath(path) : path;
}

/**
 * Writes a file durably and in one step: whenever the process dies, the file has its old content or the new. A link is
 * replaced, not followed, since it may have come with a stranger's folder. Pass a user's path through `withoutLinks`.
 */
export function replaceFile(path: PathLike, content: Content, options: FillOptions = {}): Promise<void> {
  return dispatch(path, options, (filesystem, name) =>
    publish(filesystem, name, chunksOf(content), { ...options, sync: true }),
  );
}

/** Copies a file, within a filesystem or between two. It replaces a file at `target`. */
export function copyFile(source: PathLike, target: PathLike, options: FillOptions = {}): Promise<void> {
  return naming([source, target], options, async () => {
    const from = await mountedPathOf(source);
    const to = await mountedPathOf(target);
    if (from.filesystem !== to.filesystem) return copyByReading(from, to, options);
    return from.filesystem.copy(from.name, to.name, options);
  });
}

/** Moves a file, or a directory where `capabilities` has `atomicRename`. It replaces a file but never a directory. */
export function rename(source: PathLike, target: PathLike, options: OperationOptions = {}): Promise<void> {
  return naming([source, target], options, async () => {
    const from = await mountedPathOf(source);
    const to = await mountedPathOf(target);
    if (from.filesystem !== to.filesystem) throw unimplemented("cannot rename from one filesystem to another");
    return from.filesystem.rename(from.name, to.name, options);
  });
}
