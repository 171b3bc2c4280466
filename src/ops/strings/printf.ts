// Numbers as C's printf writes them. JavaScript's own methods round ties away from zero, where C rounds them to even,
// and they stop at 100 digits.

export interface NumberFormat {
  readonly notation: "fixed" | "scientific" | "shortest";
  readonly precision: number;
  /** One of printf's flags, or nothing. */
  readonly flag: "" | " " | "+" | "-" | "0" | "#";
  readonly width: number;
}

/** No double has a digit other than zero beyond this place. */
const LAST_PLACE = 1100;
const scratch = new DataView(new ArrayBuffer(8));

/** The digits of |x| times ten to the power `places`, rounded to an integer. */
function scaledDigits(x: number, places: number): string {
  if (places > LAST_PLACE) return scaledDigits(x, LAST_PLACE) + "0".repeat(places - LAST_PLACE);
  scratch.setFloat64(0, Math.abs(x));
  const bits = scratch.getBigUint64(0);
  const biased = Number(bits >> 52n);
  const significand = BigInt.asUintN(52, bits) + (biased > 0 ? 1n << 52n : 0n);
  const twos = Math.max(biased, 1) - 1075;
  const power = (sign: number) => (10n ** BigInt(Math.max(sign * places, 0))) << BigInt(Math.max(sign * twos, 0));
  const [numerator, denominator] = [significand * power(1), power(-1)];
  const quotient = numerator / denominator;
  const roundsUp = 2n * (numerator % denominator) + (quotient & 1n) > denominator;
  return String(roundsUp ? quotient + 1n : quotient);
}

function withPoint(digits: string, places: number, keepsPoint: boolean): string {
  const padded = digits.padStart(places + 1, "0");
  const point = padded.length - places;
  return places > 0 || keepsPoint ? `${padded.slice(0, point)}.${padded.slice(point)}` : padded;
}

/** The first `count` digits after rounding, and the power of ten of the first. */
function significantDigits(x: number, count: number): { digits: string; exponent: number } {
  if (x === 0) return { digits: "0".repeat(count), exponent: 0 };
  // The logarithm may be off by one near a power of ten, and rounding may carry into a new digit.
  for (let exponent = Math.floor(Math.log10(Math.abs(x))) - 1; ; exponent++) {
    const digits = scaledDigits(x, count - 1 - exponent);
    if (digits.length <= count) return { digits, exponent };
  }
}

const exponentSuffix = (exponent: number): string =>
  `e${exponent < 0 ? "-" : "+"}${String(Math.abs(exponent)).padStart(2, "0")}`;

function withoutTrailingZeros(text: string): string {
  if (!text.includes(".")) return text;
  let end = text.length;
  while (text[end - 1] === "0") end--;
  return text.slice(0, text[end - 1] === "." ? end - 1 : end);
}

function magnitudeText(x: number, { notation, precision, flag }: NumberFormat): string {
  const keepsPoint = flag === "#";
  if (notation === "fixed") return withPoint(scaledDigits(x, precision), precision, keepsPoint);
  const count = notation === "scientific" ? precision + 1 : Math.max(precision, 1);
  const { digits, exponent } = significantDigits(x, count);
  const isPlain = notation === "shortest" && exponent >= -4 && exponent < count;
  const text = withPoint(digits, isPlain ? count - 1 - exponent : count - 1, keepsPoint);
  const trimmed = notation === "shortest" && !keepsPoint ? withoutTrailingZeros(text) : text;
  return isPlain ? trimmed : trimmed + exponentSuffix(exponent);
}

function signOf(isNegative: boolean, { flag }: NumberFormat): string {
  if (isNegative) return "-";
  return flag === "+" || flag === " " ? flag : "";
}

function padded(sign: string, body: string, { flag, width }: NumberFormat, takesZeros: boolean): string {
  if (flag === "-") return (sign + body).padEnd(width);
  return flag === "0" && takesZeros ? sign + body.padStart(width - sign.length, "0") : (sign + body).padStart(width);
}

export function formatFloat(x: number, format: NumberFormat): string {
  scratch.setFloat64(0, x);
  const sign = signOf(scratch.getInt8(0) < 0, format);
  if (Number.isFinite(x)) return padded(sign, magnitudeText(x, format), format, true);
  return padded(sign, Number.isNaN(x) ? "nan" : "inf", format, false);
}

export function formatInteger(x: number | bigint, isSigned: boolean, format: NumberFormat): string {
  return padded(isSigned ? signOf(x < 0, format) : "", String(x < 0 ? -x : x), format, true);
}

export const formatText = (text: string, format: NumberFormat): string => padded("", text, format, false);
