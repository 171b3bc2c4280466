// A stored tensor may list fewer values than it has elements, and the last one fills the rest. So a few bytes can declare
// gigabytes. A large one is imported as a Fill, which a trace or a save keeps as small as the file did.

import { toIntegers } from "../../core/convert.ts";
import { call, currentInterpreter } from "../../core/dispatch.ts";
import { getOp } from "../../core/op.ts";
import { elementCount } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { TensorProto } from "../../proto/tensor_pb.ts";
import { concreteShapeFromProto, listedCount, shapeToProto, tensorFromProto } from "../../proto/tensors.ts";
import { attrsFor } from "./attrs.ts";
import { type NodeHandler, readAll } from "./values.ts";

/** Up to this many repeated elements are simply written out. */
export const MOST_REPEATED_ELEMENTS = 2 ** 16;

/** Undefined unless the tensor repeats its last value many times. */
function asFill(proto: TensorProto): Tensor | undefined {
  if (proto.tensorContent.length > 0) return undefined;
  const shape = concreteShapeFromProto(proto.tensorShape);
  const listed = Math.max(1, listedCount(proto));
  const repeats = elementCount(shape) - listed;
  if (repeats <= MOST_REPEATED_ELEMENTS) return undefined;
  const head = tensorFromProto({ ...proto, tensorShape: shapeToProto([listed]) });
  if (listed === 1) return call("Fill", [toIntegers(shape), head.reshape([])]);
  const last = call("GatherV2", [head, toIntegers(listed - 1), toIntegers(0)]);
  const tail = call("Fill", [toIntegers([repeats]), last]);
  return call("ConcatV2", [head, tail, toIntegers(0)]).reshape(shape);
}

export const importConstant: NodeHandler = ({ node, def, inputs }) => {
  const [value, dtype] = [def.attr.value?.value, def.attr.dtype?.value];
  // The op itself says what is wrong with any other node.
  const isWellFormed = value?.case === "tensor" && value.value.dtype === dtype?.value && inputs.length === 0;
  const filled = isWellFormed ? asFill(value.value) : undefined;
  const op = getOp("Const");
  return filled ? [filled] : currentInterpreter().execute(op, readAll(inputs), attrsFor(op, def), node.name);
};
