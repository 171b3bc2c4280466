// Any OpenDAL service as a filesystem, treated as an object store: a directory exists while some key lies under it.
//
// No marker objects are written for empty directories. Servers that keep objects as files, rclone among them, store
// the marker "a/" as a file "a", after which nothing can be written under it.

import { getOrCreate } from "../core/arrays.ts";
import { concatenate } from "../core/bytes.ts";
import { alreadyExists, invalidArgument, MillraceError } from "../core/errors.ts";
import { PIECE_BYTES, piecesOf, readInPieces } from "./bytes.ts";
import { isADirectory, missing, notADirectory, notEmpty, parentIsAFile, tolerate } from "./failures.ts";
import {
  type FileStat,
  type Filesystem,
  NO_LIFECYCLE,
  type OperationOptions,
  type ReadableFile,
  type WritableFile,
} from "./filesystem.ts";
import { nameWithHost, segmentsOf, splitName } from "./names.ts";
import { type Client, connect, type ServiceSettings } from "./opendal-client.ts";

/** One key of one store, during one operation. The root's key is empty. */
interface Target {
  client: Client;
  key: string;
  signal: AbortSignal | undefined;
}

interface Found extends FileStat {
  etag: string | undefined;
}

/** OpenDAL takes any Uint8Array, although its types ask for Node's subclass. */
function asBuffer(bytes: Uint8Array): Buffer {
  return bytes as Buffer;
}

async function statKey({ client, signal }: Target, key: string): Promise<Found | undefined> {
  const metadata = await tolerate(
    client.call((operator) => operator.stat(key), signal),
    "NOT_FOUND",
  );
  if (!metadata) return undefined;
  const isDirectory = metadata.isDirectory();
  return {
    size: isDirectory ? 0 : Number(metadata.contentLength),
    modifiedNs: BigInt(Date.parse(metadata.lastModified ?? "") || 0) * 1_000_000n,
    isDirectory,
    etag: metadata.etag ?? undefined,
  };
}

async function refuseFileAsParent(target: Target): Promise<void> {
  const segments = segmentsOf(target.key);
  const parents = segments.slice(1).map((_, index) => segments.slice(0, index + 1).join("/"));
  // Credentials are often limited to a prefix, and then they cannot see above it.
  const found = await Promise.all(parents.map((key) => tolerate(statKey(target, key), "PERMISSION_DENIED")));
  if (found.some((parent) => parent && !parent.isDirectory)) throw parentIsAFile();
}

async function find(target: Target): Promise<Found | undefined> {
  const { client, key, signal } = target;
  // OpenDAL takes the root for granted, but a bucket can be missing.
  if (key === "") await client.call(async (operator) => (await operator.lister("/", { limit: 1 })).next(), signal);
  const found = (await statKey(target, key || "/")) ?? (await statKey(target, `${key}/`));
  if (!found) await refuseFileAsParent(target);
  return found;
}

async function findExisting(target: Target): Promise<Found> {
  const found = await find(target);
  if (!found) throw missing();
  return found;
}

async function findFile(target: Target): Promise<Found> {
  const found = await findExisting(target);
  if (found.isDirectory) throw isADirectory();
  return found;
}

/** Checks that a file may be written here, and describes the one that is there now. */
async function findReplaceable(target: Target): Promise<Found | undefined> {
  const found = await find(target);
  if (found?.isDirectory) throw isADirectory();
  return found;
}

async function listDirectory(target: Target): Promise<string[]> {
  if (!(await findExisting(target)).isDirectory) throw notADirectory();
  const prefix = `${target.key}/`;
  const entries = await target.client.call((operator) => operator.list(prefix), target.signal);
  const keys = entries.map((entry) => entry.path()).filter((key) => key !== prefix);
  // Other tools can make keys such as "a/../b", which no path of ours can name.
  return [...new Set(keys.flatMap((key) => segmentsOf(splitName(key)[1])))].filter((name) => name !== "..");
}

async function openForReading(target: Target): Promise<ReadableFile> {
  const { client, key } = target;
  const { size, etag } = await findFile(target);
  // The condition keeps pieces of two versions of an object from being mixed.
  const ifMatch = client.operator.capability().readWithIfMatch ? etag : undefined;
  const read = readInPieces(async (piece, offset, { signal }) => {
    const range = { offset: BigInt(offset), size: BigInt(piece.length), ifMatch };
    const bytes = await client.call((operator) => operator.read(key, range), signal);
    if (bytes.length > piece.length) throw new MillraceError("UNAVAILABLE", "the server ignored a range");
    piece.set(bytes);
    return bytes.length;
  });
  return { size, read, async close() {} };
}

/** Uploads in parts as they fill. The object appears when it is closed. */
async function startUpload({ client, key, signal }: Target): Promise<WritableFile> {
  const options = client.operator.capability().writeCanMulti ? { chunk: BigInt(PIECE_BYTES) } : {};
  const writer = await client.call((operator) => operator.writer(key, options), signal);
  return {
    async write(bytes) {
      await client.call(() => writer.write(asBuffer(bytes)), signal);
      return bytes.length;
    },
    close: () => client.call(() => writer.close(), signal),
    // The binding cannot cancel an upload, but one that is never closed never appears.
    async abort() {},
  };
}

async function upload(target: Target, bytes: Uint8Array): Promise<void> {
  const file = await startUpload(target);
  for (const piece of piecesOf(bytes)) await file.write(piece);
  await file.close();
}

/** Collects writes until a flush. Where the service cannot append, a flush uploads the whole object again. */
async function openForAppending(target: Target): Promise<WritableFile> {
  const { client, key, signal } = target;
  const found = await findReplaceable(target);
  let stored = found !== undefined;
  let pending: Uint8Array[] = [];

  async function flush(): Promise<void> {
    if (stored && pending.length === 0) return;
    if (client.operator.capability().writeCanAppend) {
      await client.call((operator) => operator.write(key, asBuffer(concatenate(pending)), { append: true }), signal);
    } else {
      const old = stored ? [await client.call((operator) => operator.read(key), signal)] : [];
      await upload(target, concatenate([...old, ...pending]));
    }
    stored = true;
    pending = [];
  }

  return {
    start: found?.size,
    async write(bytes) {
      pending.push(concatenate([bytes]));
      return bytes.length;
    },
    flush,
    close: flush,
    async abort() {},
  };
}

/** Divides a name into the store that holds it and the key within that store. */
type Router = (segments: string[]) => { client: Client; key: string };

const MAX_CLIENTS = 256;

/** For a service where the host of a URI is the first directory of the key. */
export function routeToOneStore(settings: ServiceSettings): Router {
  const client = connect(settings);
  return (segments) => ({ client, key: segments.join("/") });
}

/** For a service where the host of a URI is a bucket, with a configuration of its own. */
export function routeByBucket(settingsFor: (bucket: string) => ServiceSettings): Router {
  const clients = new Map<string, Client>();
  return ([bucket, ...rest]) => {
    if (!bucket) throw invalidArgument("the URI names no bucket");
    if (clients.size === MAX_CLIENTS && !clients.has(bucket)) clients.clear();
    return { client: getOrCreate(clients, bucket, () => connect(settingsFor(bucket))), key: rest.join("/") };
  };
}

export function createOpenDalFilesystem(route: Router): Filesystem {
  function targetOf(name: string, { signal }: OperationOptions): Target {
    const { client, key } = route(segmentsOf(name));
    if (key !== key.trim()) throw invalidArgument("a key cannot start or end with white space, as OpenDAL trims it");
    return { client, key, signal };
  }

  function operation<Result>(run: (target: Target) => Promise<Result>) {
    return async (name: string, options: OperationOptions) => run(targetOf(name, options));
  }

  return {
    ...NO_LIFECYCLE,
    translateName: nameWithHost,
    openForReading: operation(openForReading),
    openForWriting: operation(async (target) => {
      await findReplaceable(target);
      return startUpload(target);
    }),
    openForAppending: operation(openForAppending),
    stat: operation(async (target) => {
      const { size, modifiedNs, isDirectory } = await findExisting(target);
      return { size, modifiedNs, isDirectory };
    }),
    listDirectory: operation(listDirectory),
    createDirectory: operation(async (target) => {
      if (await find(target)) throw alreadyExists("already exists");
    }),
    createDirectories: operation(async (target) => {
      if ((await find(target))?.isDirectory === false) throw notADirectory();
    }),
    async syncDirectory() {},
    deleteFile: operation(async (target) => {
      await findFile(target);
      await target.client.call((operator) => operator.delete(target.key), target.signal);
    }),
    deleteDirectory: operation(async (target) => {
      if ((await listDirectory(target)).length > 0) throw notEmpty();
      // What is left is another tool's marker, or a real directory on a service that has them.
      if (target.key !== "") await target.client.call((operator) => operator.delete(`${target.key}/`), target.signal);
    }),
  };
}
