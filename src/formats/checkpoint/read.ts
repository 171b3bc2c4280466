// Finds the bundle that a path means, and reads tensors from it by key.

import { notFound } from "../../core/errors.ts";
import type { Tensor } from "../../core/tensor.ts";
import * as io from "../../io/index.ts";
import { BundleReader } from "../bundle/reader.ts";
import { latestName, readState } from "./state-file.ts";

export async function findLatest(folder: io.PathLike, options: io.OperationOptions): Promise<string | undefined> {
  const state = await readState(folder, options);
  return state && io.resolveInside(folder, latestName(state), options);
}

async function findPrefix(path: io.PathLike, options: io.OperationOptions): Promise<[io.PathLike, string]> {
  const state = await readState(path, options);
  if (state) return [path, latestName(state)];
  const [folder, name] = [io.dirname(path), io.basename(path).replace(/\.(index|data-\d+-of-\d+)$/, "")];
  if (name !== "" && (await io.exists(io.joinPath(folder, `${name}.index`), options))) return [folder, name];
  throw notFound(
    `${io.displayPath(path)}: this is neither a folder with a file named "checkpoint", nor the prefix of an ".index" file.`,
  );
}

/** @param path A folder, which means its latest checkpoint, or a prefix, or one of a checkpoint's files. */
export async function withCheckpoint<T>(
  path: io.PathLike,
  options: io.OperationOptions,
  use: (reader: BundleReader, prefix: string) => Promise<T>,
): Promise<T> {
  const [folder, name] = await findPrefix(path, options);
  const reader = await BundleReader.open(folder, name, options);
  try {
    return await use(reader, io.joinPath(folder, name));
  } finally {
    await reader.close();
  }
}

export function readTensors(
  path: io.PathLike,
  keys: readonly string[] | undefined,
  options: io.OperationOptions,
): Promise<Record<string, Tensor>> {
  return withCheckpoint(path, options, async (reader) => {
    const wanted = keys ?? [...reader.entries.values()].filter(({ dtype }) => dtype).map(({ key }) => key);
    return Object.fromEntries(await reader.read(wanted));
  });
}
