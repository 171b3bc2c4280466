import { reduceAxes } from "../../compiler/ir/reduce.ts";
import { call } from "../../core/dispatch.ts";
import { INDICES, NUMBERS } from "../../core/dtype.ts";
import { normalizeAxis } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { shapeOf, valuesOf } from "../gradient-support.ts";

defineOp("Sum", {
  inputs: { input: "T", reduction_indices: "Tidx" },
  outputs: { output: "T" },
  attrs: { keep_dims: attr.bool(false), T: attr.type(NUMBERS), Tidx: attr.type(INDICES, "int32") },
  hostInputs: ["reduction_indices"],
  shape: ({ input, reduction_indices }, { keep_dims }) => {
    const axes = reduction_indices.values.map((axis) => normalizeAxis(axis, input.shape.length));
    return input.shape.flatMap((size, axis) => (axes.includes(axis) ? (keep_dims ? [1] : []) : [size]));
  },
  lower: ({ input, reduction_indices }) =>
    reduceAxes(
      "add",
      input,
      reduction_indices.values.map((axis) => normalizeAxis(axis, input.rank)),
    ),
  grad: (dy, { input, reduction_indices }, { attrs }) => {
    const axes = valuesOf(reduction_indices).map((axis) => normalizeAxis(axis, input.rank ?? 0));
    const kept = attrs.keep_dims ? dy : axes.sort((a, b) => a - b).reduce((x, axis) => x.expandDims(axis), dy);
    return { input: call("BroadcastTo", [kept, shapeOf(input)]) };
  },
});
