// A TFRecord file is a series of records: a length of eight bytes, its checksum, the data, and its checksum.

import { concatenate, dataViewOf } from "../../core/bytes.ts";
import { dataLoss } from "../../core/errors.ts";
import { crc32c, maskCrc } from "../../formats/crc32c.ts";
import type { FileParser } from "../files.ts";

const LENGTH_BYTES = 8;
const CHECKSUM_BYTES = 4;
const HEADER_BYTES = LENGTH_BYTES + CHECKSUM_BYTES;
/** A message of protocol buffers cannot be longer. */
const MOST_RECORD_BYTES = 2 ** 31 - 1;

const COMPRESSION_ADVICE = new Map([
  [0x1f, ' If the file is compressed, give compression: "gzip".'],
  [0x78, ' If the file is compressed, give compression: "zlib".'],
]);

/** What is followed by its checksum, if that is right. */
function verified(bytes: Uint8Array): Uint8Array | undefined {
  const content = bytes.subarray(0, -CHECKSUM_BYTES);
  return maskCrc(crc32c(content)) === dataViewOf(bytes).getUint32(content.length, true) ? content : undefined;
}

/** It holds only bytes that have come, so no length in the file makes it allocate. */
export class RecordParser implements FileParser<Uint8Array> {
  private held: Uint8Array[] = [];
  private heldBytes = 0;
  /** Where the present record starts. */
  private offset = 0;
  /** Its length, once its header has been read. */
  private length: number | undefined = undefined;

  /** @param size How many bytes will come, if that is known. */
  constructor(private readonly size: number | undefined) {}

  *push(bytes: Uint8Array): Iterable<Uint8Array> {
    let rest = bytes;
    for (;;) {
      const wanted = (this.length === undefined ? HEADER_BYTES : this.length + CHECKSUM_BYTES) - this.heldBytes;
      if (rest.length < wanted) break;
      const last = rest.subarray(0, wanted);
      const part = this.heldBytes === 0 ? last : concatenate([...this.held, last]);
      [this.held, this.heldBytes, rest] = [[], 0, rest.subarray(wanted)];
      if (this.length === undefined) this.length = this.lengthIn(part);
      else yield this.dataIn(part);
    }
    this.held.push(rest);
    this.heldBytes += rest.length;
  }

  end(): Iterable<Uint8Array> {
    if (this.heldBytes > 0 || this.length !== undefined) throw this.damaged("is cut short.");
    return [];
  }

  private lengthIn(header: Uint8Array): number {
    if (!verified(header)) {
      const advice = this.offset === 0 ? COMPRESSION_ADVICE.get(header[0]) : undefined;
      throw this.damaged(`has a length whose checksum is wrong.${advice ?? ""}`);
    }
    const length = dataViewOf(header).getBigUint64(0, true);
    const room = (this.size ?? Infinity) - this.offset - HEADER_BYTES - CHECKSUM_BYTES;
    if (length > room) throw this.damaged(`is cut short: it claims ${length} bytes.`);
    if (length > MOST_RECORD_BYTES) throw this.damaged(`claims ${length} bytes, which no record can have.`);
    return Number(length);
  }

  /** A copy, since a view would keep all that was read with it. */
  private dataIn(body: Uint8Array): Uint8Array {
    const data = verified(body);
    if (!data) throw this.damaged("has data whose checksum is wrong.");
    this.offset += HEADER_BYTES + body.length;
    this.length = undefined;
    return data.slice();
  }

  private damaged(how: string): Error {
    return dataLoss(
      `the record at offset ${this.offset}${this.size === undefined ? " of the inflated data" : ""} ${how}`,
    );
  }
}
