// `ram://`: a tree of files in this thread's memory, which behaves as a local disk does.

import { allocateBytes } from "../core/bytes.ts";
import { alreadyExists, failedPrecondition, invalidArgument } from "../core/errors.ts";
import { readInPieces } from "./bytes.ts";
import { isADirectory, missing, notADirectory, notEmpty, parentIsAFile } from "./failures.ts";
import { type Filesystem, NO_LIFECYCLE, type WritableFile } from "./filesystem.ts";
import { nameWithHost, segmentsOf, splitName } from "./names.ts";

function now(): bigint {
  return BigInt(Date.now()) * 1_000_000n;
}

/** A file keeps each write as it came, so that growing never copies it or leaves spare room. */
class RamFile {
  modifiedNs = now();
  size = 0;
  private readonly extents: { start: number; bytes: Uint8Array }[] = [];

  append(bytes: Uint8Array): void {
    const copy = allocateBytes(bytes.length);
    copy.set(bytes);
    this.extents.push({ start: this.size, bytes: copy });
    this.size += bytes.length;
    this.modifiedNs = now();
  }

  /** Copies from the one extent that holds `offset`. */
  readSome(target: Uint8Array, offset: number): number {
    let low = 0;
    let high = this.extents.length - 1;
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if (this.extents[middle].start <= offset) low = middle;
      else high = middle - 1;
    }
    const { start, bytes } = this.extents[low];
    const part = bytes.subarray(offset - start, offset - start + target.length);
    target.set(part);
    return part.length;
  }
}

class RamDirectory {
  readonly modifiedNs = now();
  readonly children = new Map<string, Entry>();
}

type Entry = RamFile | RamDirectory;

function asFile(entry: Entry): RamFile {
  if (entry instanceof RamDirectory) throw isADirectory();
  return entry;
}

function asDirectory(entry: Entry): RamDirectory {
  if (entry instanceof RamFile) throw notADirectory();
  return entry;
}

function writerFor(file: RamFile): WritableFile {
  return {
    start: file.size,
    async write(bytes) {
      file.append(bytes);
      return bytes.length;
    },
    async close() {},
  };
}

class RamTree {
  readonly root = new RamDirectory();

  find(name: string): Entry {
    let entry: Entry = this.root;
    for (const segment of segmentsOf(name)) {
      if (entry instanceof RamFile) throw parentIsAFile();
      const child = entry.children.get(segment);
      if (!child) throw missing();
      entry = child;
    }
    return entry;
  }

  /** Where `name` belongs in its parent, which must exist, and what is there now. */
  slotOf(name: string): { siblings: Map<string, Entry>; base: string; entry: Entry | undefined } {
    const [directory, base] = splitName(name);
    const parent = this.find(directory);
    if (parent instanceof RamFile) throw parentIsAFile();
    return { siblings: parent.children, base, entry: base === "" ? this.root : parent.children.get(base) };
  }

  /** Puts `entry` at `name`, in place of a file but never of a directory. */
  put<Kind extends Entry>(name: string, entry: Kind): Kind {
    const { siblings, base, entry: old } = this.slotOf(name);
    if (old instanceof RamDirectory) throw isADirectory();
    if (old && entry instanceof RamDirectory) throw notADirectory();
    siblings.set(base, entry);
    return entry;
  }

  remove(name: string): void {
    const { siblings, base } = this.slotOf(name);
    if (base === "") throw failedPrecondition("the root cannot be deleted");
    siblings.delete(base);
  }
}

export function createRamFilesystem(): Filesystem {
  const tree = new RamTree();
  return {
    ...NO_LIFECYCLE,
    atomicRename: true,
    translateName: nameWithHost,
    async openForReading(name) {
      const file = asFile(tree.find(name));
      return { size: file.size, read: readInPieces((piece, offset) => file.readSome(piece, offset)), async close() {} };
    },
    openForWriting: async (name) => writerFor(tree.put(name, new RamFile())),
    openForAppending: async (name) => writerFor(asFile(tree.slotOf(name).entry ?? tree.put(name, new RamFile()))),
    async stat(name) {
      const entry = tree.find(name);
      const isDirectory = entry instanceof RamDirectory;
      return { size: isDirectory ? 0 : entry.size, modifiedNs: entry.modifiedNs, isDirectory };
    },
    listDirectory: async (name) => [...asDirectory(tree.find(name)).children.keys()],
    async createDirectory(name) {
      if (tree.slotOf(name).entry) throw alreadyExists("already exists");
      tree.put(name, new RamDirectory());
    },
    async deleteFile(name) {
      asFile(tree.find(name));
      tree.remove(name);
    },
    async deleteDirectory(name) {
      if (asDirectory(tree.find(name)).children.size > 0) throw notEmpty();
      tree.remove(name);
    },
    async rename(source, target) {
      const entry = tree.find(source);
      if (entry === tree.root || (entry instanceof RamDirectory && target.startsWith(`${source}/`))) {
        throw invalidArgument("a directory cannot move into itself");
      }
      tree.put(target, entry);
      if (source !== target) tree.remove(source);
    },
  };
}
