// Writing to an open file, and filling a whole one in place.

import { encodeText } from "../core/elements.ts";
import { failedPrecondition, invalidArgument } from "../core/errors.ts";
import { isAnyIterable } from "../core/iterable.ts";
import { throwIfAborted } from "../core/task.ts";
import { checkFile, writeExactly } from "./bytes.ts";
import { tidyUp } from "./failures.ts";
import type { OperationOptions, WritableFile } from "./filesystem.ts";

/** Bytes, or text to be written as UTF-8. */
export type ContentChunk = Uint8Array | string;
export type Content = ContentChunk | Iterable<ContentChunk> | AsyncIterable<ContentChunk>;

/** Calls take effect in the order made. After one fails the file is given up, and later ones fail in the same way. */
export interface FileWriter {
  /** The offset that the next byte will have, once pending writes have finished. */
  readonly position: number;
  /** The chunk must stay unchanged until the promise settles. */
  write(chunk: ContentChunk): Promise<void>;
  /** Lets readers see what was written. */
  flush(): Promise<void>;
  /** Makes what was written survive a power cut. */
  sync(): Promise<void>;
  /** On an object store, this is what makes a new file appear. */
  close(): Promise<void>;
  /** Gives up, discarding whatever is not yet visible. It never fails, and does nothing after `close`. */
  abort(): Promise<void>;
}

function toBytes(chunk: ContentChunk): Uint8Array {
  if (typeof chunk === "string") return encodeText(chunk);
  if (chunk instanceof Uint8Array) return chunk;
  throw invalidArgument(`only a Uint8Array or a string can be written, but got a value of type ${typeof chunk}`);
}

/** `explain` turns a failure into the error to report. */
export function createWriter(
  file: WritableFile,
  signal?: AbortSignal,
  explain = (error: unknown) => error,
): FileWriter {
  checkFile(file, "write", "close");
  let position = file.start ?? 0;
  let open = true;
  let queue: Promise<void> = Promise.resolve();

  async function giveUp(): Promise<void> {
    if (!open) return;
    open = false;
    await tidyUp(() => (file.abort ? file.abort() : file.close()));
  }

  function enqueue(step: () => Promise<void> | undefined): Promise<void> {
    queue = queue.then(async () => {
      try {
        if (!open) throw failedPrecondition("the file is closed");
        throwIfAborted(signal);
        await step();
      } catch (error) {
        await giveUp();
        throw explain(error);
      }
    });
    return queue;
  }

  let closing: Promise<void> | undefined;
  return {
    get position() {
      return position;
    },
    write: (chunk) =>
      enqueue(async () => {
        const bytes = toBytes(chunk);
        await writeExactly(file, bytes, signal);
        position += bytes.length;
      }),
    flush: () => enqueue(() => file.flush?.()),
    sync: () => enqueue(() => (file.sync ? file.sync() : file.flush?.())),
    close() {
      closing ??= enqueue(() => {
        open = false;
        return file.close();
      });
      return closing;
    },
    abort: () => queue.then(giveUp, giveUp),
  };
}

/** Checked before a file is opened, so that a wrong argument does not empty it. */
export function chunksOf(content: Content): Iterable<ContentChunk> | AsyncIterable<ContentChunk> {
  if (isAnyIterable(content) && typeof content !== "string" && !ArrayBuffer.isView(content)) return content;
  return [toBytes(content as ContentChunk)];
}

export interface FillOptions extends OperationOptions {
  /** Syncs the file before closing it. */
  sync?: boolean;
  /** The local file that a new one is going to replace. It gets that one's permissions and, if it may, its owner. */
  inPlaceOf?: string;
}

/** Writes `content` and closes the file. */
export async function fill(file: WritableFile, content: Content, { signal, sync }: FillOptions): Promise<void> {
  const writer = createWriter(file, signal);
  try {
    for await (const chunk of chunksOf(content)) await writer.write(chunk);
    if (sync) await writer.sync();
    await writer.close();
  } finally {
    await writer.abort();
  }
}
