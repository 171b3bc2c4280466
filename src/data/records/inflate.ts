// Inflates a file as it is read.

import { dataLoss, messageOf } from "../../core/errors.ts";

const FORMATS = { gzip: "gzip", zlib: "deflate" } as const;

/** A stream that fails rejects all its promises, of which only one need be heard. */
function unwatched<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => {});
  return promise;
}

/**
 * It gives the stream another piece only once it has taken all that is ready. Through a pipe, Node's stream would
 * gather hundreds of megabytes for a slow consumer.
 */
export async function* inflated(
  pieces: AsyncIterable<Uint8Array>,
  compression: keyof typeof FORMATS,
): AsyncIterable<Uint8Array> {
  const { readable, writable } = new DecompressionStream(FORMATS[compression]);
  const [reader, writer] = [readable.getReader(), writable.getWriter()];
  let offset = 0;
  const fail = (cause: unknown): never => {
    throw dataLoss(`the file cannot be read as ${compression}, at or before offset ${offset} (${messageOf(cause)}).`, {
      cause,
    });
  };
  let next = unwatched(reader.read());

  /** What comes out until `written` resolves, or without it, to the end. */
  async function* output(written?: Promise<void>): AsyncIterable<Uint8Array> {
    for (;;) {
      const read = await Promise.race(written ? [next, written] : [next]).catch(fail);
      if (!read?.value) return;
      next = unwatched(reader.read());
      yield read.value;
    }
  }

  try {
    for await (const piece of pieces) {
      offset += piece.length;
      yield* output(writer.write(piece as Uint8Array<ArrayBuffer>));
    }
    unwatched(writer.close());
    yield* output();
  } finally {
    unwatched(reader.cancel());
  }
}
