// The scalars of the factorisations. Real ones are complex numbers with no imaginary part, and keep it that way even
// through infinities, so that one routine serves both.

export interface ComplexNumber {
  readonly re: number;
  readonly im: number;
}

export const real = (re: number): ComplexNumber => ({ re, im: 0 });
export const ZERO = real(0);
export const ONE = real(1);

export const isZero = (a: ComplexNumber): boolean => a.re === 0 && a.im === 0;
export const magnitude = (a: ComplexNumber): number => (a.im === 0 ? Math.abs(a.re) : Math.hypot(a.re, a.im));
export const conjugated = (a: ComplexNumber): ComplexNumber => ({ re: a.re, im: 0 - a.im });
export const negated = (a: ComplexNumber): ComplexNumber => ({ re: -a.re, im: 0 - a.im });
export const plus = (a: ComplexNumber, b: ComplexNumber): ComplexNumber => ({ re: a.re + b.re, im: a.im + b.im });
export const minus = (a: ComplexNumber, b: ComplexNumber): ComplexNumber => ({ re: a.re - b.re, im: a.im - b.im });

export function multiplied(a: ComplexNumber, b: ComplexNumber): ComplexNumber {
  if (a.im === 0 && b.im === 0) return real(a.re * b.re);
  return { re: a.re * b.re - a.im * b.im, im: a.re * b.im + a.im * b.re };
}

export function divided(a: ComplexNumber, b: ComplexNumber): ComplexNumber {
  if (b.im === 0) return { re: a.re / b.re, im: a.im === 0 ? 0 : a.im / b.re };
  // Dividing by the size twice, rather than by its square, avoids overflow.
  const size = real(magnitude(b));
  return divided(multiplied(a, conjugated(divided(b, size))), size);
}

/** The root whose real part is not negative. */
export function principalRoot(a: ComplexNumber): ComplexNumber {
  if (isZero(a)) return ZERO;
  const larger = Math.sqrt(magnitude(a) / 2 + Math.abs(a.re) / 2);
  const smaller = Math.abs(a.im) / (2 * larger);
  const sign = a.im < 0 ? -1 : 1;
  return a.re >= 0 ? { re: larger, im: sign * smaller } : { re: smaller, im: sign * larger };
}
