// The control flow that the importer builds with: callbacks are traced into the graphs that If, Case and While take.

import { currentContext } from "../core/dispatch.ts";
import { invalidArgument } from "../core/errors.ts";
import type { Edge, Graph } from "../core/graph.ts";
import { type Attrs, getOp, type TensorType } from "../core/op.ts";
import { relaxShapes, showShape } from "../core/shape.ts";
import type { Tensor } from "../core/tensor.ts";
import type { Constructs } from "../graph/import/values.ts";
import { replay } from "../graph/replay.ts";
import { GraphTracer, type Trace } from "../graph/tracer.ts";
import { lastingTypeOf } from "../runtime/resource.ts";

const MOST_EDGES_OF_CONSTANT = 64;

type Callback = (variables: readonly Tensor[]) => Tensor[];

function trace(name: string, types: readonly TensorType[], callback: Callback): Trace {
  const tracer = new GraphTracer(name);
  const parameters = types.map((type) => tracer.parameter(type));
  return tracer.trace(() => callback(parameters));
}

/** All that the traces captured, and for each a graph that takes all of it. `handsOn` also returns the captures. */
function withSharedCaptures(traces: readonly Trace[], handsOn?: Trace): { graphs: Graph[]; captures: Tensor[] } {
  const captures = [...new Map(traces.flatMap((one) => one.captures).map((tensor) => [tensor.id, tensor])).values()];
  const graphs = traces.map((one) => {
    const { name, parameters } = one.graph;
    const tracer = new GraphTracer(name);
    const own = parameters.slice(0, parameters.length - one.captures.length).map(({ type }) => tracer.parameter(type));
    const shared = new Map(
      captures.map((tensor) => [tensor.id, tracer.parameter(lastingTypeOf(tensor), "captured", true)]),
    );
    const inputs = [...own, ...one.captures.map(({ id }) => shared.get(id) as Tensor)];
    return tracer.trace(() => [...replay(one.graph, inputs), ...(one === handsOn ? shared.values() : [])]).graph;
  });
  return { graphs, captures };
}

/** A selector that follows from constants picks its branch now. The other may not even suit the shapes at hand. */
function constantValueOf(selector: Tensor): number | undefined {
  if (selector.rank !== 0 || selector.dtype === "string") return undefined;
  const { symbol } = selector;
  const edges = new Set<Edge>(symbol ? [symbol.edge] : []);
  for (const { node } of edges) {
    if (!node || node.op.stateUse(node.attrs) || edges.size > MOST_EDGES_OF_CONSTANT) return undefined;
    for (const input of node.inputs) edges.add(input);
  }
  return Number((symbol?.tracer.evaluate(symbol.edge) ?? selector).item());
}

function branch(
  op: string,
  selector: Tensor,
  branches: readonly Callback[],
  name: string,
  attrsOf: (graphs: Graph[]) => Attrs,
): Tensor[] {
  const { graphs, captures } = withSharedCaptures(branches.map((one, at) => trace(`${name}_${at}`, [], one)));
  const Tout = graphs[0]?.results.map(({ type }) => type.dtype);
  return currentContext().execute(getOp(op), [selector, ...captures], { ...attrsOf(graphs), Tout }, name);
}

/** What is known of a tensor that has either type. */
function relaxTypes(a: TensorType, b: TensorType): TensorType {
  if (a.dtype !== b.dtype) throw invalidArgument(`a loop's variable starts as ${a.dtype}, but becomes ${b.dtype}.`);
  const contents =
    a.contents && a.contents.dtype === b.contents?.dtype ? relaxTypes(a.contents, b.contents) : undefined;
  return { dtype: a.dtype, shape: relaxShapes(a.shape, b.shape), contents };
}

const showType = (type: TensorType | undefined): string =>
  type ? `${type.dtype} ${showShape(type.shape)} (${showType(type.contents)})` : "";

/** Traces the body again, assuming less each time, until what it assumes of the variables holds after it too. */
function traceBody(name: string, initial: readonly Tensor[], body: Callback): [Trace, TensorType[]] {
  let types = initial.map(lastingTypeOf);
  for (;;) {
    const traced = trace(name, types, body);
    const relaxed = types.map((type, at) => relaxTypes(type, traced.graph.results[at].type));
    if (`${relaxed.map(showType)}` === `${types.map(showType)}`) return [traced, types];
    types = relaxed;
  }
}

export const CONSTRUCTS: Constructs = {
  cond(predicate, ifTrue, ifFalse, name) {
    const known = constantValueOf(predicate);
    if (known !== undefined) return known === 0 ? ifFalse() : ifTrue();
    return branch("If", predicate, [ifTrue, ifFalse], name, ([then_branch, else_branch]) => ({
      then_branch,
      else_branch,
    }));
  },

  switchCase(index, branches, name) {
    const known = constantValueOf(index);
    const chosen = known === undefined ? undefined : (branches[known] ?? branches.at(-1));
    return chosen ? chosen() : branch("Case", index, branches, name, (graphs) => ({ branches: graphs }));
  },

  whileLoop(test, body, initial, name) {
    const [tracedBody, types] = traceBody(`${name}_body`, initial, body);
    const tracedTest = trace(`${name}_cond`, types, (variables) => [test(variables)]);
    const { graphs, captures } = withSharedCaptures([tracedTest, tracedBody], tracedBody);
    const attrs = { cond: graphs[0], body: graphs[1] };
    return currentContext()
      .execute(getOp("While"), [...initial, ...captures], attrs, name)
      .slice(0, initial.length);
  },
};
