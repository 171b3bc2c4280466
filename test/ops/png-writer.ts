// Writes PNG files of every kind, for the tests of the decoding ops.

import CRC32 from "crc-32";
import { zlibSync } from "fflate";

export const SAMPLES_BY_COLOUR_TYPE = { 0: 1, 2: 3, 3: 1, 4: 2, 6: 4 };

/** Left, top, and the steps across and down. */
const ADAM7_PASSES = [
  [0, 0, 8, 8],
  [4, 0, 8, 8],
  [0, 4, 4, 8],
  [2, 0, 4, 4],
  [0, 2, 2, 4],
  [1, 0, 2, 2],
  [0, 1, 1, 2],
];

function packBits(values, depth) {
  const bits = values.map((value) => (value >>> 0).toString(2).padStart(depth, "0")).join("");
  return (bits.match(/.{1,8}/g) ?? []).map((byte) => Number.parseInt(byte.padEnd(8, "0"), 2));
}

function chunk(type, bytes) {
  const body = Buffer.concat([Buffer.from(type), Buffer.from(bytes)]);
  return Buffer.concat([Buffer.from(packBits([bytes.length], 32)), body, Buffer.from(packBits([CRC32.buf(body)], 32))]);
}

/** `claimed` is a width and height for the header, if not the true ones. `chunks` maps more types to their bytes. */
export function writePng({
  width,
  height,
  samples,
  colourType = 2,
  depth = 8,
  interlaced = false,
  chunks = {},
  claimed = [width, height],
}) {
  const channels = SAMPLES_BY_COLOUR_TYPE[colourType];
  const rows = [];
  for (const [left, top, across, down] of interlaced ? ADAM7_PASSES : [[0, 0, 1, 1]]) {
    for (let y = top; y < height && left < width; y += down) {
      const row = samples.slice(y * width * channels, (y + 1) * width * channels);
      rows.push(
        0,
        ...packBits(
          row.filter((_, at) => Math.floor(at / channels) % across === left),
          depth,
        ),
      );
    }
  }
  return Buffer.concat([
    Buffer.from("\x89PNG\r\n\x1a\n", "latin1"),
    chunk("IHDR", [...packBits(claimed, 32), depth, colourType, 0, 0, Number(interlaced)]),
    ...Object.entries(chunks).map(([type, bytes]) => chunk(type, bytes)),
    chunk("IDAT", zlibSync(Uint8Array.from(rows))),
    chunk("IEND", []),
  ]);
}
