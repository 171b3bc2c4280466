// Which float results are the same bits on every target. Only those may be computed while compiling: any other constant
// would differ from what the same op gives when it runs.

import type { AluOp, ScalarType, ScalarValue, Transcendental } from "./expr.ts";

/** Generated code approximates these in its own way, and rounds "fma" once or twice. */
const APPROXIMATED: Partial<Record<AluOp, true>> = {
  exp: true,
  expm1: true,
  log: true,
  log1p: true,
  tanh: true,
  sin: true,
  cos: true,
  atan: true,
  erf: true,
  erfc: true,
  pow: true,
  fma: true,
} satisfies Record<Transcendental | "fma", true>;

const SMALLEST_NORMAL: Partial<Record<ScalarType, number>> = { float32: 2 ** -126, float64: 2 ** -1022 };

/** Native targets count subnormal numbers as zero, and differ on a result that rounds up to the smallest normal one. */
function mayBeFlushed(value: ScalarValue, type: ScalarType): boolean {
  const smallest = SMALLEST_NORMAL[type];
  return smallest !== undefined && value !== 0 && Math.abs(value as number) <= smallest;
}

/** @param from The type of the last operand. */
export function isPortable(
  op: AluOp,
  from: ScalarType,
  to: ScalarType,
  [a, b]: readonly ScalarValue[],
  result: ScalarValue,
): boolean {
  const onlyMoves = op === "select" || op === "bitcast" || (op === "cast" && from === to);
  if (onlyMoves) return true;
  const picksAZero = (op === "min" || op === "max") && a === b && !Object.is(a, b);
  return !(
    APPROXIMATED[op] ||
    picksAZero ||
    mayBeFlushed(a, from) ||
    mayBeFlushed(b, from) ||
    mayBeFlushed(result, to)
  );
}
