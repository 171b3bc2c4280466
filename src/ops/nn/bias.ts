// Adding one value to each channel.

import { elementwise } from "../../compiler/ir/map.ts";
import { add } from "../../compiler/ir/math.ts";
import { reduceAxes } from "../../compiler/ir/reduce.ts";
import { range } from "../../core/arrays.ts";
import { call } from "../../core/dispatch.ts";
import { NUMBERS } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { isKnown, showShape, sizesAgree } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { zerosLike } from "../gradient-support.ts";
import { requireRank, shapeOfRank } from "../shape-support.ts";
import { channelAxisOf } from "./support.ts";
import { FORMAT_2D } from "./window.ts";

function channelAxisIn(name: string, x: Operand, format: string | undefined): number {
  return channelAxisOf(requireRank(name, x, 2, Infinity).length, format);
}

const ATTRS = { T: attr.type(NUMBERS), data_format: FORMAT_2D };

for (const [name, attrs] of [
  ["BiasAdd", ATTRS],
  ["BiasAddV1", { T: ATTRS.T } as typeof ATTRS],
] as const) {
  defineOp(name, {
    inputs: { value: "T", bias: "T" },
    outputs: { output: "T" },
    attrs,
    takesOpenSizes: true,
    shape: ({ value, bias }, { data_format }) => {
      const [length] = shapeOfRank("bias", bias, 1);
      const axis = channelAxisIn("value", value, data_format);
      const channels = value.shape[axis];
      if (!sizesAgree(length, channels)) {
        throw invalidArgument(`bias has ${length} elements, but ${showShape(value.shape)} has ${channels} channels.`);
      }
      return isKnown(channels) ? value.shape : value.shape.with(axis, length);
    },
    lower: ({ value, bias }, { data_format }) => {
      const laterAxes = value.shape.slice(channelAxisIn("value", value, data_format) + 1);
      return elementwise([value, bias.reshape([bias.size, ...laterAxes.map(() => 1)])], add);
    },
    grad: (dy, _, { attrs }) => ({ value: dy, bias: () => call("BiasAddGrad", [dy], attrs) }),
  });
}

defineOp("BiasAddGrad", {
  inputs: { out_backprop: "T" },
  outputs: { output: "T" },
  attrs: ATTRS,
  takesOpenSizes: true,
  shape: ({ out_backprop: dy }, { data_format }) => [dy.shape[channelAxisIn("out_backprop", dy, data_format)]],
  lower: ({ out_backprop: dy }, { data_format }) =>
    reduceAxes("add", dy, range(0, dy.rank).toSpliced(channelAxisIn("out_backprop", dy, data_format), 1)),
  grad: (dBias, { out_backprop }, { attrs }) => ({
    out_backprop: call("BiasAdd", [zerosLike(out_backprop), dBias], attrs),
  }),
});
