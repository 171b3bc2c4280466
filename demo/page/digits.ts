// The MNIST digits, fetched as IDX files.

export const SIDE = 28;
export const PIXELS = SIDE * SIDE;

const IMAGE_HEADER_BYTES = 16;
const LABEL_HEADER_BYTES = 8;

export interface Digits {
  /** A byte for each pixel. */
  readonly images: Uint8Array;
  readonly labels: Uint8Array;
}

async function fetchBytes(name: string): Promise<Uint8Array> {
  const response = await fetch(`digits/${name}`);
  if (!response.ok) throw new Error(`${name} could not be loaded (status ${response.status}).`);
  return new Uint8Array(await response.arrayBuffer());
}

export async function fetchDigits(part: "train" | "t10k"): Promise<Digits> {
  const [images, labels] = await Promise.all(
    [`${part}-images-idx3-ubyte`, `${part}-labels-idx1-ubyte`].map(fetchBytes),
  );
  return { images: images.subarray(IMAGE_HEADER_BYTES), labels: labels.subarray(LABEL_HEADER_BYTES) };
}

/** The pixels of some digits, from 0 to 1. */
export function pixelsOf({ images }: Digits, chosen: readonly number[]): Float32Array {
  const pixels = new Float32Array(chosen.length * PIXELS);
  for (const [at, digit] of chosen.entries())
    pixels.set(images.subarray(digit * PIXELS, (digit + 1) * PIXELS), at * PIXELS);
  return pixels.map((byte) => byte / 255);
}

export const randomDigit = ({ labels }: Digits): number => Math.floor(Math.random() * labels.length);
