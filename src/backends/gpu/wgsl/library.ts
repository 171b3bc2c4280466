// Functions that WGSL lacks, in WGSL. A shader gets those that it calls.
//
// Shader compilers may assume that no float is NaN or infinite, and may regroup float arithmetic. So whatever must
// survive them passes through `parameters[0].x`, a zero that they cannot know to be one.
//
// A 64-bit integer is a vec2<u32> with its low word first.

const SOURCES = [
  `fn opaque(bits: u32) -> f32 { return bitcast<f32>(bits | parameters[0].x); }`,
  `fn fence(x: f32) -> f32 { return opaque(bitcast<u32>(x)); }`,
  `fn other_fence(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) ^ parameters[0].x); }`,
  `fn magnitude_bits(x: f32) -> u32 { return bitcast<u32>(x) & (0x7fffffffu | parameters[0].x); }`,
  `fn is_nan(x: f32) -> bool { return magnitude_bits(x) > 0x7f800000u; }`,

  `fn is_better(residual: f32, other: f32) -> bool { return magnitude_bits(residual) < min(magnitude_bits(other), 0x7f800000u); }`,
  // A GPU multiplies by a rough reciprocal, which vanishes for the largest divisors and may put 6 / 3 below 2.
  `fn divide(dividend: f32, divisor: f32) -> f32 {
  let scale = select(1.0, 0.25, magnitude_bits(divisor) > 0x7e800000u);
  let a = fence(dividend * scale);
  let b = other_fence(divisor * scale);
  let rough = fence(a / b);
  let residual = fence(fma(-rough, b, a));
  let refined = fence(rough + fence(residual / b));
  return select(rough, refined, is_better(fma(-refined, b, a), residual));
}`,
  `fn square_root(x: f32) -> f32 {
  let rough = fence(sqrt(x));
  let residual = fence(fma(-rough, rough, x));
  let refined = fence(rough + fence(residual / (rough + rough)));
  let special = select(x, opaque(0x7fc00000u), bitcast<u32>(x) >= 0x80800000u);
  let ordinary = select(rough, refined, is_better(fma(-refined, refined, x), residual));
  return select(special, ordinary, bitcast<u32>(x) - 0x00800000u < 0x7f000000u);
}`,
  // Some drivers round the built-in conversion twice. The halves convert exactly, so only their sum is rounded.
  `fn u32_to_float(a: u32) -> f32 { return fence(f32(a >> 16u) * 65536.0) + fence(f32(a & 0xffffu)); }`,
  `fn float_to_i32(x: f32) -> i32 { return select(i32(-2147483648), i32(x), magnitude_bits(x) < 0x4f000000u); }`,

  `fn quotient_i32(a: i32, b: i32) -> i32 { return select(a / b, 0, b == 0); }`,
  `fn quotient_u32(a: u32, b: u32) -> u32 { return select(a / b, 0u, b == 0u); }`,
  `fn multiply_high(a: u32, b: u32) -> u32 {
  let first = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
  let second = (a & 0xffffu) * (b >> 16u) + (first & 0xffffu);
  return (a >> 16u) * (b >> 16u) + (first >> 16u) + (second >> 16u);
}`,

  `fn add_64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  let low = a.x + b.x;
  return vec2(low, a.y + b.y + u32(low < a.x));
}`,
  `fn subtract_64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return vec2(a.x - b.x, a.y - b.y - u32(a.x < b.x)); }`,
  `fn multiply_64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  return vec2(a.x * b.x, multiply_high(a.x, b.x) + a.x * b.y + a.y * b.x);
}`,
  `fn negate_64(a: vec2<u32>, wanted: bool) -> vec2<u32> { return select(a, subtract_64(vec2(0u), a), wanted); }`,
  `fn is_negative_64(a: vec2<u32>) -> bool { return a.y >= 0x80000000u; }`,
  `fn absolute_64(a: vec2<u32>) -> vec2<u32> { return negate_64(a, is_negative_64(a)); }`,
  `fn less_u64(a: vec2<u32>, b: vec2<u32>) -> bool { return select(a.y < b.y, a.x < b.x, a.y == b.y); }`,
  `fn less_i64(a: vec2<u32>, b: vec2<u32>) -> bool {
  return less_u64(a ^ vec2(0u, 0x80000000u), b ^ vec2(0u, 0x80000000u));
}`,
  `fn shift_left_64(a: vec2<u32>, count: u32) -> vec2<u32> {
  let bits = count & 31u;
  let shifted = vec2(a.x << bits, (a.y << bits) | ((a.x >> 1u) >> (31u - bits)));
  return select(shifted, vec2(0u, shifted.x), (count & 32u) != 0u);
}`,
  `fn shift_right_u64(a: vec2<u32>, count: u32) -> vec2<u32> {
  let bits = count & 31u;
  let shifted = vec2((a.x >> bits) | ((a.y << 1u) << (31u - bits)), a.y >> bits);
  return select(shifted, vec2(shifted.y, 0u), (count & 32u) != 0u);
}`,
  `fn shift_right_i64(a: vec2<u32>, count: u32) -> vec2<u32> {
  let sign = vec2(select(0u, 0xffffffffu, is_negative_64(a)));
  return shift_right_u64(a ^ sign, count) ^ sign;
}`,
  `fn quotient_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  if (all(b == vec2(0u))) { return b; }
  if ((a.y | b.y) == 0u) { return vec2(a.x / b.x, 0u); }
  var rest = a;
  var result = vec2(0u);
  for (var bit = 63; bit >= 0; bit--) {
    if (!less_u64(shift_right_u64(rest, u32(bit)), b)) {
      rest = subtract_64(rest, shift_left_64(b, u32(bit)));
      result |= shift_left_64(vec2(1u, 0u), u32(bit));
    }
  }
  return result;
}`,
  `fn quotient_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  return negate_64(quotient_u64(absolute_64(a), absolute_64(b)), is_negative_64(a ^ b));
}`,
  `fn remainder_64(a: vec2<u32>, b: vec2<u32>, quotient: vec2<u32>) -> vec2<u32> {
  return select(subtract_64(a, multiply_64(quotient, b)), b, all(b == vec2(0u)));
}`,

  // The bits that do not fit in one word are gathered into its lowest, so that the number is rounded only once.
  `fn u64_to_float(a: vec2<u32>) -> f32 {
  let excess = 32u - countLeadingZeros(a.y);
  let kept = shift_right_u64(a, excess);
  let sticky = u32(any(shift_left_64(kept, excess) != a));
  return fence(u32_to_float(kept.x | sticky)) * bitcast<f32>((127u + excess) << 23u);
}`,
  `fn i64_to_float(a: vec2<u32>) -> f32 {
  return bitcast<f32>(bitcast<u32>(u64_to_float(absolute_64(a))) | (a.y & 0x80000000u));
}`,
  // `limit` is the pattern of the first positive float that is out of range.
  `fn float_to_64(x: f32, limit: u32) -> vec2<u32> {
  let bits = magnitude_bits(x);
  let is_negative = bitcast<i32>(x) < 0;
  if (bits >= select(limit, 0x5f000000u, is_negative)) { return vec2(0u, 0x80000000u); }
  let significand = vec2((bits & 0x7fffffu) | 0x800000u, 0u);
  let exponent = bits >> 23u;
  let small = shift_right_u64(significand, min(150u - exponent, 32u));
  return negate_64(select(small, shift_left_64(significand, exponent - 150u), exponent > 150u), is_negative);
}`,
];

const CALL = /\w+(?=\()/g;
const LIBRARY = new Map(SOURCES.map((source) => [source.match(CALL)?.[0], source]));

/** The functions that `code` calls, with those that they call. */
export function functionsCalledBy(code: string): string[] {
  const texts = new Set([code]);
  for (const text of texts) {
    for (const name of text.match(CALL) ?? []) texts.add(LIBRARY.get(name) ?? code);
  }
  return [...texts].slice(1);
}
