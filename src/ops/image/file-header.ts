// What a JPEG or PNG file says of its image. It is read before the decoder runs, because a few bytes can claim an
// image that fills all memory.

import { dataViewOf } from "../../core/bytes.ts";
import { invalidArgument, unimplemented } from "../../core/errors.ts";
import { readFrame } from "./jpeg/frame.ts";
import { MARKER_PREFIX, MARKERS, SegmentReader } from "./jpeg/segments.ts";

type ImageFormat = "jpeg" | "png";

export interface FileHeader {
  readonly format: ImageFormat;
  readonly height: number;
  readonly width: number;
  /** How many TensorFlow gives when it is not told. */
  readonly channels: number;
  /** Whether a sample has 16 bits. */
  readonly hasWideSamples: boolean;
  /** Whether the file stops short of its end marker. */
  readonly isTruncated: boolean;
  /** The power of the light that a PNG's samples are, if it says. */
  readonly gamma?: number;
  /** How many bits of a PNG's colours its source had, if it says. */
  readonly significantBits?: number;
}

/** TensorFlow's limit for a JPEG, on height times width times channels. */
const MOST_SAMPLES = 2 ** 29;
/** A block of 8 by 8 takes at least one bit. */
const MOST_JPEG_PIXELS_PER_BYTE = 512;
/** The best that deflate can do. */
const MOST_DEFLATE_RATIO = 1032;

const PNG_PALETTE = 3;
/** By colour type. */
const PNG_SAMPLES: Readonly<Record<number, number>> = { 0: 1, 2: 3, [PNG_PALETTE]: 1, 4: 2, 6: 4 };
/** The signature and the chunk IHDR. */
const PNG_HEADER_BYTES = 33;
/** A chunk's length, type and checksum. */
const PNG_CHUNK_BYTES = 12;
const GAMMA_UNIT = 100_000;
const SRGB_GAMMA = 0.45455;

const textAt = (file: Uint8Array, at: number, length: number): string =>
  String.fromCharCode(...file.subarray(at, at + length));

function checkSize(header: FileHeader, leastBytes: number, file: Uint8Array): FileHeader {
  const { format, height, width, channels } = header;
  const claim = `the ${format.toUpperCase()} file claims ${width} by ${height} pixels`;
  if (height * width === 0) throw invalidArgument(`${claim}.`);
  if (height * width * channels >= MOST_SAMPLES) {
    throw invalidArgument(
      `${claim} of ${channels} channels, but an image must have fewer than ${MOST_SAMPLES} samples.`,
    );
  }
  if (leastBytes > file.length) throw invalidArgument(`${claim}, which its ${file.length} bytes cannot hold.`);
  return header;
}

/** Within a scan a byte 0xff is always followed by 0 or by a marker, so the end cannot be mistaken. */
function reachesEnd(file: Uint8Array, scan: number): boolean {
  let at = file.lastIndexOf(MARKERS.endOfImage);
  while (at > scan && file[at - 1] !== MARKER_PREFIX) at = file.lastIndexOf(MARKERS.endOfImage, at - 1);
  return at > scan;
}

function jpegHeader(file: Uint8Array): FileHeader {
  const segments = new SegmentReader(file);
  const { height, width, components } = readFrame(segments);
  const header = {
    format: "jpeg",
    height,
    width,
    channels: components.length === 1 ? 1 : 3,
    hasWideSamples: false,
    isTruncated: !reachesEnd(file, segments.position),
  } as const;
  return checkSize(header, (height * width) / MOST_JPEG_PIXELS_PER_BYTE, file);
}

/** The first chunk of each type, in order. */
function chunksOf(file: Uint8Array, view: DataView): Map<string, Uint8Array> {
  const chunks = new Map<string, Uint8Array>();
  for (let at = PNG_HEADER_BYTES; at + PNG_CHUNK_BYTES <= file.length; at += PNG_CHUNK_BYTES + view.getUint32(at)) {
    const type = textAt(file, at + 4, 4);
    if (!chunks.has(type)) chunks.set(type, file.subarray(at + 8, at + 8 + view.getUint32(at)));
  }
  return chunks;
}

function pngHeader(file: Uint8Array, view: DataView): FileHeader {
  const [depth, colourType] = [file[24], file[25]];
  const samples = PNG_SAMPLES[colourType];
  if (file.length < PNG_HEADER_BYTES || textAt(file, 12, 4) !== "IHDR" || !samples) {
    throw invalidArgument("the PNG file has no valid header.");
  }
  const chunks = chunksOf(file, view);
  // What describes the colours counts only if it comes before them.
  const types = [...chunks.keys()];
  const colours = types.findIndex((type) => type === "PLTE" || type === "IDAT");
  const [srgb, gamma, bits] = ["sRGB", "gAMA", "sBIT"].map((type) =>
    types.indexOf(type) < colours ? chunks.get(type) : undefined,
  );
  const stated = gamma?.length === 4 ? dataViewOf(gamma).getInt32(0) / GAMMA_UNIT : 0;
  const [width, height] = [view.getUint32(16), view.getUint32(20)];
  const paletteChannels = chunks.has("tRNS") ? 4 : 3;
  const channels = colourType === PNG_PALETTE ? paletteChannels : samples;
  const header = {
    format: "png",
    height,
    width,
    channels,
    hasWideSamples: depth === 16,
    isTruncated: !chunks.has("IEND"),
    gamma: srgb ? SRGB_GAMMA : stated > 0 ? stated : undefined,
    significantBits: bits && Math.max(...bits.subarray(0, 3)),
  } as const;
  return checkSize(header, (height * width * samples * depth) / 8 / MOST_DEFLATE_RATIO, file);
}

export function readFileHeader(file: Uint8Array): FileHeader {
  const view = dataViewOf(file);
  const start = textAt(file, 0, 8);
  if (start.startsWith("\xff\xd8\xff")) return jpegHeader(file);
  if (start === "\x89PNG\r\n\x1a\n") return pngHeader(file, view);
  if (/^(GIF8|BM)/.test(start)) throw unimplemented("GIF and BMP files cannot be decoded, only JPEG and PNG.");
  throw invalidArgument(`the ${file.length} bytes are neither a JPEG nor a PNG file.`);
}
