// Completes a filesystem: each operation that it leaves out is built from the others, or is UNIMPLEMENTED.

import { allocateBytes } from "../core/bytes.ts";
import { hasCode, type MillraceError, notFound, unimplemented } from "../core/errors.ts";
import { throwIfAborted } from "../core/task.ts";
import { checkFile, readExactly, withFile } from "./bytes.ts";
import { asMillraceError, IncompleteDeleteError, isADirectory, notADirectory, tidyUp, tolerate } from "./failures.ts";
import type {
  CompleteFilesystem,
  Filesystem,
  OperationOptions,
  Operations,
  PathStatus,
  ReadableFile,
  ReadOptions,
} from "./filesystem.ts";
import { globByListing } from "./glob.ts";
import { childName, cleanName, splitName, splitUri, trimSlashes } from "./names.ts";
import { publish, streamOf } from "./publish.ts";

export async function openChecked(filesystem: Operations, name: string, options: ReadOptions): Promise<ReadableFile> {
  return checkFile(await filesystem.openForReading(name, options), "size", "read", "close");
}

export interface MountedPath {
  filesystem: CompleteFilesystem;
  name: string;
}

export function copyByReading(source: MountedPath, target: MountedPath, options: OperationOptions): Promise<void> {
  return withFile(openChecked(source.filesystem, source.name, options), async (file) => {
    if (source.filesystem === target.filesystem && source.name === target.name) return;
    await publish(target.filesystem, target.name, streamOf(file, options), options);
  });
}

function statusOf(work: Promise<void>): Promise<PathStatus> {
  return work.then(
    () => "OK",
    (error) => asMillraceError(error).code,
  );
}

async function renameByCopying(
  filesystem: Operations,
  source: string,
  target: string,
  options: OperationOptions,
): Promise<void> {
  const targetIsNew = (await statusOf(filesystem.checkExists(target, options))) === "NOT_FOUND";
  await filesystem.copy(source, target, options);
  if (source === target) return;
  // Once the copy is made, finishing is the quickest way to a sound state, so the signal no longer counts.
  const { transaction } = options;
  try {
    await filesystem.deleteFile(source, { transaction });
  } catch (error) {
    // A delete that timed out may still have happened, and then the copy is the only one.
    const sourceRemains = (await statusOf(filesystem.checkExists(source, { transaction }))) === "OK";
    if (targetIsNew && sourceRemains && !hasCode(error, "DEADLINE_EXCEEDED")) {
      await tidyUp(() => filesystem.deleteFile(target, { transaction }));
    }
    throw error;
  }
}

async function createLevels(filesystem: Operations, name: string, options: OperationOptions): Promise<void> {
  const found = await tolerate(filesystem.stat(name, options), "NOT_FOUND");
  if (found?.isDirectory) return;
  if (found) throw notADirectory();
  const [parent] = splitName(name);
  if (parent !== name) await createLevels(filesystem, parent, options);
  try {
    await filesystem.createDirectory(name, options);
  } catch (error) {
    if (!hasCode(error, "ALREADY_EXISTS")) throw error;
    // Someone else made it meanwhile.
    await filesystem.checkDirectory(name, options);
  }
}

async function deleteTree(filesystem: Operations, root: string, options: OperationOptions): Promise<void> {
  const undeleted = { files: 0, directories: 0 };
  let firstFailure: MillraceError | undefined;

  function record(kind: keyof typeof undeleted, error: unknown): void {
    undeleted[kind]++;
    firstFailure ??= asMillraceError(error);
  }

  async function remove(name: string): Promise<void> {
    throwIfAborted(options.signal);
    try {
      // Trying this first, rather than asking `stat`, deletes a link to a directory without entering it.
      return await filesystem.deleteFile(name, options);
    } catch (error) {
      if (hasCode(error, "NOT_FOUND")) return name === root ? record("directories", error) : undefined;
      if (!hasCode(error, "FAILED_PRECONDITION")) return record("files", error);
    }
    try {
      for (const child of await filesystem.listDirectory(name, options)) await remove(childName(name, child));
      // On an object store a directory goes with its last file.
      await tolerate(filesystem.deleteDirectory(name, options), "NOT_FOUND");
    } catch (error) {
      record("directories", error);
    }
  }

  await remove(root);
  if (firstFailure) throw new IncompleteDeleteError(firstFailure, undeleted);
}

function defaultsFor(scheme: string, self: CompleteFilesystem): Operations {
  const absent = (action: string) => () => Promise.reject(unimplemented(`${scheme}:// cannot ${action}`));
  const noSuchOption = (key: string) => Promise.reject(notFound(`${scheme}:// has no option "${key}"`));
  const nothing = async () => {};
  return {
    translateName: (uri) => cleanName(splitUri(uri).path),

    openForReading: absent("read files"),
    readFile: (name, options) =>
      withFile(openChecked(self, name, options), (file) => readExactly(file, allocateBytes(file.size), 0, options)),
    readRegion: (name, options) => self.readFile(name, options),
    openForWriting: absent("write files"),
    openForAppending: absent("append to files"),

    stat: absent("describe files"),
    async checkExists(name, options) {
      await self.stat(name, options);
    },
    async existsMany(names, options) {
      const statuses: PathStatus[] = [];
      for (const name of names) statuses.push(await statusOf(self.checkExists(name, options)));
      return statuses;
    },
    async checkDirectory(name, options) {
      if (!(await self.stat(name, options)).isDirectory) throw notADirectory();
    },
    async fileSize(name, options) {
      const { size, isDirectory } = await self.stat(name, options);
      if (isDirectory) throw isADirectory();
      return size;
    },
    listDirectory: absent("list directories"),
    glob: (pattern, options) => globByListing(self, pattern, options),
    realPath: async (name) => name,

    createDirectory: absent("create directories"),
    createDirectories: (name, options) => createLevels(self, name, options),
    syncDirectory: (name, options) => self.checkDirectory(name, options),
    deleteFile: absent("delete files"),
    deleteDirectory: absent("delete directories"),
    // With a slash at its end, the name of a link would mean the directory that it leads to.
    deleteRecursively: (name, options) => deleteTree(self, trimSlashes(name), options),
    rename: (source, target, options) => renameByCopying(self, source, target, options),
    copy: (source, target, options) =>
      copyByReading({ filesystem: self, name: source }, { filesystem: self, name: target }, options),

    startTransaction: async () => null,
    addToTransaction: nothing,
    transactionFor: async () => null,
    endTransaction: nothing,

    listOptions: async () => [],
    getOption: noSuchOption,
    setOption: noSuchOption,
    flushCaches: nothing,
  };
}

/** Copies the operations of `filesystem`, so that later changes to it have no effect, and fills in the rest. */
export function complete(scheme: string, filesystem: Filesystem): CompleteFilesystem {
  const capabilities = {
    atomicRename: filesystem.atomicRename === true && filesystem.rename !== undefined,
    list: filesystem.listDirectory !== undefined,
    write: filesystem.openForWriting !== undefined,
  };
  const self = { capabilities } as CompleteFilesystem;
  const operations = Object.entries(defaultsFor(scheme, self)).map(([key, fallback]) => {
    const own = filesystem[key as keyof Operations];
    return [key, typeof own === "function" ? own.bind(filesystem) : fallback];
  });
  return Object.assign(self, Object.fromEntries(operations));
}
