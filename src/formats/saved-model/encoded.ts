// A protobuf message that is still bytes, from which single fields can be taken. The library's reader makes objects
// for each field that it passes, and a model has a hundred thousand, most of which a load never needs.

import type { DescField, DescMessage, MessageShape } from "@bufbuild/protobuf";
import { WireType } from "@bufbuild/protobuf/wire";
import { concatenate } from "../../core/bytes.ts";
import { decodeText } from "../../core/elements.ts";
import { fromBinaryIfRoom } from "../../proto/footprint.ts";

const MOST_VARINT_BYTES = 10;

/** The tag of a field that is a string or a message. */
export const tagOf = ({ number }: Pick<DescField, "number">): number => number * 8 + WireType.LengthDelimited;
export const varintTagOf = ({ number }: DescField): number => number * 8 + WireType.Varint;

/** A map is stored as a list of messages with these two fields. */
export const KEY_TAG = tagOf({ number: 1 });
export const VALUE_TAG = tagOf({ number: 2 });

/** Its methods throw plain errors where the bytes are malformed. */
export class Encoded {
  constructor(
    readonly file: Uint8Array,
    readonly start = 0,
    readonly end = file.length,
  ) {}

  bytes(): Uint8Array {
    return this.file.subarray(this.start, this.end);
  }

  /** The values of a repeated field. */
  all(tag: number): Encoded[] {
    const values: Encoded[] = [];
    for (const field = new Fields(this); field.next(); ) if (field.tag === tag) values.push(field.value());
    return values;
  }

  /** A field that should appear once but appears more often stands for all of its parts in a row. */
  message(tag: number): Encoded | undefined {
    const parts = this.all(tag);
    return parts.length > 1 ? new Encoded(concatenate(parts.map((part) => part.bytes()))) : parts[0];
  }

  string(tag: number): string {
    let text = "";
    for (const field = new Fields(this); field.next(); ) if (field.tag === tag) text = field.text();
    return text;
  }

  /** Parses it as if it lacked some fields. */
  parseExcept<Schema extends DescMessage>(schema: Schema, ...tags: number[]): MessageShape<Schema> {
    const kept: Uint8Array[] = [];
    let keptStart = this.start;
    for (const field = new Fields(this); field.next(); ) {
      if (!tags.includes(field.tag)) continue;
      if (field.start > keptStart) kept.push(this.file.subarray(keptStart, field.start));
      keptStart = field.end;
    }
    if (keptStart < this.end) kept.push(this.file.subarray(keptStart, this.end));
    return fromBinaryIfRoom(schema, kept.length === 1 ? kept[0] : concatenate(kept));
  }
}

/** Steps through the fields of a message. */
export class Fields {
  tag = 0;
  /** Where in the file the current field's tag starts, and where its value ends. */
  start = 0;
  end: number;
  /** The current field's value if it is a varint, and its length if it is a string or a message. */
  number = 0;
  private readonly file: Uint8Array;
  private readonly limit: number;

  constructor(message: Encoded) {
    this.file = message.file;
    this.end = message.start;
    this.limit = message.end;
  }

  /** Moves to the next field, if there is one. */
  next(): boolean {
    if (this.end === this.limit) return false;
    this.start = this.end;
    const tag = this.varint();
    if (tag < 8 || tag >= 2 ** 32) throw new Error(`${tag} is not the tag of a field`);
    this.tag = tag;
    const wireType = tag & 7;
    if (wireType === WireType.LengthDelimited) {
      this.number = this.varint();
      this.end += this.number;
    } else if (wireType === WireType.Varint) this.number = this.varint();
    else if (wireType === WireType.Bit32) this.end += 4;
    else if (wireType === WireType.Bit64) this.end += 8;
    else throw new Error(`a field has wire type ${wireType}, which TensorFlow never writes`);
    if (this.end > this.limit) throw new Error("a field runs past the end of its message");
    return true;
  }

  /** The current field's string or message. */
  value(): Encoded {
    return new Encoded(this.file, this.end - this.number, this.end);
  }

  text(): string {
    return decodeText(this.file.subarray(this.end - this.number, this.end));
  }

  private varint(): number {
    const { file } = this;
    if (this.end < this.limit && file[this.end] < 128) return file[this.end++];
    const limit = Math.min(this.limit, this.end + MOST_VARINT_BYTES);
    let value = 0;
    for (let scale = 1; this.end < limit; scale *= 128) {
      const byte = file[this.end++];
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
    throw new Error("a number is cut short or too long");
  }
}
