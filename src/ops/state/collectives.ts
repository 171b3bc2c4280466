// Ops that several members of a group call together, and those that enter and leave a parallel device.

import { type Attendance, meet } from "../../collectives/meeting.ts";
import { type Merge, type Transport, transportFor } from "../../collectives/transport.ts";
import { ambient } from "../../core/ambient.ts";
import { toIntegers } from "../../core/convert.ts";
import { call, dispatch } from "../../core/dispatch.ts";
import { type DType, isFloat, isHalf } from "../../core/dtype.ts";
import { invalidArgument, unimplemented } from "../../core/errors.ts";
import { fromLiteral } from "../../core/literal.ts";
import { type Attrs, getOp } from "../../core/op.ts";
import { isFullyKnown, type Shape, shapesAgree, showShape } from "../../core/shape.ts";
import { atOnce, type Task } from "../../core/task.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { type AttrValues, defineOp, listOf } from "../../runtime/define-op.ts";
import type { Runner } from "../../runtime/implementation.ts";
import { zerosLike } from "../gradient-support.ts";

const REDUCIBLE: DType[] = ["bfloat16", "float32", "float16", "float64", "int32", "int64"];
const MOVABLE: DType[] = ["bool", "float32", "float16", "float64", "int32", "int64"];
const MERGING_OPS: Record<string, string> = { Add: "AddV2", Mul: "Mul", Min: "Minimum", Max: "Maximum" };

const GROUP_ATTRS = {
  group_size: attr.int(),
  group_key: attr.int(),
  instance_key: attr.int(),
  communication_hint: attr.string("auto"),
  timeout_seconds: attr.float(0),
};

interface Collective extends Pick<Attendance, "terms" | "contribution" | "combine"> {
  /** Takes the place of a meeting if the members are processes. */
  across(transport: Transport, terms: string): Task<Tensor>;
}

function attend(
  runner: Runner,
  attrs: AttrValues<typeof GROUP_ATTRS>,
  { terms, across, ...rest }: Collective,
): Task<Tensor> {
  const { group_size, group_key, instance_key } = attrs;
  if (group_size < 1) throw invalidArgument(`group_size must be at least 1, but is ${group_size}.`);
  if (attrs.timeout_seconds > 0) throw unimplemented("timeout_seconds is not supported. Use a signal.");
  const transport = transportFor(attrs);
  if (!transport) {
    const key = `${group_key} ${instance_key}`;
    const group = `a group of ${group_size} ${runner.isRemote ? "remote" : "local"} devices`;
    return meet(runner.name, { ...rest, key, groupSize: group_size, terms: `${terms} in ${group}` });
  }
  if (group_size !== transport.size) {
    throw invalidArgument(`group_size is ${group_size}, but the group has ${transport.size} ranks.`);
  }
  if (ambient().component || runner.isRemote) {
    throw unimplemented("a collective of processes cannot run on a parallel or remote device.");
  }
  return across(transport, instance_key === 0 ? terms : `${terms} (list or instance ${instance_key})`);
}

const showType = (dtype: DType, shape: Shape | null): string => `${dtype} ${showShape(shape)}`;

/** Runs an op on inputs that it then disposes. */
function* consume(runner: Runner, name: string, inputs: readonly Tensor[], attrs: Attrs = {}): Task<Tensor> {
  try {
    return (yield* runner.runOp(getOp(name), inputs, attrs))[0];
  } finally {
    for (const input of inputs) input.dispose();
  }
}

/** What a reduction of Min or Max must subtract to be NaN wherever a member's element is. */
function* onlyNans(runner: Runner, x: Tensor): Task<Tensor> {
  const isNan = yield* consume(runner, "IsNan", [x.alias()]);
  return yield* consume(runner, "SelectV2", [isNan, x.alias(), fromLiteral(0, x.dtype)]);
}

defineOp("CollectiveReduce", {
  inputs: { input: "T" },
  outputs: { data: "T" },
  attrs: {
    ...GROUP_ATTRS,
    T: attr.type(REDUCIBLE),
    merge_op: attr.choice(["Min", "Max", "Mul", "Add"]),
    final_op: attr.choice(["Id", "Div"]),
    subdiv_offsets: attr.ints(),
    wait_for: attr.ints([]),
  },
  state: "writes",
  shape: ({ input }) => input.shape,
  *task({ input }, attrs, runner) {
    const { merge_op, final_op, group_size } = attrs;
    function* finish(total: Tensor): Task<Tensor> {
      return final_op === "Id" ? total : yield* consume(runner, "Div", [total, fromLiteral(group_size, total.dtype)]);
    }
    function* combine([first, ...rest]: readonly Tensor[]): Task<Tensor> {
      let total = first;
      for (const term of rest) total = yield* consume(runner, MERGING_OPS[merge_op], [total, term]);
      return yield* finish(total);
    }
    function* across(transport: Transport, terms: string): Task<Tensor> {
      const { dtype } = input;
      using x = isHalf(dtype) ? yield* consume(runner, "Cast", [input.alias()], { DstT: "float32" }) : input.alias();
      let total = yield* transport.reduce(terms, x, merge_op as Merge);
      if (isFloat(dtype) && (merge_op === "Min" || merge_op === "Max")) {
        using nans = yield* onlyNans(runner, x);
        total = yield* consume(runner, "Sub", [total, yield* transport.reduce(terms, nans, "Add")]);
      }
      total = yield* finish(total);
      return isHalf(dtype) ? yield* consume(runner, "Cast", [total], { DstT: dtype }) : total;
    }
    const terms = `${merge_op} then ${final_op} of ${showType(input.dtype, input.dims)}`;
    return [yield* attend(runner, attrs, { terms, contribution: input, combine, across })];
  },
});

defineOp("CollectiveGather", {
  inputs: { input: "T" },
  outputs: { data: "T" },
  attrs: { ...GROUP_ATTRS, T: attr.type(MOVABLE.slice(1)), shape: attr.shape() },
  state: "writes",
  shape: ({ input }, { group_size }) => [(input.shape[0] ?? 1) * group_size, ...input.shape.slice(1)],
  *task({ input }, attrs, runner) {
    const combine = (parts: readonly Tensor[]): Task<Tensor> => {
      if (input.rank === 0) return consume(runner, "Pack", parts);
      return parts.length === 1 ? atOnce(() => parts[0]) : consume(runner, "ConcatV2", [...parts, toIntegers(0)]);
    };
    const across: Collective["across"] = (transport, terms) => transport.gather(terms, input);
    const terms = `a gather of ${showType(input.dtype, input.dims)}`;
    return [yield* attend(runner, attrs, { terms, contribution: input, combine, across })];
  },
});

const BROADCAST_ATTRS = { ...GROUP_ATTRS, T: attr.type(MOVABLE), shape: attr.shape() };

function* broadcast(runner: Runner, attrs: AttrValues<typeof BROADCAST_ATTRS>, sent?: Tensor): Task<Tensor[]> {
  const { T, shape } = attrs;
  const checked = (tensor: Tensor): Tensor => {
    if (shapesAgree(tensor.dims, shape)) return tensor;
    throw invalidArgument(`the shape is ${showShape(shape)}, but ${showShape(tensor.dims)} was sent.`);
  };
  const combine = (senders: readonly Tensor[]): Task<Tensor> =>
    atOnce(() => {
      if (senders.length !== 1) throw invalidArgument(`a broadcast needs one sender, but has ${senders.length}.`);
      return checked(senders[0]);
    });
  const across: Collective["across"] = (transport, terms) => {
    if (isFullyKnown(shape)) return transport.broadcast(terms, T, shape, sent && checked(sent));
    throw invalidArgument(`a broadcast between processes needs a known shape, but has ${showShape(shape)}.`);
  };
  const terms = `a broadcast of ${showType(T, shape)}`;
  return [yield* attend(runner, attrs, { terms, contribution: sent, combine, across })];
}

defineOp("CollectiveBcastSend", {
  inputs: { input: "T" },
  outputs: { data: "T" },
  attrs: BROADCAST_ATTRS,
  state: "writes",
  shape: (_, { shape }) => shape,
  task: ({ input }, attrs, runner) => broadcast(runner, attrs, input),
});

defineOp("CollectiveBcastRecv", {
  inputs: {},
  outputs: { data: "T" },
  attrs: BROADCAST_ATTRS,
  state: "writes",
  shape: (_, { shape }) => shape,
  task: (_, attrs, runner) => broadcast(runner, attrs),
});

function refuseOffParallelDevice(): never {
  throw invalidArgument("it runs only on a parallel device, and not inside a traced function.");
}

defineOp("TPUReplicatedInput", {
  inputs: { inputs: listOf("T", "N") },
  outputs: { output: "T" },
  attrs: {
    N: attr.intAtLeast(1),
    T: attr.type(),
    is_mirrored_variable: attr.bool(false),
    index: attr.int(-1),
    is_packed: attr.bool(false),
  },
  shape: () => null,
  task: refuseOffParallelDevice,
  grad: (dy, { inputs }) => ({ inputs: dispatch("TPUReplicatedOutput", [dy], { num_replicas: inputs.length }) }),
});

defineOp("TPUReplicatedOutput", {
  inputs: { input: "T" },
  outputs: { outputs: listOf("T", "num_replicas") },
  attrs: { num_replicas: attr.intAtLeast(1), T: attr.type() },
  shape: () => [],
  task: refuseOffParallelDevice,
  grad: (dys, { input }) => {
    const zeros = dys.includes(null)
      ? dispatch("TPUReplicatedOutput", [zerosLike(input)], { num_replicas: dys.length })
      : [];
    return {
      input: call(
        "TPUReplicatedInput",
        dys.map((dy, at) => dy ?? zeros[at]),
      ),
    };
  },
});
