// Brings a function into the form of a saved signature: flat inputs and outputs in the order of their names, with the
// variables and tables as its last parameters and every other capture as a constant.

import { describe } from "../../core/describe.ts";
import { type DType, isHandle } from "../../core/dtype.ts";
import { invalidArgument, unimplemented } from "../../core/errors.ts";
import { ForeignTensor, fetchToHost } from "../../core/foreign-tensor.ts";
import { Key } from "../../core/keyed-cache.ts";
import { isPlainObject, leavesOf } from "../../core/nest.ts";
import { runTask } from "../../core/task.ts";
import { Tensor } from "../../core/tensor.ts";
import { adaptControlFlow } from "../../graphdef/export/control-flow.ts";
import { Table } from "../../ops/tables/table.ts";
import { resourceOf, VariableResource } from "../../runtime/resource.ts";
import { type TraceCache, traceFunction, tracesOf } from "../../trace/function.ts";
import type { ExpectedTensor } from "../../trace/input-signature.ts";
import { replay } from "../../trace/replay.ts";
import { GraphTracer, type Trace } from "../../trace/tracer.ts";
import type { ModelInputs, ModelSignature } from "../model.ts";

export interface TracedSignature extends Trace {
  /** The names of the graph's first parameters, and of its results. */
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
}

function tracesFor(name: string, signature: unknown): [TraceCache, unknown[]] {
  if (typeof signature !== "function") throw invalidArgument(`expected a function, but got ${describe(signature)}.`);
  const { inputs } = signature as Partial<ModelSignature>;
  const wrap = (given: ModelInputs): unknown => signature(given);
  const traces = tracesOf(inputs ? traceFunction(wrap, { name, inputSignature: [inputs] }) : signature);
  if (traces?.signature) return [traces, traces.signature];
  throw invalidArgument(
    "a saved function needs an input signature: tf.function(f, { inputSignature: [{ dtype, shape }] }).",
  );
}

/** As in TensorFlow, a result that has no key is called output_0, output_1 and so on. */
function nameResults(returned: unknown): [string, Tensor][] {
  const named: [string, unknown][] = isPlainObject(returned)
    ? Object.entries(returned)
    : [returned].flat().map((result, at) => [`output_${at}`, result]);
  const wrong = named.find(([, result]) => !(result instanceof Tensor));
  if (named.length > 0 && !wrong) return named as [string, Tensor][];
  const found = wrong ? `"${wrong[0]}" is ${describe(wrong[1])}` : "it returns none";
  throw invalidArgument(`a signature must return a tensor, or a flat object or array of tensors, but ${found}.`);
}

function sortedByName<T extends { readonly dtype: DType }>(named: readonly [string, T][], what: string): [string, T][] {
  const sorted = named.toSorted(([a], [b]) => (a < b ? -1 : 1));
  for (const [at, [name, { dtype }]] of sorted.entries()) {
    if (typeof name !== "string" || name === "") throw invalidArgument(`an ${what} is named ${describe(name)}.`);
    if (name === sorted[at + 1]?.[0])
      throw invalidArgument(`two ${what}s are named "${name}". Give each its own name.`);
    if (isHandle(dtype)) {
      throw invalidArgument(`${what} "${name}" is a ${dtype}, which cannot pass in or out of a signature.`);
    }
  }
  return sorted;
}

/** A tensor that is made during a trace becomes a constant of it. */
function captureAgain(captured: Tensor): Tensor {
  if (captured instanceof ForeignTensor) {
    // A variable's value is fetched when it is written, but a constant's is needed now.
    return captured.dtype === "resource" ? captured : runTask(fetchToHost(captured));
  }
  const resource = resourceOf(captured);
  if (!resource) return captured.alias();
  if (resource instanceof VariableResource || resource instanceof Table) return captured;
  throw unimplemented(`it uses "${resource.name}", but of all resources only variables and tables can be saved.`);
}

export function traceSignature(name: string, signature: unknown): TracedSignature {
  if (name === "" || name.startsWith("__saved_model_")) throw invalidArgument("a signature cannot have this name.");
  const [traces, specs] = tracesFor(name, signature);
  const body = traces.traceFor(new Key(), specs);
  const expected = leavesOf(specs) as ExpectedTensor[];
  const inputs = sortedByName(
    expected.map((input) => [input.name, input.type]),
    "input",
  );
  const tracer = new GraphTracer(name);
  const parameters = new Map(inputs.map(([key, type]) => [key, tracer.parameter(type, key)]));
  let outputs: [string, Tensor][] = [];
  const trace = tracer.trace(() => {
    const args = expected.map((input) => parameters.get(input.name) as Tensor);
    const results = replay(body.graph, [...args, ...body.captures.map(captureAgain)], adaptControlFlow);
    outputs = sortedByName(nameResults(body.structure.pack(results)), "output");
    return outputs.map(([, result]) => result);
  });
  return { ...trace, inputs: [...parameters.keys()], outputs: outputs.map(([key]) => key) };
}
