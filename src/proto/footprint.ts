// A parsed message can take a hundred times its size on the JavaScript heap, or hardly any: bytes are views of the input.

import { type DescField, type DescMessage, fromBinary, ScalarType } from "@bufbuild/protobuf";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { BIGINT_BYTES, checkArrayLength, claimHeapUpTo, ITEM_BYTES, VIEW_BYTES } from "../core/js-heap.ts";

/** Two bytes can stand for a message, and each of its lists is an array. */
const MOST_BYTES_PER_BYTE = 400;
const BYTES_PER_FIELD = 40;
/** The parser refuses what is deeper. */
const MAX_DEPTH = 100;

const PACKED_WIDTHS: Partial<Record<ScalarType, number>> = { [ScalarType.FLOAT]: 4, [ScalarType.DOUBLE]: 8 };

function packedBytes(scalar: ScalarType, bytes: Uint8Array): number {
  const width = PACKED_WIDTHS[scalar];
  const count = width ? Math.floor(bytes.length / width) : bytes.reduce((ends, byte) => ends + Number(byte < 128), 0);
  checkArrayLength(count);
  return count * (scalar === ScalarType.INT64 || scalar === ScalarType.UINT64 ? BIGINT_BYTES + ITEM_BYTES : ITEM_BYTES);
}

/** What the contents of a field that has a length take. */
function contentBytes(field: DescField | undefined, bytes: Uint8Array, depth: number): number {
  if (field?.fieldKind === "map") {
    const { message } = field;
    return sumOverFields(bytes, (number, part) =>
      number === 2 && message ? messageBytes(message, part, depth + 1) : part.length,
    );
  }
  if (field?.message) return messageBytes(field.message, bytes, depth + 1);
  if (!field?.scalar || field.scalar === ScalarType.BYTES) return 0;
  return field.scalar === ScalarType.STRING ? 2 * bytes.length : packedBytes(field.scalar, bytes);
}

/** The next field's number, and its contents if it has a length. Undefined where the parser will find a fault. */
function nextField(reader: BinaryReader): [number, Uint8Array | undefined] | undefined {
  try {
    const [number, wireType] = reader.tag();
    if (wireType === WireType.LengthDelimited) return [number, reader.bytes()];
    reader.skip(wireType, number);
    return [number, undefined];
  } catch {
    return undefined;
  }
}

function sumOverFields(bytes: Uint8Array, measure: (number: number, contents: Uint8Array) => number): number {
  const reader = new BinaryReader(bytes);
  let sum = 0;
  while (reader.pos < reader.len) {
    const field = nextField(reader);
    if (!field) break;
    const [number, contents] = field;
    sum += ITEM_BYTES + VIEW_BYTES + (contents ? measure(number, contents) : 0);
  }
  return sum;
}

export function messageBytes(schema: DescMessage, bytes: Uint8Array, depth = 0): number {
  if (depth > MAX_DEPTH) return 0;
  const fieldOf = (number: number): DescField | undefined => schema.fields.find((field) => field.number === number);
  const within = sumOverFields(bytes, (number, contents) => contentBytes(fieldOf(number), contents, depth));
  return schema.members.length * BYTES_PER_FIELD + within;
}

/** Call it before parsing. It reads the message only if the worst case would not fit. */
export function claimForMessage(schema: DescMessage, bytes: Uint8Array): void {
  claimHeapUpTo(bytes.length * MOST_BYTES_PER_BYTE, () => messageBytes(schema, bytes));
}

export const fromBinaryIfRoom: typeof fromBinary = (schema, bytes) => {
  claimForMessage(schema, bytes);
  return fromBinary(schema, bytes);
};
