// Arbitrary tensors and attributes, rich in the values at which code tends to break.

import * as tf from "millrace";
import { times } from "../../../../src/core/arrays.ts";
import { toIntegers } from "../../../../src/core/convert.ts";
import { ALL_DTYPES, holdsObjects, integerRange, isComplex, isInteger } from "../../../../src/core/dtype.ts";
import { encodeText } from "../../../../src/core/elements.ts";
import type { OpGraph } from "../../../../src/core/graph.ts";
import { fromElements } from "../../../../src/core/literal.ts";
import type { AttrDef, ScalarAttrKind } from "../../../../src/core/op.ts";
import { elementCount } from "../../../../src/core/shape.ts";
import { GraphTracer } from "../../../../src/trace/tracer.ts";
import type { Dice } from "../dice.ts";

export const VALUE_DTYPES = ALL_DTYPES.filter((dtype) => dtype === "string" || !holdsObjects(dtype));

const ODD_FLOATS = [0, -0, 1, -1, 0.5, 2, 1e-20, 100, -100, 1e20, Infinity, -Infinity, Number.NaN];
const ODD_INTEGERS = [-1, -2, -7, 0, 1, 2, 5, 64, 2 ** 31 - 1, -(2 ** 31), 2 ** 32, 2 ** 53];
/** None is a path outside the working folder, or a URL. */
const TEXTS = ["", "a", "b", "ab c", "12", "-1.5", "é😀", "(", "*", "{}", "%s", ",", "VALID", "SAME", "ij,jk->ik"];

export function arbitraryShape(dice: Dice): number[] {
  return times(dice.pick([0, 0, 1, 1, 1, 2, 2, 3, 4, 5]), () => dice.pick([0, 1, 1, 2, 2, 3, 3, 4]));
}

export function oddElement(dice: Dice, dtype: tf.DType): unknown {
  if (dtype === "string") return Uint8Array.from(times(dice.below(6), () => dice.pick([0, 10, 18, 65, 128, 195, 255])));
  if (dtype === "bool") return dice.below(2);
  if (!isInteger(dtype)) return dice.pick(ODD_FLOATS);
  const { min, max } = integerRange(dtype);
  return dice.oneIn(6) ? dice.pick([min, max]) : BigInt(dice.pick(ODD_INTEGERS));
}

function plainElement(dice: Dice, dtype: tf.DType): unknown {
  if (dtype === "string") return encodeText(dice.pick(TEXTS));
  if (dtype === "bool") return dice.below(2);
  return isInteger(dtype) ? dice.below(4) : dice.between(-2, 2);
}

export function tensorFrom(dtype: tf.DType, shape: tf.Shape, element: (at: number) => unknown): tf.Tensor {
  return fromElements(dtype, shape, times(elementCount(shape) * (isComplex(dtype) ? 2 : 1), element));
}

const first = (...call: Parameters<typeof tf.executeOp>) => tf.executeOp(...call)[0];

/** Each kind of thing that a handle can stand for, made from a matrix of two columns. */
const HANDLES: Partial<Record<tf.DType, ((contents: tf.Tensor) => tf.Tensor)[]>> = {
  variant: [
    (contents) => first("TensorListFromTensor", [contents, Int32Array.of(2)]),
    ({ dtype }) => first("TensorListReserve", [Int32Array.of(-1), toIntegers(3)], { element_dtype: dtype }),
    (contents) => first("OptionalFromValue", [contents]),
  ],
  resource: [
    (contents) => tf.variable(contents).handle,
    ({ dtype }) => first("AnonymousMutableHashTable", [], { key_dtype: "int32", value_dtype: dtype }),
    ({ dtype }) => first("AnonymousHashTable", [], { key_dtype: "int32", value_dtype: dtype }),
    ({ dtype, sizes }) => first("TensorArrayV3", [toIntegers(sizes[0])], { dtype, dynamic_size: true }),
  ],
};

function arbitraryHandle(dice: Dice, dtype: tf.DType): tf.Tensor {
  const contents = arbitraryTensor(dice, dice.pick(["float32", "float32", "int32"]), [dice.below(4), 2]);
  return dice.pick(HANDLES[dtype] ?? [])(contents);
}

export function arbitraryTensor(dice: Dice, dtype: tf.DType, shape: tf.Shape = arbitraryShape(dice)): tf.Tensor {
  if (!VALUE_DTYPES.includes(dtype)) return arbitraryHandle(dice, dtype);
  const isOdd = dice.oneIn(4);
  return tensorFrom(dtype, shape, () => (isOdd && dice.oneIn(3) ? oddElement : plainElement)(dice, dtype));
}

export function arbitraryDType(dice: Dice, allowed: readonly unknown[] = ALL_DTYPES): tf.DType {
  const common = allowed.filter((dtype) => dtype === "float32" || dtype === "int32");
  return dice.pick(common.length > 0 && dice.oneIn(2) ? common : allowed) as tf.DType;
}

/** It gives zeros, so that as a loop's condition it is false. */
function arbitraryGraph(dice: Dice): OpGraph {
  const tracer = new GraphTracer("arbitrary");
  const parameters = times(dice.below(3), () =>
    tracer.parameter({ dtype: dice.pick(["float32", "int32"]), shape: null }),
  );
  return tracer.trace(() => parameters.slice(dice.below(2)).flatMap((x) => tf.executeOp("ZerosLike", [x]))).graph;
}

const ITEMS: Record<ScalarAttrKind, (dice: Dice, def: AttrDef) => unknown> = {
  string: (dice, { allowed = TEXTS }) => dice.pick(allowed),
  int: (dice) => (dice.oneIn(3) ? dice.pick(ODD_INTEGERS) : dice.below(5)),
  float: (dice) => dice.pick(ODD_FLOATS),
  bool: (dice) => dice.oneIn(2),
  type: (dice, { allowed }) => arbitraryDType(dice, allowed),
  shape: (dice) => (dice.oneIn(5) ? null : arbitraryShape(dice).map((size) => (dice.oneIn(5) ? null : size))),
  tensor: (dice) => arbitraryTensor(dice, arbitraryDType(dice, VALUE_DTYPES)),
  func: arbitraryGraph,
};

/** A list is usually `old` with one item changed. */
export function arbitraryAttr(dice: Dice, def: AttrDef, old?: unknown): unknown {
  const item = () => ITEMS[def.kind](dice, def);
  if (!def.isList) return item();
  if (Array.isArray(old) && old.length > 0 && !dice.oneIn(4)) return old.with(dice.below(old.length), item());
  return times(dice.pick([0, 1, 1, 2, 2, 4, 5]), item);
}
