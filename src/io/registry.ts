// Which filesystem serves which URI scheme. The empty scheme is the local one.

import { localFilesystem } from "#platform-files";
import { alreadyExists, failedPrecondition, invalidArgument, unimplemented } from "../core/errors.ts";
import { complete } from "./defaults.ts";
import { tidyUp } from "./failures.ts";
import type { CompleteFilesystem, Filesystem } from "./filesystem.ts";
import { httpFilesystem } from "./http.ts";
import { createRamFilesystem } from "./ram.ts";
import { s3Filesystem } from "./s3.ts";

/** Changes when filesystems written for the old interface would break. */
const FILESYSTEM_ABI_VERSION = 0;
/** Changes when the interface gains an operation. */
const FILESYSTEM_API_VERSION = 0;

/** What a plugin's `initFilesystems` gives. Both versions are 0. */
export interface FilesystemPlugin {
  abiVersion: number;
  apiVersion: number;
  filesystems: readonly { scheme: string; filesystem: Filesystem }[];
}

export interface Mount {
  readonly filesystem: CompleteFilesystem;
  /** Initialises the filesystem unless that has been done. */
  start(): Promise<void>;
  stop(): Promise<void>;
}

function createMount(scheme: string, filesystem: Filesystem): Mount {
  const init = filesystem.init.bind(filesystem);
  const cleanup = filesystem.cleanup.bind(filesystem);
  let started: Promise<void> | undefined;
  return {
    filesystem: complete(scheme, filesystem),
    start() {
      started ??= Promise.resolve()
        .then(init)
        .catch((error) => {
          started = undefined;
          throw error;
        });
      return started;
    },
    async stop() {
      await tidyUp(() => started);
      if (started) await cleanup();
    },
  };
}

const BUILT_IN: Record<string, Filesystem> = {
  "": localFilesystem,
  file: localFilesystem,
  ram: createRamFilesystem(),
  http: httpFilesystem,
  https: httpFilesystem,
  s3: s3Filesystem,
};

const mounts = new Map(Object.entries(BUILT_IN).map(([scheme, built]) => [scheme, createMount(scheme, built)]));

export function registeredSchemes(): string[] {
  return [...mounts.keys()];
}

export function mountFor(scheme: string): Mount {
  const mount = mounts.get(scheme);
  if (mount) return mount;
  const known = registeredSchemes().filter(Boolean).join(", ");
  throw unimplemented(`no filesystem is registered for "${scheme}". The schemes are ${known}; mountOpenDal adds more.`);
}

export function registerFilesystem(scheme: string, filesystem: Filesystem): void {
  if (typeof scheme !== "string" || !/^([a-z][a-z0-9+.-]*)?$/i.test(scheme)) {
    throw invalidArgument(`A scheme is a letter and then letters, digits, "+", "." or "-", but got "${scheme}".`);
  }
  const key = scheme.toLowerCase();
  if (mounts.has(key)) throw alreadyExists(`A filesystem is already registered for the scheme "${key}".`);
  for (const required of ["init", "cleanup"] as const) {
    if (typeof filesystem?.[required] !== "function") {
      throw failedPrecondition(`The filesystem for "${key}" has no ${required} function.`);
    }
  }
  mounts.set(key, createMount(key, filesystem));
}

/** Frees a scheme at once, then runs its filesystem's `cleanup`. */
export async function unregisterFilesystem(scheme: string): Promise<void> {
  const key = scheme.toLowerCase();
  const mount = mountFor(key);
  mounts.delete(key);
  await mount.stop();
}

/** Registers each of a plugin's filesystems. A bad one does not stop the others; the first error is thrown. */
export function registerFilesystemPlugin({ abiVersion, apiVersion, filesystems }: FilesystemPlugin): void {
  if (abiVersion !== FILESYSTEM_ABI_VERSION) {
    throw failedPrecondition(
      `The plugin has filesystem ABI ${abiVersion}, but Millrace has ${FILESYSTEM_ABI_VERSION}.`,
    );
  }
  if (!Array.isArray(filesystems)) throw invalidArgument("A filesystem plugin needs an array called filesystems.");
  if (apiVersion !== FILESYSTEM_API_VERSION) {
    console.warn(`A plugin has filesystem API ${apiVersion}, but Millrace has ${FILESYSTEM_API_VERSION}.`);
  }
  const failures: unknown[] = [];
  for (const entry of filesystems) {
    try {
      registerFilesystem(entry?.scheme, entry?.filesystem);
    } catch (error) {
      failures.push(error);
    }
  }
  if (failures.length > 0) throw failures[0];
}
