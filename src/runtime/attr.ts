// Declarations of attributes. One without a default is required, unless it can be inferred from the inputs.

import type { DType } from "../core/dtype.ts";
import type { OpGraph } from "../core/graph.ts";
import type { AttrDef, ScalarAttrKind } from "../core/op.ts";
import type { Shape } from "../core/shape.ts";
import type { Tensor } from "../core/tensor.ts";

function one<T>(kind: ScalarAttrKind, fallback?: T, rules: Pick<AttrDef, "allowed" | "minimum"> = {}): AttrDef<T> {
  return { kind, isList: false, default: fallback, ...rules };
}

function many<T>(
  kind: ScalarAttrKind,
  fallback?: readonly T[],
  rules: Pick<AttrDef, "allowed" | "minimum"> = {},
): AttrDef<readonly T[]> {
  return { kind, isList: true, default: fallback, ...rules };
}

export const attr = {
  /** Any dtype if `allowed` is left out. */
  type: (allowed?: readonly DType[], fallback?: DType) => one<DType>("type", fallback, { allowed }),
  int: (fallback?: number) => one<number>("int", fallback),
  intAtLeast: (minimum: number, fallback?: number) => one<number>("int", fallback, { minimum }),
  exactInt: (minimum?: number) => ({ ...one<bigint>("int", undefined, { minimum }), isExact: true }),
  float: (fallback?: number) => one<number>("float", fallback),
  bool: (fallback?: boolean) => one<boolean>("bool", fallback),
  string: (fallback?: string) => one<string>("string", fallback),
  choice: <const T extends string>(allowed: readonly T[], fallback?: T) => one<T>("string", fallback, { allowed }),
  /** Null is unknown rank, and NaN an unknown size. */
  shape: (fallback?: Shape | null) => one<Shape | null>("shape", fallback),
  tensor: () => one<Tensor>("tensor"),
  func: () => one<OpGraph>("func"),
  types: (allowed?: readonly DType[], fallback?: readonly DType[], minimum?: number) =>
    many<DType>("type", fallback, { allowed, minimum }),
  ints: (fallback?: readonly number[], minimum?: number) => many<number>("int", fallback, { minimum }),
  exactInts: () => ({ ...many<bigint>("int"), isExact: true }),
  floats: (fallback?: readonly number[]) => many<number>("float", fallback),
  strings: (fallback?: readonly string[]) => many<string>("string", fallback),
  shapes: (fallback?: readonly (Shape | null)[]) => many<Shape | null>("shape", fallback),
  funcs: (minimum?: number) => many<OpGraph>("func", undefined, { minimum }),
};
