// The ops that name functions. A call is inlined; a branch or a loop is traced again for the operands that it gets here.

import { toIntegers } from "../../core/convert.ts";
import { currentInterpreter } from "../../core/dispatch.ts";
import { invalidArgument } from "../../core/errors.ts";
import { getOp } from "../../core/op.ts";
import { finish } from "../../core/sliced.ts";
import type { Tensor } from "../../core/tensor.ts";
import { lastingTypeOf } from "../../runtime/resource.ts";
import { buildWhile } from "../../trace/control/build.ts";
import { traceCallback } from "../../trace/tracer.ts";
import { functionsIn, textsAttr } from "./attrs.ts";
import { inlineOrBuild } from "./branches.ts";
import { type FunctionReference, type NodeCall, type NodeHandler, type NodeHandlers, readAll } from "./values.ts";

function functionNamedBy({ def }: NodeCall, attr: string): FunctionReference {
  const [named] = functionsIn(def.attr[attr]);
  if (!named) throw invalidArgument(`${def.op}: attribute ${attr} must name a function.`);
  return named;
}

function selectorAndArguments({ def, inputs }: NodeCall): [Tensor, Tensor[]] {
  const [selector, ...args] = readAll(inputs);
  if (!selector) throw invalidArgument(`${def.op}: the input that chooses a branch is missing.`);
  return [selector, args];
}

/** TensorFlow 1 calls a function by giving its name as the node's op. */
export const callAsOp: NodeHandler = ({ node, def, inputs, within }) => {
  const { outputNames } = within.importer.library.function(node.op);
  within.outputStarts.set(node.name, new Map(outputNames.map((name, at) => [name, at])));
  return within.call({ name: node.op, attr: def.attr }, readAll(inputs));
};

const importCall: NodeHandler = (call) => call.within.call(functionNamedBy(call, "f"), readAll(call.inputs));

/** A branch or a loop's body is traced in one go. */
const callNested = ({ within }: NodeCall, callee: FunctionReference, args: readonly Tensor[]): Tensor[] =>
  readAll(finish(within.call(callee, args, true)));

const importIf: NodeHandler = (call) => {
  const { node } = call;
  const [predicate, args] = selectorAndArguments(call);
  const branch = (attr: string) => () => callNested(call, functionNamedBy(call, attr), args);
  return inlineOrBuild("If", predicate, [branch("then_branch"), branch("else_branch")], node.name);
};

const importCase: NodeHandler = (call) => {
  const { node, def } = call;
  const [index, args] = selectorAndArguments(call);
  const branches = functionsIn(def.attr.branches).map((branch) => () => callNested(call, branch, args));
  return inlineOrBuild("Case", index, branches, node.name);
};

/** What the body only hands on is not made a variable of the loop, so that constants and weights stay recognisable. */
const importWhile: NodeHandler = (call) => {
  const { within, node } = call;
  const [test, body] = [functionNamedBy(call, "cond"), functionNamedBy(call, "body")];
  const inputs = readAll(call.inputs);
  const isFixed = within.importer.library.function(body.name).returnedUnchanged();
  const changing = (all: readonly Tensor[]): Tensor[] => all.filter((_, at) => !isFixed[at]);
  const withFixed = (variables: readonly Tensor[]): Tensor[] => {
    let next = 0;
    return inputs.map((input, at) => (isFixed[at] ? input : variables[next++]));
  };
  const run = (callee: FunctionReference, variables: readonly Tensor[], count: number): Tensor[] => {
    const results = callNested(call, callee, withFixed(variables));
    if (results.length === count) return results;
    throw invalidArgument(`function ${callee.name} must give ${count} results, but gives ${results.length}.`);
  };
  const last = buildWhile(
    (variables) => run(test, variables, 1)[0],
    (variables) => changing(run(body, variables, inputs.length)),
    changing(inputs),
    node.name,
  );
  return withFixed(last);
};

/** What the function captures is passed after its arguments, and the gradients of that are dropped. */
const importSymbolicGradient: NodeHandler = (call) => {
  const { within, node } = call;
  const callee = functionNamedBy(call, "f");
  const dys = readAll(call.inputs);
  const args = dys.splice(0, within.importer.library.function(callee.name).parameters.length);
  const { graph: f, captures } = traceCallback(callee.name, args.map(lastingTypeOf), (parameters) =>
    callNested(call, callee, parameters),
  );
  const Tout = f.parameters.map(({ type }) => ((type.dtype === "resource" && type.contents) || type).dtype);
  return currentInterpreter()
    .execute(getOp("SymbolicGradient"), [...args, ...captures, ...dys], { f, Tout }, node.name)
    .slice(0, args.length);
};

/** Keras uses it to choose between a cuDNN branch and a portable one, which is the branch for the CPU or the last. */
const chooseCpu: NodeHandler = ({ def }) => {
  const names = textsAttr(def, "device_names");
  return [toIntegers(names.includes("CPU") ? names.indexOf("CPU") : names.length)];
};

export const FUNCTION_HANDLERS: NodeHandlers = {
  PartitionedCall: importCall,
  StatefulPartitionedCall: importCall,
  If: importIf,
  StatelessIf: importIf,
  Case: importCase,
  StatelessCase: importCase,
  While: importWhile,
  StatelessWhile: importWhile,
  SymbolicGradient: importSymbolicGradient,
  DeviceIndex: chooseCpu,
};
