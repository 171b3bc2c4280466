// safetensors: the length of a JSON header, the header, then the tensors' little-endian bytes with no gaps between.

import { roundUp } from "../../core/arrays.ts";
import { dataViewOf } from "../../core/bytes.ts";
import { describe } from "../../core/describe.ts";
import { bytesPerElement, type DType } from "../../core/dtype.ts";
import { encodeText } from "../../core/elements.ts";
import { dataLoss, invalidArgument, locating, resourceExhausted, unimplemented } from "../../core/errors.ts";
import { isPlainObject, propertiesOf } from "../../core/nest.ts";
import { checkConcreteShape, elementCount, MAX_RANK, type Shape, showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { TEXT_RECORD } from "../options.ts";
import { piecesOfTensor, type RangeReader, readerOf, readRange, readTensor, requireUpTo } from "./range-reader.ts";

const METADATA_KEY = "__metadata__";
const LENGTH_BYTES = 8;
/** The format's own limit. */
const MOST_HEADER_BYTES = 100_000_000;
/** Neighbouring small tensors share a read, which over a network is a request. */
const MOST_BATCH_BYTES = 4 * 2 ** 20;

const DTYPE_OF_CODE = new Map<string, DType>([
  ["BOOL", "bool"],
  ["I8", "int8"],
  ["I16", "int16"],
  ["I32", "int32"],
  ["I64", "int64"],
  ["U8", "uint8"],
  ["U16", "uint16"],
  ["U32", "uint32"],
  ["U64", "uint64"],
  ["F16", "float16"],
  ["BF16", "bfloat16"],
  ["F32", "float32"],
  ["F64", "float64"],
  ["C64", "complex64"],
]);

interface Entry {
  readonly name: string;
  readonly code: string;
  readonly shape: Shape;
  /** Offsets in the file. */
  readonly start: number;
  readonly end: number;
}

const isSizes = (value: unknown): value is number[] =>
  Array.isArray(value) && value.every((size) => Number.isSafeInteger(size) && size >= 0);

function parseJson(bytes: Uint8Array): unknown {
  try {
    return JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch (cause) {
    throw dataLoss("the header is not valid JSON.", { cause });
  }
}

function entryOf(name: string, fields: unknown, dataOffset: number): Entry {
  const { dtype: code, shape, data_offsets: offsets } = propertiesOf(fields);
  const isRange = isSizes(offsets) && offsets.length === 2 && offsets[0] <= offsets[1];
  if (typeof code !== "string" || !isSizes(shape) || shape.length > MAX_RANK || !isRange) {
    throw dataLoss(`the header lacks a valid dtype, shape or data_offsets for "${name}".`);
  }
  return { name, code, shape, start: dataOffset + offsets[0], end: dataOffset + offsets[1] };
}

/** The entries come in the order of their bytes, which they are known to cover exactly. */
export async function readHeader(reader: RangeReader): Promise<{ entries: Entry[]; metadata: Record<string, string> }> {
  const length = dataViewOf(await readRange(reader, 0, LENGTH_BYTES, "the header's length")).getBigUint64(0, true);
  if (length > MOST_HEADER_BYTES) throw dataLoss("the file does not start as a safetensors file does.");
  const header = parseJson(await readRange(reader, LENGTH_BYTES, Number(length), "the header"));
  if (!isPlainObject(header)) throw dataLoss(`the header is ${describe(header)}, not an object.`);
  const metadata = header[METADATA_KEY] ?? {};
  if (!TEXT_RECORD.accepts(metadata)) throw dataLoss("the metadata is not an object of strings.");

  let next = LENGTH_BYTES + Number(length);
  const entries = Object.entries(header)
    .filter(([name]) => name !== METADATA_KEY)
    .map(([name, fields]) => entryOf(name, fields, next))
    .sort((a, b) => a.start - b.start || a.end - b.end);
  for (const { name, start, end } of entries) {
    if (start !== next) throw dataLoss(`"${name}" starts at byte ${start}, but what precedes it ends at ${next}.`);
    requireUpTo(reader, end, `"${name}"`);
    next = end;
  }
  if (next !== reader.size) throw dataLoss(`${reader.size - next} bytes follow the last tensor.`);
  return { entries, metadata: metadata as Record<string, string> };
}

function checkedDTypeOf({ name, code, shape, start, end }: Entry): DType {
  return locating(`"${name}"`, () => {
    const dtype = DTYPE_OF_CODE.get(code);
    if (!dtype && /^F[468](_|$)/.test(code)) throw unimplemented(`no tensor has the dtype ${code}.`);
    if (!dtype) throw dataLoss(`${describe(code)} is not a dtype of safetensors.`);
    if (elementCount(shape) * bytesPerElement(dtype) !== end - start) {
      throw dataLoss(`${dtype} ${showShape(shape)} does not take the ${end - start} bytes that it has.`);
    }
    checkConcreteShape(shape);
    return dtype;
  });
}

function batchesOf<T extends Entry>(entries: readonly T[]): T[][] {
  const batches: T[][] = [];
  for (const entry of entries) {
    const open = batches.at(-1);
    if (open && entry.end - open[0].start <= MOST_BATCH_BYTES) open.push(entry);
    else batches.push([entry]);
  }
  return batches;
}

export async function readSafetensors(reader: RangeReader): Promise<Record<string, Tensor>> {
  const entries = (await readHeader(reader)).entries.map((entry) => ({ ...entry, dtype: checkedDTypeOf(entry) }));
  const tensors = new Map<string, Tensor>();
  for (const batch of batchesOf(entries)) {
    const base = batch.length > 1 ? batch[0].start : 0;
    const bytes = batch.length > 1 ? readerOf(await reader.read(base, batch[batch.length - 1].end - base)) : reader;
    for (const { name, start, dtype, shape } of batch) {
      tensors.set(name, await readTensor(bytes, start - base, dtype, shape));
    }
  }
  return Object.fromEntries(tensors);
}

function encodeHeader(tensors: readonly [string, Tensor][], metadata: unknown): Uint8Array {
  const fields = new Map<string, unknown>([[METADATA_KEY, metadata]]);
  let offset = 0;
  for (const [name, { dtype, sizes, storage }] of tensors) {
    if (name === METADATA_KEY) throw invalidArgument(`a tensor cannot be named "${METADATA_KEY}".`);
    const [code] = [...DTYPE_OF_CODE].find(([, known]) => known === dtype) ?? [];
    if (!code) throw invalidArgument(`"${name}": safetensors has no ${dtype}.`);
    fields.set(name, { dtype: code, shape: sizes, data_offsets: [offset, offset + storage.byteLength] });
    offset += storage.byteLength;
  }
  const json = encodeText(JSON.stringify(Object.fromEntries(fields)));
  if (json.length > MOST_HEADER_BYTES) throw resourceExhausted(`the header takes over ${MOST_HEADER_BYTES} bytes.`);
  const header = new Uint8Array(LENGTH_BYTES + roundUp(json.length, 8)).fill(" ".charCodeAt(0));
  dataViewOf(header).setBigUint64(0, BigInt(header.length - LENGTH_BYTES), true);
  header.set(json, LENGTH_BYTES);
  return header;
}

export function* encodeSafetensors(tensors: ReadonlyMap<string, Tensor>, metadata: unknown): Iterable<Uint8Array> {
  // With the widest elements first, every tensor is aligned for readers that map the file into memory.
  const ordered = [...tensors].sort(([, a], [, b]) => bytesPerElement(b.dtype) - bytesPerElement(a.dtype));
  yield encodeHeader(ordered, metadata);
  for (const [, tensor] of ordered) yield* piecesOfTensor(tensor);
}
