// The ops that decode images. As in TensorFlow, each takes any of the formats. A library decodes the file, and its
// pixels are brought to the channels and dtype that were asked for in the way that libpng and libjpeg would.

import type { DType } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { describe } from "../../core/options.ts";
import { isKnown, type Shape, UNKNOWN } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import type { HostResult, HostTensor } from "../../runtime/host.ts";
import { requireRank } from "../shape-support.ts";
import { decodePixels, type Pixels } from "./decoder.ts";
import { type FileHeader, readFileHeader } from "./file-header.ts";

type Samples = Pixels["data"];

interface Request {
  readonly channels: number;
  readonly dtype?: DType;
  readonly ratio?: number;
  readonly dct_method?: string;
  readonly try_recover_truncated?: boolean;
}

/** The shares 0.299, 0.587 and 0.114 of red, green and blue in grey, in libpng's fixed point. */
const [RED, GREEN, BLUE] = [9797, 19234, 3737];
const GREY_SHIFT = 15;

const isWide = (data: Samples): boolean => data.BYTES_PER_ELEMENT === 2;

function withChannels({ data, channels: given }: Pixels, wanted: number, { format }: FileHeader): Samples {
  if (given === wanted) return data;
  const count = data.length / given;
  const result = isWide(data) ? new Uint16Array(count * wanted) : new Uint8Array(count * wanted);
  const opaque = isWide(data) ? 0xffff : 0xff;
  const colourStep = given < 3 ? 0 : 1;
  // libpng rounds 16-bit greys, but cuts 8-bit ones off.
  const half = format === "png" && !isWide(data) ? 0 : 1 << (GREY_SHIFT - 1);
  for (let from = 0, to = 0; from < data.length; from += given, to += wanted) {
    const red = data[from];
    const green = data[from + colourStep];
    const blue = data[from + 2 * colourStep];
    if (wanted < 3) result[to] = (RED * red + GREEN * green + BLUE * blue + half) >>> GREY_SHIFT;
    else {
      result[to] = red;
      result[to + 1] = green;
      result[to + 2] = blue;
    }
    if (wanted % 2 === 0) result[to + wanted - 1] = given % 2 === 0 ? data[from + given - 1] : opaque;
  }
  return result;
}

/** The mean of each square of `ratio` by `ratio`, in which pixels past the edge repeat the last. */
function shrunk(data: Samples, [height, width, channels]: Shape, ratio: number): { shape: Shape; data: Samples } {
  const shape = [Math.ceil(height / ratio), Math.ceil(width / ratio), channels];
  if (ratio === 1) return { shape, data };
  const result = new Uint8Array(shape[0] * shape[1] * channels);
  let to = 0;
  for (let top = 0; top < height; top += ratio) {
    for (let left = 0; left < width; left += ratio) {
      for (let channel = 0; channel < channels; channel++) {
        let sum = 0;
        for (let y = top; y < top + ratio; y++) {
          const row = Math.min(y, height - 1) * width;
          for (let x = left; x < left + ratio; x++) sum += data[(row + Math.min(x, width - 1)) * channels + channel];
        }
        result[to++] = Math.round(sum / ratio ** 2);
      }
    }
  }
  return { shape, data: result };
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

function decode({ contents }: { contents: HostTensor }, request: Request): HostResult {
  const [file] = contents.strings;
  const header = readFileHeader(file);
  const { format, height, width, isTruncated } = header;
  const channels = request.channels || header.channels;
  const isJpeg = format === "jpeg";
  if (isJpeg && channels === 4) throw invalidArgument("a JPEG file cannot be decoded to 4 channels.");
  if (isTruncated && !(isJpeg && request.try_recover_truncated)) {
    throw invalidArgument(`the ${format.toUpperCase()} file is cut short after ${file.length} bytes.`);
  }
  const samples = withChannels(decodePixels(file, header), channels, header);
  const { shape, data } = shrunk(samples, [height, width, channels], isJpeg ? (request.ratio ?? 1) : 1);
  return { shape, data: withDType(data, request.dtype ?? "uint8", header) };
}

function requireOneOf(name: string, value: unknown, allowed: readonly unknown[]): void {
  if (allowed.includes(value)) return;
  throw invalidArgument(`${name} must be one of ${allowed.map(describe).join(", ")}, but is ${describe(value)}.`);
}

function decodedShape({ contents }: { contents: Operand }, { channels, ratio = 1, dct_method = "" }: Request): Shape {
  requireOneOf("channels", channels, [0, 1, 3, 4]);
  requireOneOf("ratio", ratio, [1, 2, 4, 8]);
  requireOneOf("dct_method", dct_method, ["", "INTEGER_FAST", "INTEGER_ACCURATE"]);
  if (isKnown(contents.rank)) requireRank("contents", contents, 0);
  return [UNKNOWN, UNKNOWN, channels || UNKNOWN];
}

const DECODING = { inputs: { contents: "string" }, shape: decodedShape, host: decode, grad: null } as const;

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
