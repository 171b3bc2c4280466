import type * as tf from "millrace";
import { allOps, getOp, type Op } from "../../../../src/core/op.ts";
import { call, float32, int32, int64, random, uint64, type WrittenCall } from "./build.ts";

const contents = random([4, 2]);
const rows = random([2, 2], { seed: 1 });

function onVariables(op: string, inputs: tf.Tensor[], attrs = {}): WrittenCall {
  const variables = getOp(op).inputs.flatMap(({ type }, at) => (type === "resource" ? [at] : []));
  return { ...call(op, inputs, attrs), variables };
}

/** Slots are positive and rates small, except that a mean square is kept above its squared mean. */
function optimizerInputs({ inputs }: Op): tf.Tensor[] {
  const isSparse = inputs.some(({ name }) => name === "indices");
  const byName: Record<string, tf.Tensor> = {
    var: contents,
    ms: random([4, 2], { from: 4, to: 5 }),
    grad: isSparse ? rows : random([4, 2], { seed: 1 }),
    delta: random([4, 2], { seed: 1 }),
    indices: int32([3, 1]),
    lr_power: float32(-0.4),
    global_step: int64(3),
  };
  return inputs.map(
    ({ name, type }, seed) => byName[name] ?? random(type === "resource" ? [4, 2] : [], { from: 0.1, to: 0.9, seed }),
  );
}

/** Once with the defaults, and once for each switch that changes the arithmetic. */
function optimizerCalls(op: Op): WrittenCall[] {
  const switches = Object.entries(op.attrs).filter(([name, { kind }]) => kind === "bool" && name !== "use_locking");
  const variants = [{}, ...switches.map(([name, def]) => ({ [name]: !def.default }))];
  return variants.map((attrs) => onVariables(op.name, optimizerInputs(op), attrs));
}

export const VARIABLE_CALLS: WrittenCall[] = [
  onVariables("ReadVariableOp", [contents], { dtype: "float32" }),
  onVariables("VarIsInitializedOp", [contents]),
  onVariables("VariableShape", [contents]),
  onVariables("RngReadAndSkip", [int64([-300, 5, 9]), int32(1), uint64(7)]),
  onVariables("DisableCopyOnRead", [contents]),
  ...["Assign", "AssignAdd", "AssignSub"].map((verb) =>
    onVariables(`${verb}VariableOp`, [contents, contents.square()]),
  ),
  ...[3, 4].map((limit) => onVariables("ResourceCountUpTo", [int32(3)], { limit, T: "int32" })),
  onVariables(
    "ResourceGather",
    [
      contents,
      int32([
        [3, 0],
        [3, 1],
      ]),
    ],
    { dtype: "float32" },
  ),
  onVariables(
    "ResourceGatherNd",
    [
      contents,
      int32([
        [3, 0],
        [2, 1],
      ]),
    ],
    { dtype: "float32" },
  ),
  onVariables("ResourceStridedSliceAssign", [contents, int32([3]), int32([0]), int32([-2]), rows]),
  onVariables("ResourceScatterUpdate", [contents, int32([2, 0]), rows]),
  onVariables("ResourceScatterNdUpdate", [contents, int32([[2], [0]]), rows]),
  ...["Add", "Sub", "Min", "Max", "Mul", "Div"].map((verb) =>
    onVariables(`ResourceScatter${verb}`, [contents, int32([2, 2]), rows]),
  ),
  ...["Add", "Sub", "Min", "Max"].map((verb) =>
    onVariables(`ResourceScatterNd${verb}`, [contents, int32([[2], [2]]), rows]),
  ),
  ...allOps()
    .filter(({ name }) => /^Resource(Sparse)?Apply/.test(name))
    .flatMap(optimizerCalls),
];
