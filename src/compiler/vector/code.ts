// Vector code: the last portable form of a kernel. The builder writes it and each target turns it into bytes.
//
// A kernel is a tree of counted loops over two kinds of virtual register. Scalars hold addresses, counters and
// indices, and are as wide as a pointer. Vectors hold `lanes` values of 32 or 64 bits; a kernel that uses 64-bit
// lanes has half as many, and its 32-bit values fill the lower half of a register. A mask is a vector whose lanes
// are all ones or all zeros.
//
// A register is written once, before any use, and is used only in the block that writes it and in blocks nested in
// that one. Accumulators are the exception: a "copy" makes one, and later instructions name it again as `to`.

export type Register = number;

/** A register, or an integer that fits in 32 signed bits. */
export type ScalarOperand = { readonly register: Register } | { readonly immediate: number };

/** The byte at `base + index * scale + displacement`. No alignment is promised. The displacement fits in 32 bits. */
export interface MemoryAddress {
  readonly base: Register;
  readonly index: Register | undefined;
  readonly scale: 1 | 2 | 4 | 8;
  readonly displacement: number;
}

/** An element in memory. The narrow ones are extended to 32-bit lanes when loaded, and truncated when stored. */
export type Element = "u8" | "s8" | "u16" | "s16" | "b32" | "b64";

export const ELEMENT_BYTES: Record<Element, number> = { u8: 1, s8: 1, u16: 2, s16: 2, b32: 4, b64: 8 };

/**
 * Signed arithmetic on scalars. "div" takes a dividend in [0, 2^31) and a divisor in [1, 2^31). "less" gives -1 or 0.
 */
export type ScalarOp = "add" | "sub" | "mul" | "div" | "min" | "max" | "less";

/**
 * "min" is `a < b ? a : b` and "max" is `a > b ? a : b`, so both give `b` if either is NaN. Of two zeros, they may give
 * either. "fma" is `a * b + c`, rounded once or twice. "nearest" rounds ties to even. Comparisons give masks as wide as
 * their operands, and only "ne" is true of NaN. Whether subnormal numbers count as zero is up to the target.
 */
export type FloatOp =
  | ("add" | "sub" | "mul" | "div" | "sqrt" | "fma" | "min" | "max")
  | ("floor" | "ceil" | "trunc" | "nearest")
  | ("eq" | "ne" | "lt" | "le");

/** Arithmetic wraps, and "lt" is signed. "select" takes a mask of the same width, then the true and false values. */
export type IntegerOp = "add" | "sub" | "mul" | "eq" | "lt" | "and" | "or" | "xor" | "select";

/** "min" and "max" are signed. Shifts take a count from 0 to 31 in each lane. */
export type Integer32Op = "min" | "max" | "mulHighUnsigned" | "shiftLeft" | "shiftRight" | "shiftRightSigned";

/** Integers are signed. Floats are truncated; out of range, the result is unspecified. "i64.toI32" keeps low bits. */
export type Conversion =
  ("i32.toF32" | "i32.toF64" | "i32.toI64") | ("f32.toI32" | "f32.toF64") | ("f64.toI32" | "f64.toF32") | "i64.toI32";

/** Registers are untyped bits, so integer ops also serve to select and to mask floats. */
export type VectorOp =
  `${"f32" | "f64"}.${FloatOp}` | `${"i32" | "i64"}.${IntegerOp}` | `i32.${Integer32Op}` | Conversion;

export type ShiftOp = `${"i32" | "i64"}.${"shiftLeft" | "shiftRight"}` | "i32.shiftRightSigned";

export type ScalarInstruction =
  | { readonly kind: "argument"; readonly to: Register; readonly position: number }
  /** The number of the tile that this call computes. */
  | { readonly kind: "tile"; readonly to: Register }
  /** The address of `scratchBytes` bytes, aligned to 64, that no other thread uses. */
  | { readonly kind: "scratch"; readonly to: Register }
  /** `value` is any safe integer that a pointer-sized register can hold. */
  | { readonly kind: "integer"; readonly to: Register; readonly value: number }
  | {
      readonly kind: "scalar";
      readonly to: Register;
      readonly op: ScalarOp;
      readonly a: Register;
      readonly b: ScalarOperand;
    }
  /** Lane 0 of a vector, as a signed 32-bit integer. */
  | { readonly kind: "firstLane"; readonly to: Register; readonly from: Register };

export type VectorInstruction =
  /** `words` are unsigned 32-bit integers, lowest first, repeated to fill the register. */
  | { readonly kind: "constant"; readonly to: Register; readonly words: readonly number[] }
  /** The low 32 bits of a scalar, in every 32-bit lane. */
  | { readonly kind: "splat"; readonly to: Register; readonly from: Register }
  | { readonly kind: "copy"; readonly to: Register; readonly from: Register }
  | { readonly kind: "vector"; readonly to: Register; readonly op: VectorOp; readonly operands: readonly Register[] }
  | {
      readonly kind: "shift";
      readonly to: Register;
      readonly op: ShiftOp;
      readonly from: Register;
      readonly count: number;
    }
  /** Lane `i` takes lane `i ^ distance`. The distance is a power of two below `lanes`. */
  | {
      readonly kind: "swapLanes";
      readonly to: Register;
      readonly from: Register;
      readonly bits: 32 | 64;
      readonly distance: number;
    }
  | Shuffle;

/** Each of the leading lanes takes a lane of one of two vectors. The others are left unspecified. */
export interface Shuffle {
  readonly kind: "shuffle";
  readonly to: Register;
  readonly operands: readonly [Register, Register];
  readonly bits: 32 | 64;
  readonly picks: readonly (readonly [operand: 0 | 1, lane: number])[];
}

/** For each 32-bit word of a register, where it comes from among the words of the two operands, one after the other. */
export function shuffledWords({ bits, picks }: Shuffle, registerWords: number): number[] {
  const inLane = bits / 32;
  return Array.from({ length: registerWords }, (_, word) => {
    const [operand, lane] = picks[Math.floor(word / inLane)] ?? picks[0];
    return operand * registerWords + lane * inLane + (word % inLane);
  });
}

interface Access {
  readonly element: Element;
  readonly address: MemoryAddress;
}

/** `count`, from 1 to `lanes`, is how many leading lanes touch memory. A load leaves the others unspecified. */
export type MemoryInstruction =
  | (Access & { readonly kind: "load"; readonly to: Register; readonly count: number })
  | (Access & { readonly kind: "broadcast"; readonly to: Register })
  /** Lane `i` takes the element that lies `indices[i]` elements, a signed 32-bit integer, from the address. */
  | (Access & { readonly kind: "gather"; readonly to: Register; readonly indices: Register; readonly count: number })
  | (Access & { readonly kind: "store"; readonly from: Register; readonly count: number })
  /** A hint. The address need not be valid. */
  | { readonly kind: "prefetch"; readonly address: MemoryAddress };

/** `for (counter = start; counter < end; counter += step)`, with a positive step. It may run no times. */
export interface Loop {
  readonly kind: "loop";
  readonly counter: Register;
  readonly start: ScalarOperand;
  readonly end: ScalarOperand;
  readonly step: number;
  readonly body: readonly Instruction[];
}

export type Instruction = ScalarInstruction | VectorInstruction | MemoryInstruction | Loop;

/** The most scratch memory that a kernel may ask for. */
export const MAX_SCRATCH_BYTES = 1 << 20;

/** The most arguments that a kernel may take. */
export const MAX_ARGUMENTS = 256;

export interface KernelCode {
  /** The target's vector size over 4, or over 8 in a kernel with 64-bit lanes. */
  readonly lanes: number;
  readonly scratchBytes: number;
  /** The kind of each register, by number. */
  readonly registers: readonly ("scalar" | "vector")[];
  readonly body: readonly Instruction[];
}
