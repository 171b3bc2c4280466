// The L2 loss, and local response normalisation, which divides each channel by a power of its neighbours' energy.

import { pad } from "../../compiler/ir/assemble.ts";
import { elementwise } from "../../compiler/ir/map.ts";
import { add, div, mul, pow, sub } from "../../compiler/ir/math.ts";
import { reduce, reduceAxes } from "../../compiler/ir/reduce.ts";
import type { Value } from "../../compiler/ir/value.ts";
import { range } from "../../core/arrays.ts";
import { call } from "../../core/dispatch.ts";
import { FLOATS } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { mergeShapes, type Shape } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { type AttrValues, defineOp } from "../../runtime/define-op.ts";
import { shapeOfRank } from "../shape-support.ts";

const squares = (x: Value): Value => elementwise([x], (element) => mul(element, element));

defineOp("L2Loss", {
  inputs: { t: "T" },
  outputs: { output: "T" },
  attrs: { T: attr.type(FLOATS) },
  takesOpenSizes: true,
  shape: () => [],
  lower: ({ t }) => elementwise([reduceAxes("add", squares(t), range(0, t.rank))], (sum) => mul(sum, 0.5)),
  grad: (dy, { t }) => ({ t: t.mul(dy) }),
});

const RESPONSE_ATTRS = {
  depth_radius: attr.int(5),
  bias: attr.float(1),
  alpha: attr.float(1),
  beta: attr.float(0.5),
  T: attr.type(["float16", "bfloat16", "float32"], "float32"),
};

type Response = AttrValues<typeof RESPONSE_ATTRS>;

function responseShape(images: Record<string, Operand>, { depth_radius }: Response): Shape {
  if (depth_radius < 0) throw invalidArgument(`depth_radius must not be negative, but is ${depth_radius}.`);
  const shapes = Object.entries(images).map(([name, image]) => shapeOfRank(name, image, 4));
  return shapes.reduce((a, b) => mergeShapes(a, b, "all inputs"));
}

function sumOfNeighbours(x: Value, { depth_radius }: Response): Value {
  const radius = Math.min(depth_radius, Math.max(x.shape[3] - 1, 0));
  const padded = pad(
    x,
    x.shape.map((_, axis) => (axis === 3 ? [radius, radius] : [0, 0])),
  );
  return reduce("add", x.shape, [2 * radius + 1], (index, [offset]) => padded.at(index.with(3, index[3].add(offset))));
}

function energyOf(x: Value, response: Response): Value {
  return elementwise([sumOfNeighbours(squares(x), response)], (sum) => add(mul(sum, response.alpha), response.bias));
}

defineOp("LRN", {
  inputs: { input: "T" },
  outputs: { output: "T" },
  attrs: RESPONSE_ATTRS,
  takesOpenSizes: true,
  shape: responseShape,
  lower: ({ input }, response) =>
    elementwise([input, energyOf(input, response)], (x, energy) => mul(x, pow(energy, -response.beta))),
  grad: (dy, { input }, { attrs, outputs }) => ({ input: call("LRNGrad", [dy, input, outputs.output], attrs) }),
});

defineOp("LRNGrad", {
  inputs: { input_grads: "T", input_image: "T", output_image: "T" },
  outputs: { output: "T" },
  attrs: RESPONSE_ATTRS,
  takesOpenSizes: true,
  shape: responseShape,
  lower: ({ input_grads, input_image, output_image }, response) => {
    const { alpha, beta } = response;
    const energies = energyOf(input_image, response);
    const pulls = elementwise([input_grads, output_image, energies], (dy, y, energy) => div(mul(dy, y), energy));
    return elementwise([input_grads, input_image, energies, sumOfNeighbours(pulls, response)], (dy, x, energy, pull) =>
      sub(mul(dy, pow(energy, -beta)), mul(mul(x, pull), 2 * alpha * beta)),
    );
  },
});
