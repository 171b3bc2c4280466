// The ops that decode images. As in TensorFlow, each takes any of the formats. The file is decoded, and its
// pixels are brought to the channels and dtype that were asked for in the way that libpng and libjpeg would.

import type { DType } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { check, is } from "../../core/rules.ts";
import { type Shape, UNKNOWN } from "../../core/shape.ts";
import type { Task } from "../../core/task.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import type { HostResult, HostTensor } from "../../runtime/host.ts";
import { shapeOfRank } from "../shape-support.ts";
import { decodePixels, hasRegisteredDecoder, type Pixels } from "./decoder.ts";
import { type FileHeader, readFileHeader } from "./file-header.ts";
import { greyMixer } from "./grey.ts";
import { decodeJpeg } from "./jpeg/decode.ts";

type Samples = Pixels["data"];

interface Request {
  readonly channels: number;
  readonly dtype?: DType;
  readonly ratio?: number;
  readonly dct_method?: string;
  readonly fancy_upscaling?: boolean;
  readonly try_recover_truncated?: boolean;
  readonly acceptable_fraction?: number;
  /** No op has it. The rows for which it has a zero may have any content. */
  readonly wantedRows?: Uint8Array;
}

const isWide = (data: Samples): boolean => data.BYTES_PER_ELEMENT === 2;

function withChannels({ data, channels: given }: Pixels, wanted: number, dtype: DType, header: FileHeader): Samples {
  if (given === wanted) return data;
  const count = data.length / given;
  const result = isWide(data) ? new Uint16Array(count * wanted) : new Uint8Array(count * wanted);
  const opaque = isWide(data) ? 0xffff : 0xff;
  const colourStep = given < 3 ? 0 : 1;
  const mix = wanted < 3 && given >= 3 ? greyMixer(header, 8 * data.BYTES_PER_ELEMENT, dtype === "uint8") : undefined;
  for (let from = 0, to = 0; from < data.length; from += given, to += wanted) {
    const red = data[from];
    const green = data[from + colourStep];
    const blue = data[from + 2 * colourStep];
    if (wanted < 3) result[to] = mix ? mix(red, green, blue) : red;
    else {
      result[to] = red;
      result[to + 1] = green;
      result[to + 2] = blue;
    }
    if (wanted % 2 === 0) result[to + wanted - 1] = given % 2 === 0 ? data[from + given - 1] : opaque;
  }
  return result;
}

function withDType(data: Samples, dtype: DType, { format }: FileHeader): ArrayLike<number> {
  if (dtype === "uint8") return isWide(data) ? data.map((sample) => sample >> 8) : data;
  // TensorFlow widens a JPEG's sample with zeros, and a PNG's with a copy of itself.
  const widening = format === "jpeg" ? 256 : 257;
  const wide = isWide(data) ? data : new Uint16Array(data).map((sample) => sample * widening);
  if (dtype === "uint16") return wide;
  const unit = Math.fround(1 / (255 * widening));
  return new Float32Array(wide).map((sample) => sample * unit);
}

const cutShort = (file: Uint8Array, { format }: FileHeader): Error =>
  invalidArgument(`the ${format.toUpperCase()} file is cut short after ${file.length} bytes.`);

function* jpegPixels(file: Uint8Array, header: FileHeader, channels: number, request: Request): Task<Pixels> {
  const { ratio = 1, fancy_upscaling = true, try_recover_truncated = false, acceptable_fraction = 1 } = request;
  if (channels === 4) throw invalidArgument("a JPEG file cannot be decoded to 4 channels.");
  const losesRows = header.isTruncated && !try_recover_truncated;
  if (losesRows && !(acceptable_fraction < 1)) throw cutShort(file, header);
  // A registered decoder gives finished pixels, from which nothing else can be made exactly.
  const isPlain = ratio === 1 && fancy_upscaling && channels >= header.channels && !losesRows;
  if (isPlain && hasRegisteredDecoder()) return yield* decodePixels(file, header);
  const { wantedRows } = request;
  const pixels = yield* decodeJpeg(file, {
    ratio,
    interpolates: fancy_upscaling,
    wantsGrey: channels === 1,
    wantedRows,
  });
  if (losesRows) {
    const rows = Math.ceil(header.height / ratio);
    if (pixels.wholeRows < acceptable_fraction * rows) throw cutShort(file, header);
    pixels.data.fill(0, (pixels.data.length / rows) * pixels.wholeRows);
  }
  return pixels;
}

function pngPixels(file: Uint8Array, header: FileHeader): Task<Pixels> {
  if (header.isTruncated) throw cutShort(file, header);
  return decodePixels(file, header);
}

/** The samples last until the next file is decoded. */
export function* decodeFile(
  file: Uint8Array,
  header: FileHeader,
  request: Request,
): Task<{ shape: Shape; data: ArrayLike<number> }> {
  const channels = request.channels || header.channels;
  const isJpeg = header.format === "jpeg";
  const pixels = yield* isJpeg ? jpegPixels(file, header, channels, request) : pngPixels(file, header);
  const ratio = isJpeg ? (request.ratio ?? 1) : 1;
  const { dtype = "uint8" } = request;
  return {
    shape: [Math.ceil(header.height / ratio), Math.ceil(header.width / ratio), channels],
    data: withDType(withChannels(pixels, channels, dtype, header), dtype, header),
  };
}

function* decode({ contents }: { contents: HostTensor }, request: Request): Task<HostResult> {
  const [file] = contents.strings;
  return yield* decodeFile(file, readFileHeader(file), request);
}

function decodedShape({ contents }: { contents: Operand }, { channels, ratio = 1, dct_method }: Request): Shape {
  check("channels", channels, is.oneOf([0, 1, 3, 4]));
  check("ratio", ratio, is.oneOf([1, 2, 4, 8]));
  // TensorFlow calls it a hint. Whatever it says, the method is the accurate one.
  if (dct_method) check("dct_method", dct_method, is.oneOf(["INTEGER_FAST", "INTEGER_ACCURATE"]));
  shapeOfRank("contents", contents, 0);
  return [UNKNOWN, UNKNOWN, channels || UNKNOWN];
}

const DECODING = { inputs: { contents: "string" }, shape: decodedShape, hostTask: decode, grad: null } as const;

defineOp("DecodeJpeg", {
  ...DECODING,
  outputs: { image: "uint8" },
  attrs: {
    channels: attr.int(0),
    ratio: attr.int(1),
    fancy_upscaling: attr.bool(true),
    try_recover_truncated: attr.bool(false),
    acceptable_fraction: attr.float(1),
    dct_method: attr.string(""),
  },
});

defineOp("DecodePng", {
  ...DECODING,
  outputs: { image: "dtype" },
  attrs: { channels: attr.int(0), dtype: attr.type(["uint8", "uint16"], "uint8") },
});

defineOp("DecodeImage", {
  ...DECODING,
  outputs: { image: "dtype" },
  attrs: {
    channels: attr.int(0),
    dtype: attr.type(["uint8", "uint16", "float32"], "uint8"),
    expand_animations: attr.bool(true),
  },
});
