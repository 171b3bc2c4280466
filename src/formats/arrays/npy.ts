// NumPy's .npy: a header, then the elements at a fixed width. Strings are padded with zeros to the longest.

import { times } from "../../core/arrays.ts";
import { allocateBytes, dataViewOf } from "../../core/bytes.ts";
import { encodeText } from "../../core/elements.ts";
import { dataLoss, invalidArgument, resourceExhausted } from "../../core/errors.ts";
import { fromElements } from "../../core/literal.ts";
import { checkConcreteShape, elementCount, type Shape, showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { descrOf, encodeNpyHeader, type NpyHeader, readNpyHeader } from "./npy-header.ts";
import { piecesOfTensor, type RangeReader, readTensor, requireUpTo } from "./range-reader.ts";

/** Each string is an object on the JavaScript heap, and a full heap ends the process. */
const MOST_STRINGS = 2 ** 23;

function reverseWords(bytes: Uint8Array, wordBytes: number): void {
  for (let start = 0; start < bytes.length; start += wordBytes) {
    for (let low = start, high = start + wordBytes - 1; low < high; low++, high--) {
      const byte = bytes[low];
      bytes[low] = bytes[high];
      bytes[high] = byte;
    }
  }
}

function fromUtf32(item: Uint8Array, isBigEndian: boolean): Uint8Array {
  const fields = dataViewOf(item);
  let text = "";
  for (let at = 0; at < item.length; at += 4) {
    const code = fields.getUint32(at, !isBigEndian);
    if (code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) {
      throw dataLoss(`a string holds 0x${code.toString(16)}, which is not a Unicode character.`);
    }
    text += String.fromCodePoint(code);
  }
  return encodeText(text);
}

async function readStrings(reader: RangeReader, header: NpyHeader, shape: Shape): Promise<Tensor> {
  const { dataOffset, itemBytes, wordBytes, isBigEndian } = header;
  const count = elementCount(shape);
  if (count > MOST_STRINGS) throw resourceExhausted(`the array has ${count} strings; the limit is ${MOST_STRINGS}.`);
  const bytes = await reader.read(dataOffset, count * itemBytes);
  const strings = times(count, (at) => {
    const padded = bytes.subarray(at * itemBytes, (at + 1) * itemBytes);
    const words = Math.ceil((padded.findLastIndex((byte) => byte !== 0) + 1) / wordBytes);
    const item = padded.subarray(0, words * wordBytes);
    return wordBytes === 1 ? new Uint8Array(item) : fromUtf32(item, isBigEndian);
  });
  return fromElements("string", shape, strings);
}

async function readNumbers(reader: RangeReader, header: NpyHeader, shape: Shape): Promise<Tensor> {
  const tensor = await readTensor(reader, header.dataOffset, header.dtype, shape);
  if (header.isBigEndian) reverseWords(tensor.storage.bytes(), header.wordBytes);
  return tensor;
}

export async function readNpyData(reader: RangeReader, header: NpyHeader): Promise<Tensor> {
  const { dtype, shape, dataOffset, itemBytes } = header;
  const end = dataOffset + elementCount(shape) * itemBytes;
  const what = `the array (${dtype} ${showShape(shape)})`;
  requireUpTo(reader, end, what);
  if (end !== reader.size) {
    throw dataLoss(`${reader.size - end} bytes follow ${what}. The file is corrupt, or holds several arrays.`);
  }
  checkConcreteShape(shape);
  const read = dtype === "string" ? readStrings : readNumbers;
  if (!header.isFortranOrder || elementCount(shape) <= 1) return read(reader, header, shape);
  const reversed = await read(reader, header, shape.toReversed());
  const tensor = reversed.transpose();
  if (tensor !== reversed) reversed.dispose();
  return tensor;
}

export async function readNpy(reader: RangeReader): Promise<Tensor> {
  return readNpyData(reader, await readNpyHeader(reader));
}

function encodeStrings(tensor: Tensor): Uint8Array[] {
  const strings = tensor.storage.objects as Uint8Array[];
  const lossy = strings.findIndex((bytes) => bytes.at(-1) === 0);
  if (lossy >= 0) throw invalidArgument(`string ${lossy} ends in a zero byte, which NumPy would take for padding.`);
  const width = strings.reduce((longest, bytes) => Math.max(longest, bytes.length), 1);
  const data = allocateBytes(width * strings.length);
  for (const [at, bytes] of strings.entries()) data.set(bytes, at * width);
  return [encodeNpyHeader(`|S${width}`, tensor.sizes), data];
}

export function* encodeNpy(tensor: Tensor): Iterable<Uint8Array> {
  if (tensor.dtype === "string") {
    yield* encodeStrings(tensor);
  } else {
    yield encodeNpyHeader(descrOf(tensor.dtype), tensor.sizes);
    yield* piecesOfTensor(tensor);
  }
}
