// Conversions between numbers and the bit patterns of the two 16-bit float formats.
// Like TensorFlow, they pass through float32 and round to nearest, ties to even.

const single = new Float32Array(1);
const singleBits = new Uint32Array(single.buffer);

export function roundToEven(x: number): number {
  const rounded = Math.round(x);
  const tieWentToOdd = rounded - x === 0.5 && rounded % 2 !== 0;
  return tieWentToOdd ? rounded - 1 : rounded;
}

export function float16ToNumber(bits: number): number {
  const exponent = (bits >> 10) & 31;
  const fraction = bits & 1023;
  const sign = bits & 0x8000 ? -1 : 1;
  if (exponent === 31) return fraction ? Number.NaN : sign * Number.POSITIVE_INFINITY;
  if (exponent === 0) return sign * fraction * 2 ** -24;
  singleBits[0] = ((exponent + 112) << 23) | (fraction << 13);
  return sign * single[0];
}

export function numberToFloat16(x: number): number {
  if (Number.isNaN(x)) return 0x7e00;
  single[0] = x;
  const sign = (singleBits[0] >>> 16) & 0x8000;
  const magnitude = singleBits[0] & 0x7fffffff;
  if (magnitude < 113 << 23) return sign | roundToEven(Math.abs(single[0]) * 2 ** 24);
  const rounded = (magnitude - (112 << 23) + 0xfff + ((magnitude >> 13) & 1)) >> 13;
  return sign | Math.min(rounded, 0x7c00);
}

export function bfloat16ToNumber(bits: number): number {
  singleBits[0] = bits << 16;
  return single[0];
}

export function numberToBfloat16(x: number): number {
  if (Number.isNaN(x)) return 0x7fc0;
  single[0] = x;
  return (singleBits[0] + 0x7fff + ((singleBits[0] >>> 16) & 1)) >>> 16;
}
