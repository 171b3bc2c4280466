// Element types, with TensorFlow's names and numbers.

import { invalidArgument } from "./errors.ts";

const TABLE: Readonly<Record<DType, { code: number; bytes: number }>> = {
  float32: { code: 1, bytes: 4 },
  float64: { code: 2, bytes: 8 },
  int32: { code: 3, bytes: 4 },
  uint8: { code: 4, bytes: 1 },
  int16: { code: 5, bytes: 2 },
  int8: { code: 6, bytes: 1 },
  string: { code: 7, bytes: 0 },
  complex64: { code: 8, bytes: 8 },
  int64: { code: 9, bytes: 8 },
  bool: { code: 10, bytes: 1 },
  bfloat16: { code: 14, bytes: 2 },
  uint16: { code: 17, bytes: 2 },
  complex128: { code: 18, bytes: 16 },
  float16: { code: 19, bytes: 2 },
  resource: { code: 20, bytes: 0 },
  variant: { code: 21, bytes: 0 },
  uint32: { code: 22, bytes: 4 },
  uint64: { code: 23, bytes: 8 },
};

/** The type of a tensor's elements. `resource` and `variant` are handles to variables, tables and tensor lists. */
export type DType =
  | "float16"
  | "bfloat16"
  | "float32"
  | "float64"
  | "int8"
  | "int16"
  | "int32"
  | "int64"
  | "uint8"
  | "uint16"
  | "uint32"
  | "uint64"
  | "bool"
  | "complex64"
  | "complex128"
  | "string"
  | "resource"
  | "variant";

export const ALL_DTYPES = Object.keys(TABLE) as readonly DType[];
export const FLOATS: readonly DType[] = ["float16", "bfloat16", "float32", "float64"];
export const COMPLEXES: readonly DType[] = ["complex64", "complex128"];
export const SIGNED_INTEGERS: readonly DType[] = ["int8", "int16", "int32", "int64"];
export const UNSIGNED_INTEGERS: readonly DType[] = ["uint8", "uint16", "uint32", "uint64"];
export const INTEGERS: readonly DType[] = [...SIGNED_INTEGERS, ...UNSIGNED_INTEGERS];
export const INDICES: readonly DType[] = ["int32", "int64"];
export const REALS: readonly DType[] = [...FLOATS, ...INTEGERS];
export const INEXACT: readonly DType[] = [...FLOATS, ...COMPLEXES];
export const NUMBERS: readonly DType[] = [...REALS, ...COMPLEXES];

export const isFloat = (dtype: DType): boolean => FLOATS.includes(dtype);
export const isHalf = (dtype: DType): boolean => dtype === "float16" || dtype === "bfloat16";
export const isComplex = (dtype: DType): boolean => dtype === "complex64" || dtype === "complex128";
export const isInteger = (dtype: DType): boolean => INTEGERS.includes(dtype);
export const isSignedInteger = (dtype: DType): boolean => SIGNED_INTEGERS.includes(dtype);
export const isBigInteger = (dtype: DType): boolean => dtype === "int64" || dtype === "uint64";

export const isHandle = (dtype: DType): boolean => dtype === "resource" || dtype === "variant";

/** Whether elements are JavaScript objects rather than bytes. */
export const holdsObjects = (dtype: DType): boolean => TABLE[dtype].bytes === 0;

export const isDifferentiable = (dtype: DType): boolean => INEXACT.includes(dtype) || isHandle(dtype);

export const bytesPerElement = (dtype: DType): number => TABLE[dtype].bytes;

/** The dtype of one part of a complex number; any other dtype is returned as it is. */
export function realPartOf(dtype: DType): DType {
  if (!isComplex(dtype)) return dtype;
  return dtype === "complex64" ? "float32" : "float64";
}

/** Halves are too coarse to compute in, so they become float32. Any other dtype is returned as it is. */
export const widenedHalf = (dtype: DType): DType => (isHalf(dtype) ? "float32" : dtype);

export function integerRange(dtype: DType): { min: bigint; max: bigint } {
  const values = 1n << BigInt(8 * bytesPerElement(dtype));
  const min = isSignedInteger(dtype) ? -values / 2n : 0n;
  return { min, max: min + values - 1n };
}

/** The stored bits of a float's fraction. */
export const FRACTION_BITS: Partial<Record<DType, number>> = { bfloat16: 7, float16: 10, float32: 23, float64: 52 };

const LARGEST_FLOATS: Partial<Record<DType, number>> = {
  float16: 65504,
  bfloat16: (2 - 2 ** -7) * 2 ** 127,
  float32: (2 - 2 ** -23) * 2 ** 127,
};

export function highestFinite(dtype: DType): number | bigint {
  return isInteger(dtype) ? integerRange(dtype).max : (LARGEST_FLOATS[dtype] ?? Number.MAX_VALUE);
}

export function lowestFinite(dtype: DType): number | bigint {
  return isInteger(dtype) ? integerRange(dtype).min : -highestFinite(dtype);
}

export function isDType(name: unknown): name is DType {
  return typeof name === "string" && Object.hasOwn(TABLE, name);
}

export function checkDType(name: unknown): DType {
  if (isDType(name)) return name;
  throw invalidArgument(`"${String(name)}" is not a dtype. The dtypes are ${ALL_DTYPES.join(", ")}.`);
}

/** The dtype's number in TensorFlow's `DataType` enumeration. */
export const dtypeCode = (dtype: DType): number => TABLE[dtype].code;

export function dtypeFromCode(code: number): DType | undefined {
  return ALL_DTYPES.find((dtype) => TABLE[dtype].code === code);
}
