// Lists and optionals, and the ops that pass any value on. While all examples use the same places of a list, it is one
// list whose elements have rows. Otherwise each example has a list of its own, and the op runs once for each.

import { call } from "../../../core/dispatch.ts";
import { type PartialShape, type Shape, toPartialShape } from "../../../core/shape.ts";
import type { Tensor } from "../../../core/tensor.ts";
import { anyShape } from "../../../ops/lists/calls.ts";
import { runChosenBranch } from "../../control/flow.ts";
import { joinPackings, prefixed, swapFirstAxes } from "../batch.ts";
import { asRows, type ExampleValues, isMapped, type Packing, shared } from "../mapped.ts";
import { again, type BatchingRule, type BatchingRules, type MappedCall, sameRule } from "../rule.ts";

/** For an op whose first input is a list or an optional that serves all examples, and whose others are shared. */
function reading(rule: (call: MappedCall, parts: readonly Packing[]) => ReturnType<BatchingRule>): BatchingRule {
  return (mapped) => {
    const [{ packing }, ...others] = mapped.inputs;
    return typeof packing === "string" || others.some(isMapped) ? undefined : rule(mapped, packing);
  };
}

const tensorsOf = ({ inputs }: MappedCall): Tensor[] => inputs.map(({ tensor }) => tensor);

/** The inputs of an op whose last one is what it knows of an element's shape. A scalar says nothing. */
function withElementShape(mapped: MappedCall, element: Packing): Tensor[] {
  const inputs = tensorsOf(mapped);
  const shape = inputs[inputs.length - 1];
  if (element !== "rows") return inputs;
  return inputs.with(-1, shape.rank === 1 ? prefixed(mapped.batch.size, shape) : anyShape());
}

function fromTensor(mapped: MappedCall): ExampleValues[] | undefined {
  const [whole, shape] = mapped.inputs;
  if (isMapped(shape)) return undefined;
  const elements = whole.packing === "rows" ? swapFirstAxes(whole.tensor) : whole.tensor;
  const inputs = withElementShape(mapped, whole.packing).with(0, elements);
  return [{ tensor: again(mapped, inputs, { shape_type: undefined })[0], packing: [whole.packing] }];
}

function toTensor(mapped: MappedCall, [packing]: readonly Packing[]): ExampleValues[] {
  const [whole] = again(mapped, withElementShape(mapped, packing));
  if (packing !== "rows") return [{ tensor: whole, packing }];
  return [asRows(swapFirstAxes(whole))];
}

/** The list comes first, and the new element last. */
function write(mapped: MappedCall): ExampleValues[] | undefined {
  const { batch, inputs } = mapped;
  const [list, item] = [inputs[0], inputs[inputs.length - 1]];
  const packing = joinPackings(list.packing, [item.packing]);
  if (typeof packing === "string" || inputs.slice(1, -1).some(isMapped)) return undefined;
  const operands = tensorsOf(mapped).with(0, batch.packed(list, packing)).with(-1, batch.packed(item, packing[0]));
  return [{ tensor: again(mapped, operands)[0], packing }];
}

function add(mapped: MappedCall): ExampleValues[] | undefined {
  const packing = mapped.inputs.map((x) => x.packing).reduce(joinPackings);
  if (packing === "rows" && mapped.types[0].dtype === "variant") return undefined;
  const terms = mapped.inputs.map((x) => mapped.batch.packed(x, packing));
  return [{ tensor: call("AddN", terms), packing }];
}

function passOn(mapped: MappedCall): ExampleValues[] {
  return again(mapped, tensorsOf(mapped)).map((tensor, at) => ({ tensor, packing: mapped.inputs[at].packing }));
}

/** A list that has declared no shape gives a scalar. */
function elementShape(mapped: MappedCall, [element]: readonly Packing[]): ExampleValues[] {
  const [shape] = again(mapped, tensorsOf(mapped));
  if (element !== "rows") return [shared(shape)];
  return [shared(runChosenBranch("If", call("Rank", [shape]), [() => shape.slice("1:"), () => shape]))];
}

/** A shape attribute for the tensor that holds examples of this shape. */
function shapeAttr({ batch }: MappedCall, packing: Packing, shape: Shape | null): PartialShape | null {
  const whole = batch.shapeFor(packing, shape);
  return whole && toPartialShape(whole);
}

function unwrapOptional(mapped: MappedCall, parts: readonly Packing[]): ExampleValues[] {
  const output_shapes = mapped.types.map(({ shape }, at) => shapeAttr(mapped, parts[at], shape));
  return again(mapped, tensorsOf(mapped), { output_shapes }).map((tensor, at) => ({ tensor, packing: parts[at] }));
}

function ensureShape(mapped: MappedCall): ExampleValues[] {
  const [{ tensor, packing }] = mapped.inputs;
  const shape = shapeAttr(mapped, packing, mapped.attrs.shape as Shape | null);
  return [{ tensor: again(mapped, [tensor], { shape })[0], packing }];
}

export const listRules = (): BatchingRules => ({
  ...sameRule("IdentityN StopGradient PreventGradient Snapshot GuaranteeConst DeepCopy", passOn),
  ...sameRule("EnsureShape PlaceholderWithDefault", ensureShape),
  ...sameRule("AddN AccumulateNV2", add),
  ...sameRule("TensorListSetItem TensorListPushBack", write),
  ...sameRule("TensorListStack TensorListGather", reading(toTensor)),
  ...sameRule(
    "TensorListLength OptionalHasValue",
    reading((mapped) => again(mapped, tensorsOf(mapped)).map(shared)),
  ),
  // It may be the Identity of `asDeclared`, whose shape rule is for one example.
  Identity: ({ batch, inputs: [x], types: [{ shape }] }) => [
    batch.declared({ ...x, tensor: call("Identity", [x.tensor]) }, shape),
  ],
  ZerosLike: (mapped) => (mapped.types[0].dtype === "variant" ? reading(passOn)(mapped) : passOn(mapped)),
  TensorListElementShape: reading(elementShape),
  TensorListResize: reading(passOn),
  TensorListFromTensor: fromTensor,
  TensorListGetItem: reading((mapped, [packing]) => [
    { tensor: again(mapped, withElementShape(mapped, packing))[0], packing },
  ]),
  TensorListPopBack: reading((mapped, parts) => {
    const [rest, last] = again(mapped, withElementShape(mapped, parts[0]));
    return [
      { tensor: rest, packing: parts },
      { tensor: last, packing: parts[0] },
    ];
  }),
  OptionalFromValue: (mapped) => [
    { tensor: again(mapped, tensorsOf(mapped))[0], packing: mapped.inputs.map(({ packing }) => packing) },
  ],
  OptionalGetValue: reading(unwrapOptional),
});
