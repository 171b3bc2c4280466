// Ops that pass tensors on unchanged. Tensors are immutable, so even the copying ones share their input.

import { invalidArgument, notFound } from "../../core/errors.ts";
import type { Operand, TensorType } from "../../core/op.ts";
import { mergeShapes, type Shape, shapesAgree, showShape } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp, listOf } from "../../runtime/define-op.ts";
import { typeOfOperand } from "../lists/contents.ts";

function narrowedType(x: Operand, wanted: Shape | null): Omit<TensorType, "dtype"> {
  const { shape, contents } = typeOfOperand(x);
  if (!shapesAgree(shape, wanted)) {
    throw invalidArgument(`input has shape ${showShape(shape)}, but ${showShape(wanted)} is expected.`);
  }
  return { shape: shape && wanted ? mergeShapes(shape, wanted, "input and shape") : (shape ?? wanted), contents };
}

const signature = { inputs: { input: "T" }, outputs: { output: "T" }, attrs: { T: attr.type() } };

const passOn = {
  takesOpenSizes: true,
  shape: ({ input }: { input: Operand }) => typeOfOperand(input),
  foldSizes: ({ input }: { input: Operand }) => input.partialValues,
  lower: <T>({ input }: { input: T }): T => input,
};

defineOp("Identity", { ...signature, ...passOn, shares: "input", grad: (dy) => ({ input: dy }) });

defineOp("StopGradient", { ...signature, ...passOn, grad: null });

defineOp(["Snapshot", "GuaranteeConst"], { ...signature, ...passOn });

defineOp("PreventGradient", {
  ...signature,
  ...passOn,
  attrs: { T: attr.type(), message: attr.string("") },
  grad: (_dy, _inputs, { attrs }) => {
    throw notFound(`the gradient is switched off here. ${attrs.message}`.trim());
  },
});

defineOp("EnsureShape", {
  ...signature,
  ...passOn,
  attrs: { shape: attr.shape(), T: attr.type() },
  shape: ({ input }, { shape }) => narrowedType(input, shape),
  grad: (dy) => ({ input: dy }),
});

defineOp("PlaceholderWithDefault", {
  ...passOn,
  inputs: { input: "dtype" },
  outputs: { output: "dtype" },
  attrs: { dtype: attr.type(), shape: attr.shape() },
  shape: ({ input }, { shape }) => narrowedType(input, shape),
  grad: (dy) => ({ input: dy }),
});

defineOp("DeepCopy", {
  inputs: { x: "T" },
  outputs: { y: "T" },
  attrs: { T: attr.type() },
  takesOpenSizes: true,
  shape: ({ x }) => typeOfOperand(x),
  lower: ({ x }) => x,
});

defineOp("IdentityN", {
  inputs: { input: listOf("T") },
  outputs: { output: listOf("T") },
  attrs: { T: attr.types(undefined, undefined, 1) },
  takesOpenSizes: true,
  shape: ({ input }) => input.map(typeOfOperand),
  lower: ({ input }) => input,
  grad: (dy) => ({ input: dy }),
});

defineOp("NoOp", { inputs: {}, outputs: {}, shape: () => [], lower: () => [] });
