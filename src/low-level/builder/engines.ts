// An engine turns a trace into a function. `graphdef` keeps the graph as it is. `mlir` prints it as a module, and what
// runs is that text, parsed and converted to a FunctionDef.

import { describe } from "../../core/describe.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { GraphFunction } from "../../devices/graph-functions.ts";
import { adaptGraph } from "../../graphdef/export/control-flow.ts";
import { replay } from "../../trace/replay.ts";
import { GraphTracer, type Trace } from "../../trace/tracer.ts";
import { printModule } from "../mlir/print.ts";
import { FinishedFunction } from "./graph-function.ts";
import { functionOfModule } from "./import.ts";

/** What a function is traced into: a graph, or a module of MLIR that is then converted to one. */
export type TracingEngine = "graphdef" | "mlir";

const ENGINES: Record<TracingEngine, (trace: Trace) => GraphFunction> = {
  graphdef: ({ graph, captures }) => new FinishedFunction(graph, captures),
  mlir: ({ graph, captures }) => functionOfModule(printModule(adaptGraph(graph)), captures),
};

export function checkNameAndEngine(name: string, engine: TracingEngine): void {
  if (typeof name !== "string" || name === "") throw invalidArgument(`${describe(name)} cannot name a function.`);
  if (typeof engine === "string" && Object.hasOwn(ENGINES, engine)) return;
  throw invalidArgument(`there is no engine ${describe(engine)}. The engines are ${Object.keys(ENGINES).join(", ")}.`);
}

export const finishTrace = (trace: Trace, engine: TracingEngine): GraphFunction => ENGINES[engine](trace);

/** For the trace of a `tf.function`. What it captured becomes constant, except for handles. */
export function functionOfTrace({ graph, captures }: Trace, name: string, engine: TracingEngine): GraphFunction {
  checkNameAndEngine(name, engine);
  if (captures.some((captured) => captured.isSymbolic)) {
    throw invalidArgument("it uses a tensor of the function that is being traced around it. Pass that as an argument.");
  }
  const tracer = new GraphTracer(name);
  const own = graph.parameters.slice(0, graph.parameters.length - captures.length);
  const parameters = own.map((parameter) => tracer.parameter(parameter.type, parameter.name));
  const captureAgain = (captured: Tensor): Tensor => (captured.dtype === "resource" ? captured : captured.alias());
  const trace = tracer.trace(() => replay(graph, [...parameters, ...captures.map(captureAgain)]));
  return finishTrace(trace, engine);
}
