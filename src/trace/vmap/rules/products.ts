// Matrix products and einsum. The examples' axis is one more label, so a shared operand is never copied.

import { call } from "../../../core/dispatch.ts";
import type { Tensor } from "../../../core/tensor.ts";
import { callEinsum, type Equation, freshLabels, parseEquation } from "../../../ops/nn/equation.ts";
import { type ExampleValues, isMapped } from "../mapped.ts";
import { type BatchingRules, type MappedCall, sameRule } from "../rule.ts";
import { aligned, broadcasting } from "./elementwise.ts";

function einsum(operands: readonly ExampleValues[], { inputs, output }: Equation): Tensor[] {
  const [label] = freshLabels(1, inputs.flat());
  const terms = inputs.map((term, at) => (isMapped(operands[at]) ? [label, ...term] : term));
  const tensors = operands.map(({ tensor }) => tensor);
  return [callEinsum(tensors, terms, [label, ...output])];
}

function matMul({ attrs, inputs }: MappedCall): Tensor[] {
  const equation = `${attrs.transpose_a ? "ki" : "ik"},${attrs.transpose_b ? "jk" : "kj"}->ij`;
  return einsum(inputs, parseEquation(equation, 2));
}

export const productRules = (): BatchingRules => ({
  ...sameRule("BatchMatMulV2 BatchMatMulV3", broadcasting),
  BatchMatMul: ({ inputs, attrs }) => [call("BatchMatMulV2", aligned(inputs), attrs)],
  MatMul: matMul,
  Einsum: ({ inputs, attrs }) => einsum(inputs, parseEquation(attrs.equation as string, inputs.length)),
});
