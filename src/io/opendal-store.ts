// Any OpenDAL service as an object store.
//
// A call into OpenDAL cannot be cancelled; only its own time limit ends it. So a call that changes what others see is
// always waited for, whatever the signal says. Otherwise it could take effect after its failure had been reported.

import type { Operator } from "opendal";
import { localFilesystem } from "#platform-files";
import { throwIfAborted } from "../core/task.ts";
import { PIECE_BYTES } from "./bytes.ts";
import { tidyUp, waitAtMost } from "./failures.ts";
import { childName, splitName, temporaryFor } from "./names.ts";
import type { ObjectStore, Upload } from "./object-store.ts";
import { createOperator, type ServiceSettings, translateError } from "./opendal-client.ts";

/** OpenDAL takes any Uint8Array, although its types ask for Node's subclass. */
const asBuffer = (bytes: Uint8Array): Buffer => bytes as Buffer;

async function toTheEnd<T>(start: () => Promise<T>, signal?: AbortSignal): Promise<T> {
  throwIfAborted(signal);
  return start().catch((error) => Promise.reject(translateError(error)));
}

/**
 * The service `fs` follows symbolic links, and writes in place, where a write that fails would leave neither the old
 * object nor the new. So its files are written aside and renamed.
 */
function onDisk(store: ObjectStore, operator: Operator, root: string): ObjectStore {
  async function startUpload(key: string, signal: AbortSignal | undefined): Promise<Upload> {
    const [, base] = splitName(key);
    const temporary = key.slice(0, -base.length) + temporaryFor(base);
    const upload = await store.startUpload(temporary, signal);
    return {
      add: upload.add,
      async finish() {
        await upload.finish({});
        await toTheEnd(() => operator.rename(temporary, key), signal);
      },
      abort: () => store.delete(temporary, {}, undefined),
    };
  }

  return {
    ...store,
    startUpload,
    // With a scheme, the result cannot be mistaken for the name that was asked about.
    realPath: async (key) => `file://${await localFilesystem.realPath?.(childName(root, key), {})}`,
    async put(key, bytes, condition, signal) {
      const upload = await startUpload(key, signal);
      try {
        await upload.add(bytes);
        await upload.finish(condition);
      } catch (error) {
        await tidyUp(upload.abort);
        throw error;
      }
    },
  };
}

export function createOpenDalStore(settings: ServiceSettings): ObjectStore {
  const operator = createOperator(settings);
  const can = operator.capability();

  /** For a call that may as well go on unseen. */
  function whileWanted<T>(start: () => Promise<T>, signal: AbortSignal | undefined): Promise<T> {
    return waitAtMost(toTheEnd(start, signal), settings.timeoutMs, signal);
  }

  const append: ObjectStore["append"] = async (key, bytes, signal) => {
    await toTheEnd(() => operator.write(key, asBuffer(bytes), { append: true }), signal);
  };

  const store: ObjectStore = {
    checksEtags: can.readWithIfMatch,
    async stat(key, signal) {
      // OpenDAL takes the root for granted, but a bucket can be missing.
      if (key === "/") await whileWanted(async () => (await operator.lister("/", { limit: 1 })).next(), signal);
      const metadata = await whileWanted(() => operator.stat(key), signal);
      const isDirectory = metadata.isDirectory();
      return {
        size: isDirectory ? 0 : Number(metadata.contentLength),
        modifiedNs: BigInt(Date.parse(metadata.lastModified ?? "") || 0) * 1_000_000n,
        isDirectory,
        etag: metadata.etag || undefined,
        version: metadata.etag || metadata.lastModified || undefined,
      };
    },
    list: async (prefix, signal) => (await whileWanted(() => operator.list(prefix), signal)).map((one) => one.path()),
    read(key, { offset, length, etag }, signal) {
      const range = { offset: BigInt(offset), size: BigInt(length), ifMatch: can.readWithIfMatch ? etag : undefined };
      return whileWanted(() => operator.read(key, range), signal);
    },
    async put(key, bytes, { etag, isAbsent }, signal) {
      const ifMatch = can.writeWithIfMatch ? etag : undefined;
      const ifNotExists = can.writeWithIfNotExists ? isAbsent : undefined;
      await toTheEnd(() => operator.write(key, asBuffer(bytes), { ifMatch, ifNotExists }), signal);
    },
    async startUpload(key, signal) {
      const options = can.writeCanMulti ? { chunk: BigInt(PIECE_BYTES) } : {};
      const writer = await toTheEnd(() => operator.writer(key, options), signal);
      let closing: Promise<void> | undefined;
      return {
        add: (part) => whileWanted(() => writer.write(asBuffer(part)), signal),
        finish() {
          closing ??= toTheEnd(() => writer.close(), signal);
          return closing;
        },
        // The binding cannot cancel an upload, but one that is never closed never appears.
        async abort() {},
      };
    },
    append: can.writeCanAppend ? append : undefined,
    delete: (key, _condition, signal) => toTheEnd(() => operator.delete(key), signal),
  };
  return settings.service.toLowerCase() === "fs" ? onDisk(store, operator, settings.config.root) : store;
}
