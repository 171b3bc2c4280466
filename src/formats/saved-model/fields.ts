// Steps through the fields of a protobuf message without parsing them. The library's reader makes objects for each
// field that it passes, and a model has a hundred thousand.

import { WireType } from "@bufbuild/protobuf/wire";

const MOST_VARINT_BYTES = 10;

export class Fields {
  /** Of the current field, if it is a string or a message. It is 0 for any other. */
  number = 0;
  /** Where the current field's tag starts, and where its value ends. */
  start = 0;
  end = 0;
  private valueStart = 0;

  constructor(private readonly bytes: Uint8Array) {}

  /** Moves to the next field, if there is one. Throws if that is malformed. */
  next(): boolean {
    if (this.end === this.bytes.length) return false;
    this.start = this.end;
    const tag = this.varint();
    if (tag < 8 || tag >= 2 ** 32) throw new Error(`${tag} is not the tag of a field`);
    const wireType = tag & 7;
    const length = this.lengthAfterVarints(wireType);
    this.number = wireType === WireType.LengthDelimited ? tag >>> 3 : 0;
    this.valueStart = this.end;
    this.end += length;
    if (this.end > this.bytes.length) throw new Error("a field runs past the end of its message");
    return true;
  }

  /** The current field's string or message. */
  value(): Uint8Array {
    return this.bytes.subarray(this.valueStart, this.end);
  }

  private lengthAfterVarints(wireType: WireType): number {
    switch (wireType) {
      case WireType.LengthDelimited:
        return this.varint();
      case WireType.Varint:
        this.varint();
        return 0;
      case WireType.Bit32:
        return 4;
      case WireType.Bit64:
        return 8;
      default:
        throw new Error(`a field has wire type ${wireType}, which TensorFlow never writes`);
    }
  }

  private varint(): number {
    const limit = Math.min(this.bytes.length, this.end + MOST_VARINT_BYTES);
    let value = 0;
    for (let scale = 1; this.end < limit; scale *= 128) {
      const byte = this.bytes[this.end++];
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
    throw new Error("a number is cut short or too long");
  }
}
