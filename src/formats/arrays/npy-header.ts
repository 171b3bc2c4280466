// The header of a .npy file: a magic string, a version, a length, and a Python dictionary as text.

import { roundUp } from "../../core/arrays.ts";
import { dataViewOf } from "../../core/bytes.ts";
import { describe } from "../../core/describe.ts";
import { bytesPerElement, type DType, realPartOf } from "../../core/dtype.ts";
import { byteKey, decodeText, encodeText, fromByteKey } from "../../core/elements.ts";
import { dataLoss, invalidArgument, unimplemented } from "../../core/errors.ts";
import { MAX_RANK, type Shape } from "../../core/shape.ts";
import { type RangeReader, readRange } from "./range-reader.ts";

const MAGIC = "\x93NUMPY";
const ALIGNMENT = 64;
/** Only the header of a structured array comes near this. */
const MOST_HEADER_BYTES = 2 ** 20;

const DTYPE_OF_CODE = new Map<string, DType>([
  ["b1", "bool"],
  ["i1", "int8"],
  ["i2", "int16"],
  ["i4", "int32"],
  ["i8", "int64"],
  ["u1", "uint8"],
  ["u2", "uint16"],
  ["u4", "uint32"],
  ["u8", "uint64"],
  ["f2", "float16"],
  ["f4", "float32"],
  ["f8", "float64"],
  ["c8", "complex64"],
  ["c16", "complex128"],
]);

interface ElementFormat {
  readonly dtype: DType;
  readonly itemBytes: number;
  /** The size of the units that byte order applies to: a number, a part of a complex one, or a character. */
  readonly wordBytes: number;
  readonly isBigEndian: boolean;
}

export interface NpyHeader extends ElementFormat {
  readonly shape: Shape;
  readonly isFortranOrder: boolean;
  readonly dataOffset: number;
}

function parseDescr(descr: string): ElementFormat {
  const isBigEndian = descr.startsWith(">");
  const code = descr.replace(/^[<>|=]/, "");
  const dtype = DTYPE_OF_CODE.get(code);
  if (dtype) {
    return { dtype, itemBytes: bytesPerElement(dtype), wordBytes: bytesPerElement(realPartOf(dtype)), isBigEndian };
  }
  if (/^[SU]\d{1,10}$/.test(code)) {
    const wordBytes = code.startsWith("U") ? 4 : 1;
    return { dtype: "string", itemBytes: wordBytes * Number(code.slice(1)), wordBytes, isBigEndian };
  }
  if (/^O\d?$/.test(code)) {
    throw invalidArgument(
      "the array holds pickled Python objects, which are never read. Save array.astype(str) or a numeric dtype.",
    );
  }
  if (/^([VMm]\d|f12$|f16$|c24$|c32$)/.test(code)) {
    throw unimplemented(`no tensor has NumPy's dtype ${describe(descr)}. Convert the array with astype() first.`);
  }
  throw dataLoss(`the header has the unknown dtype ${describe(descr)}.`);
}

function parseShape(tuple: string): Shape {
  const sizes = tuple.split(",").map((size) => size.trim());
  if (sizes.at(-1) === "") sizes.pop();
  // Python 2 put an L after long integers.
  if (sizes.length > MAX_RANK || !sizes.every((size) => /^\d{1,15}L?$/.test(size))) {
    throw dataLoss(`the header has the impossible shape ${describe(tuple)}.`);
  }
  return sizes.map((size) => Number.parseInt(size, 10));
}

function parseDictionary(text: string): Omit<NpyHeader, "dataOffset"> {
  if (/['"]descr['"]\s*:\s*\[/.test(text)) {
    throw unimplemented("the array is structured. Save each of its fields as an array of its own, with numpy.savez.");
  }
  const field = (key: string, value: RegExp): string => {
    const match = new RegExp(`['"]${key}['"]\\s*:\\s*${value.source}`).exec(text);
    if (!match) throw dataLoss(`the header has no valid "${key}": ${describe(text.trim())}.`);
    return match[1];
  };
  return {
    ...parseDescr(field("descr", /['"]([^'"]*)['"]/)),
    isFortranOrder: field("fortran_order", /(True|False)/) === "True",
    shape: parseShape(field("shape", /\(([^()]*)\)/)),
  };
}

export async function readNpyHeader(reader: RangeReader): Promise<NpyHeader> {
  const start = await readRange(reader, 0, 12, "the start of a header");
  const text = byteKey(start);
  if (text.startsWith("PK")) throw invalidArgument("this is a zip archive, not a .npy file. Read it as .npz.");
  if (!text.startsWith(MAGIC)) throw dataLoss("the file does not start as a .npy file does.");
  const [major, minor] = start.subarray(MAGIC.length);
  if (major < 1 || major > 3 || minor !== 0) {
    throw dataLoss(`the file claims version ${major}.${minor}, but the versions of .npy are 1.0, 2.0 and 3.0.`);
  }
  const fields = dataViewOf(start);
  const [offset, length] = major === 1 ? [10, fields.getUint16(8, true)] : [12, fields.getUint32(8, true)];
  if (length > MOST_HEADER_BYTES) throw dataLoss(`the header claims to have ${length} bytes.`);
  const dictionary = decodeText(await readRange(reader, offset, length, "the header"));
  return { ...parseDictionary(dictionary), dataOffset: offset + length };
}

export function descrOf(dtype: DType): string {
  const [code] = [...DTYPE_OF_CODE].find(([, known]) => known === dtype) ?? [];
  if (code) return `${bytesPerElement(dtype) === 1 ? "|" : "<"}${code}`;
  throw invalidArgument(`NumPy has no ${dtype}.${dtype === "bfloat16" ? " Cast to float32, or use safetensors." : ""}`);
}

/** Version 1.0, which has room for any shape. */
export function encodeNpyHeader(descr: string, shape: Shape): Uint8Array {
  const tuple = shape.length === 1 ? `${shape[0]},` : shape.join(", ");
  const dictionary = `{'descr': '${descr}', 'fortran_order': False, 'shape': (${tuple}), }`;
  const header = new Uint8Array(roundUp(10 + dictionary.length + 1, ALIGNMENT));
  header.set(fromByteKey(`${MAGIC}\x01\x00`));
  dataViewOf(header).setUint16(8, header.length - 10, true);
  header.set(encodeText(`${dictionary.padEnd(header.length - 11)}\n`), 10);
  return header;
}
