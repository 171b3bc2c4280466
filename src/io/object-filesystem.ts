// An object store as a filesystem: a directory exists while some key lies under it.
//
// No marker objects are written for empty directories. Servers that keep objects as files, rclone among them, store
// the marker "a/" as a file "a", after which nothing can be written under it.

import { alreadyExists, invalidArgument } from "../core/errors.ts";
import { isADirectory, missing, notADirectory, notEmpty, parentIsAFile, tolerate } from "./failures.ts";
import { type Filesystem, NO_LIFECYCLE, type OperationOptions } from "./filesystem.ts";
import { nameWithHost, segmentsOf, splitName } from "./names.ts";
import type { ObjectStore, StoredObject, StoreKey } from "./object-store.ts";
import { appendToObject, changeObject, openObject, statKey, writeObject } from "./object-transfers.ts";

async function refuseFileAsParent(target: StoreKey): Promise<void> {
  const segments = segmentsOf(target.key);
  const parents = segments.slice(1).map((_, index) => segments.slice(0, index + 1).join("/"));
  // Credentials are often limited to a prefix, and then they cannot see above it.
  const found = await Promise.all(parents.map((key) => tolerate(statKey(target, key), "PERMISSION_DENIED")));
  if (found.some((parent) => parent && !parent.isDirectory)) throw parentIsAFile();
}

async function find(target: StoreKey): Promise<StoredObject | undefined> {
  const { key } = target;
  const found = (key ? await statKey(target, key) : undefined) ?? (await statKey(target, `${key}/`));
  if (!found) await refuseFileAsParent(target);
  return found;
}

async function findExisting(target: StoreKey): Promise<StoredObject> {
  const found = await find(target);
  if (!found) throw missing();
  return found;
}

async function findFile(target: StoreKey): Promise<StoredObject> {
  const found = await findExisting(target);
  if (found.isDirectory) throw isADirectory();
  return found;
}

/** Checks that a file may be written here, and describes the one that is there now. */
async function findReplaceable(target: StoreKey): Promise<StoredObject | undefined> {
  const found = await find(target);
  if (found?.isDirectory) throw isADirectory();
  return found;
}

async function listDirectory(target: StoreKey): Promise<string[]> {
  if (!(await findExisting(target)).isDirectory) throw notADirectory();
  const prefix = `${target.key}/`;
  const keys = (await target.store.list(prefix, target.signal)).filter((key) => key !== prefix);
  // Other tools can make keys such as "a/../b", which no path of ours can name.
  return [...new Set(keys.flatMap((key) => segmentsOf(splitName(key)[1])))].filter((name) => name !== "..");
}

/** Divides a name into the store that holds it and the key within that store. */
export type Router = (segments: string[]) => { store: ObjectStore; key: string };

/** For a service where the host of a URI is a bucket. */
export function routeByBucket(storeFor: (bucket: string) => ObjectStore): Router {
  return ([bucket, ...rest]) => {
    if (!bucket) throw invalidArgument("the URI names no bucket");
    return { store: storeFor(bucket), key: rest.join("/") };
  };
}

export function createObjectFilesystem(route: Router): Filesystem {
  function operation<Result>(run: (target: StoreKey) => Promise<Result>) {
    return async (name: string, { signal }: OperationOptions) => run({ ...route(segmentsOf(name)), signal });
  }

  return {
    ...NO_LIFECYCLE,
    translateName: nameWithHost,
    openForReading: operation(async (target) => openObject(target, await findFile(target))),
    openForWriting: operation(async (target) => writeObject(target, await findReplaceable(target))),
    openForAppending: operation(async (target) => appendToObject(target, await findReplaceable(target))),
    stat: operation(async (target) => {
      const { size, modifiedNs, isDirectory } = await findExisting(target);
      return { size, modifiedNs, isDirectory };
    }),
    listDirectory: operation(listDirectory),
    async realPath(name) {
      const { store, key } = route(segmentsOf(name));
      return store.realPath?.(key) ?? name;
    },
    createDirectory: operation(async (target) => {
      if (await find(target)) throw alreadyExists("already exists");
    }),
    createDirectories: operation(async (target) => {
      if ((await find(target))?.isDirectory === false) throw notADirectory();
    }),
    async syncDirectory() {},
    deleteFile: operation(async (target) => {
      const { store, key, signal } = target;
      await changeObject(target, await findFile(target), async (condition) => {
        if (!condition.isAbsent) await store.delete(key, condition, signal);
      });
    }),
    deleteDirectory: operation(async (target) => {
      if ((await listDirectory(target)).length > 0) throw notEmpty();
      // What is left is another tool's marker, or a real directory on a service that has them.
      if (target.key !== "") await target.store.delete(`${target.key}/`, {}, target.signal);
    }),
  };
}
