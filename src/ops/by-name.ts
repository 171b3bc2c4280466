// Calls whatever a name stands for: an op, or a function of the context.

import { getOrCreate } from "../core/arrays.ts";
import { describe } from "../core/describe.ts";
import { invalidArgument, locating, notFound } from "../core/errors.ts";
import { OpGraph } from "../core/graph.ts";
import { type Attrs, findOp, functionAttrsOf, type Op, type TensorType } from "../core/op.ts";
import { shapesAgree, showShape } from "../core/shape.ts";
import type { Tensor } from "../core/tensor.ts";
import { GraphFunction } from "../devices/graph-functions.ts";
import { getContext } from "../devices/immediate.ts";
import { lastingTypeOf } from "../runtime/resource.ts";

export function opOrFunction(name: string): Op | GraphFunction {
  const found = findOp(name) ?? getContext().functions.find(name);
  if (!found) throw notFound(`There is no op named ${String(name)}, and the context has no such function.`);
  return found;
}

/** The function that an attribute holds or names. A bare graph is one that a custom device was handed, and passes on. */
export function functionIn(key: string, value: unknown): GraphFunction | OpGraph {
  if (value instanceof GraphFunction || value instanceof OpGraph) return value;
  if (typeof value !== "string") {
    throw invalidArgument(`attribute ${key} takes a GraphFunction or the name of one, but got ${describe(value)}.`);
  }
  return getContext().getFunction(value);
}

const showType = ({ dtype, shape, contents }: TensorType): string =>
  dtype === "resource" && contents ? `a handle to ${showType(contents)}` : `${dtype} ${showShape(shape)}`;

function suits(given: TensorType, wanted: TensorType): boolean {
  if (given.dtype !== wanted.dtype || !shapesAgree(given.shape, wanted.shape)) return false;
  return !given.contents || !wanted.contents || suits(given.contents, wanted.contents);
}

/** A graph may have been folded for the shapes of its parameters, so others would give wrong results. */
export function checkArguments({ parameters }: OpGraph, given: readonly TensorType[]): void {
  if (given.length !== parameters.length) {
    const names = parameters.map(({ name }) => name).join(", ");
    throw invalidArgument(`takes the inputs (${names}), but got ${given.length} tensors.`);
  }
  for (const { name, type, index } of parameters) {
    if (suits(given[index], type)) continue;
    throw invalidArgument(`input "${name}" must be ${showType(type)}, but is ${showType(given[index])}.`);
  }
}

function checkUse(op: Op, key: string, graph: OpGraph, inputs: readonly Tensor[]): void {
  const first = op.inputs.findIndex(({ isList }) => isList);
  locating(`${key} ${graph.name}`, () => {
    checkArguments(graph, inputs.slice(first, first + graph.parameters.length).map(lastingTypeOf));
    const nextValues = key === "body" && graph.results.map(({ type }) => type);
    if (nextValues) checkArguments(graph, nextValues);
  });
}

interface Combination {
  readonly longer: WeakMap<OpGraph, Combination>;
  copies?: readonly OpGraph[];
}

const EMPTY_COMBINATION: Combination = { longer: new WeakMap() };

/**
 * What is derived from a branch or a body is cached under that graph alone, since a traced one belongs to one op. A
 * user's function may serve in several, so each combination of functions gets copies of its own.
 */
function ownCopies(graphs: readonly OpGraph[]): readonly OpGraph[] {
  let combination = EMPTY_COMBINATION;
  for (const graph of graphs) combination = getOrCreate(combination.longer, graph, () => ({ longer: new WeakMap() }));
  combination.copies ??= graphs.map(
    ({ name, parameters, nodes, results }) => new OpGraph(name, parameters, nodes, results),
  );
  return combination.copies;
}

/** The attributes of a call, with a graph in place of each function that they hold or name. */
export function withGraphs(op: Op, inputs: readonly Tensor[], attrs: Attrs): Attrs {
  const given = functionAttrsOf(op).filter((key) => attrs[key] !== undefined);
  if (given.every((key) => [attrs[key]].flat().every((value) => value instanceof OpGraph))) return attrs;
  const graphs = given.flatMap((key) =>
    [attrs[key]].flat().map((value) => {
      const found = functionIn(key, value);
      const graph = found instanceof OpGraph ? found : found.graph;
      checkUse(op, key, graph, inputs);
      return graph;
    }),
  );
  const copies = [...ownCopies(graphs)];
  const take = (value: unknown): unknown => (Array.isArray(value) ? copies.splice(0, value.length) : copies.shift());
  return { ...attrs, ...Object.fromEntries(given.map((key) => [key, take(attrs[key])])) };
}
