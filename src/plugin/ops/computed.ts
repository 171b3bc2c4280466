// An op that a user's function computes on typed arrays. It is a host routine, and gets copies, because tensors share
// their memory and must never change.

import { requireSynchronous } from "../../core/dispatch.ts";
import { holdsObjects } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { fromLiteral } from "../../core/literal.ts";
import { isFullyKnown, showShape } from "../../core/shape.ts";
import { typeOfOperand } from "../../ops/lists/contents.ts";
import type { HostTensor } from "../../runtime/host.ts";
import type { ImplementedOp } from "../../runtime/implementation.ts";
import type { CheckedDefinition, HostArray } from "./definition.ts";
import { applyRule, checkResult, onePerOutput } from "./shape-rule.ts";

function copyOf(input: HostTensor): HostArray {
  const { dtype, shape } = input;
  if (dtype === "string") return { dtype, shape: [...shape], data: input.strings.map((bytes) => bytes.slice()) };
  if (holdsObjects(dtype)) throw invalidArgument(`compute cannot be given a ${dtype}.`);
  return { dtype, shape: [...shape], data: input.data.slice() };
}

export function computedOp(op: CheckedDefinition): ImplementedOp {
  const { definition, base, guard } = op;
  const infer: ImplementedOp["infer"] = (operands, attrs) => {
    const shapes = operands.map((operand) => typeOfOperand(operand).shape);
    return applyRule(op, shapes, attrs);
  };
  return {
    ...base,
    infer,
    host(inputs, attrs) {
      const [types, arrays] = [infer(inputs, attrs), inputs.map(copyOf)];
      return guard("compute", () => {
        const results = requireSynchronous(definition.compute?.(arrays, attrs), "compute") ?? [];
        return onePerOutput(results, types.length).map((result, at) => {
          const { data, shape = types[at].shape } = result;
          if (isFullyKnown(shape)) return checkResult(fromLiteral(data, types[at].dtype, shape), types[at], at);
          throw invalidArgument(`output ${at} needs a shape: the rule gave ${showShape(shape)}.`);
        });
      });
    },
  };
}
