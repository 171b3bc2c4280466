// Calling a graph: as one op when computing, and inlined when tracing.

import { registryVersion } from "../autodiff/registry.ts";
import { getOrCreate, spreadOver } from "../core/arrays.ts";
import { currentInterpreter, dispatch } from "../core/dispatch.ts";
import { INDICES } from "../core/dtype.ts";
import { readNumbers } from "../core/elements.ts";
import { invalidArgument } from "../core/errors.ts";
import type { OpGraph } from "../core/graph.ts";
import { Key, KeyedCache } from "../core/keyed-cache.ts";
import { type Attrs, getOp } from "../core/op.ts";
import { elementCount, MAX_RANK } from "../core/shape.ts";
import { reusableAttrs } from "../core/signature.ts";
import type { Tensor } from "../core/tensor.ts";
import { typeKey } from "../ops/lists/contents.ts";
import { replay } from "./replay.ts";
import { GraphTracer, type Trace } from "./tracer.ts";
import "./control/branching.ts";
import "./control/loop.ts";
import { edgesNeededOnHost } from "../compiler/program/plan.ts";
import { immediate } from "../devices/immediate.ts";
import { attr } from "../runtime/attr.ts";
import { defineOp, listOf } from "../runtime/define-op.ts";
import { optimizedFor } from "../runtime/optimizers.ts";
import { differentiateGraph, keepingGraph, seedsOf } from "./gradients/graph-gradient.ts";
import { runAtomically } from "./rollback.ts";

const MOST_BACKWARD_GRAPHS = 32;

const callAttrs = new WeakMap<OpGraph, Attrs>();

export function attrsOfCall(f: OpGraph): Attrs {
  return getOrCreate(callAttrs, f, () => {
    const [Tin, Tout] = [f.parameters, f.results].map((edges) => edges.map((edge) => edge.type.dtype));
    return reusableAttrs(getOp("StatefulPartitionedCall"), Tin, { f, Tin, Tout });
  });
}

export function callGraph(graph: OpGraph, inputs: readonly Tensor[]): Tensor[] {
  if (currentInterpreter().kind === "tracing") return replay(graph, inputs);
  return dispatch("StatefulPartitionedCall", inputs, attrsOfCall(graph));
}

/** Runs a graph without blocking the event loop, past any tape. It sees variables as they are when it starts. */
export function callGraphAsync(graph: OpGraph, inputs: readonly Tensor[]): Promise<Tensor[]> {
  const op = getOp("StatefulPartitionedCall");
  return immediate().executeAsync({ op, inputs, attrs: attrsOfCall(graph), isolated: graph });
}

export interface Backward extends Trace {
  /** Which inputs of the forward call it gives a gradient for. */
  readonly connected: readonly boolean[];
}

const backwardCaches = new WeakMap<OpGraph, { onHost: readonly boolean[]; traces: KeyedCache<Backward> }>();

/**
 * The backward graph is traced for the shapes of the call, and for the axes and sizes that it was passed. So gradient
 * rules see as much as they would in immediate mode.
 */
export function backwardFor(
  graph: OpGraph,
  call: { readonly inputs: readonly Tensor[]; readonly results: readonly Tensor[] },
  dys: readonly (Tensor | null)[],
  needed: readonly boolean[],
): Backward {
  const { onHost, traces } = getOrCreate(backwardCaches, graph, () => {
    const edges = edgesNeededOnHost(graph.nodes);
    return {
      onHost: graph.parameters.map((edge) => edges.has(edge)),
      traces: new KeyedCache<Backward>(MOST_BACKWARD_GRAPHS),
    };
  });
  const isFixed = (tensor: Tensor, at: number): boolean =>
    onHost[at] && tensor.isOnHost && INDICES.includes(tensor.dtype) && elementCount(tensor.sizes) <= MAX_RANK;

  const key = new Key();
  key.addNumber(registryVersion());
  for (const tensor of [...call.inputs, ...call.results, ...dys]) {
    key.addNumbers(tensor?.dims ?? [tensor ? -1 : -2]);
    key.add(typeKey(tensor?.type.contents));
  }
  call.inputs.forEach((input, at) => {
    key.add(needed[at]);
    key.addNumbers(isFixed(input, at) ? readNumbers(input.storage, input.dtype) : []);
  });
  const known = traces.get(key);
  if (known) return known;

  const tracer = new GraphTracer(`${graph.name}_backward`);
  const parameterLike = ({ type }: Tensor): Tensor => tracer.parameter(type);
  const parameters = call.inputs.map(parameterLike);
  const results = call.results.map(parameterLike);
  const seeds = seedsOf(dys.map((dy) => dy && parameterLike(dy)));
  const inputs = call.inputs.map((input, at) => (isFixed(input, at) ? input.alias() : parameters[at]));
  let gradients: (Tensor | null)[] = [];
  const trace = tracer.trace(() => {
    gradients = differentiateGraph(graph, { inputs, kept: new Map(results.entries()) }, seeds, needed);
    return gradients.filter((gradient) => gradient !== null);
  });
  return traces.set(key, { ...trace, connected: gradients.map((gradient) => gradient !== null) });
}

defineOp(["PartitionedCall", "StatefulPartitionedCall"], {
  inputs: { args: listOf("Tin") },
  outputs: { output: listOf("Tout") },
  attrs: {
    Tin: attr.types(),
    Tout: attr.types(),
    f: attr.func(),
    config: attr.string(""),
    config_proto: attr.string(""),
    executor_type: attr.string(""),
  },
  state: ({ f }) => f.stateUse,
  shape: (_, { f }) => f.results.map((result) => result.type),
  task: ({ args }, { f, Tin, Tout }, runner) => {
    const own = attrsOfCall(f);
    if ((Tin !== own.Tin || Tout !== own.Tout) && `${Tin} -> ${Tout}` !== `${own.Tin} -> ${own.Tout}`) {
      throw invalidArgument(
        `${f.name} maps (${own.Tin}) to (${own.Tout}), but was called to map (${Tin}) to (${Tout}).`,
      );
    }
    return runAtomically(optimizedFor(runner.deviceType, f), args, runner);
  },
  keepForGradient: (inputs, attrs) => ({ inputs, attrs: attrsOfCall(keepingGraph(attrs.f as OpGraph)) }),
  grad: (dys, { args }, { attrs, outputs, needed }) => {
    const forward = { inputs: args, results: outputs.output };
    const { graph, captures, connected } = backwardFor(attrs.f, forward, dys, needed.args);
    const seeds = dys.filter((dy) => dy !== null);
    const gradients = callGraph(graph, [...args, ...outputs.output, ...seeds, ...captures]);
    return { args: spreadOver(connected, gradients) };
  },
});
