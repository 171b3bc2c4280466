// What stands behind the public `GraphFunction`: the graph that runs, and the forms in which it leaves Millrace.

import { create, equals, toBinary } from "@bufbuild/protobuf";
import { type TensorLike, toTensor } from "../../core/convert.ts";
import { invalidArgument, locating } from "../../core/errors.ts";
import type { OpGraph } from "../../core/graph.ts";
import type { TensorType } from "../../core/op.ts";
import { checkNoSurplus, makeReadOnly } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import { toPartialShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { Variable } from "../../core/variable.ts";
import { type FunctionArgument, GraphFunction } from "../../devices/graph-functions.ts";
import { adaptGraph } from "../../graphdef/export/control-flow.ts";
import { LibraryWriter } from "../../graphdef/export/library.ts";
import { checkArguments } from "../../ops/by-name.ts";
import { type FunctionDef, FunctionDefLibrarySchema, FunctionDefSchema } from "../../proto/graph_pb.ts";
import { lastingTypeOf } from "../../runtime/resource.ts";
import { callGraph } from "../../trace/call.ts";
import { replay } from "../../trace/replay.ts";
import { GraphTracer, type Trace } from "../../trace/tracer.ts";
import { printModule } from "../mlir/print.ts";

/** The forms that a function was read from. Those that are absent are written from its graph when they are asked for. */
interface ImportedForms {
  /** Its own last. */
  readonly defs?: readonly FunctionDef[];
  readonly mlir?: string;
}

const argumentOf = (name: string, { dtype, shape }: TensorType): FunctionArgument => ({
  name,
  dtype,
  shape: shape && toPartialShape(shape),
});

function toArgument(input: TensorLike, type: TensorType | undefined): Tensor {
  return type?.dtype === "resource" && input instanceof Variable ? input.handle : toTensor(input, type?.dtype);
}

/** The only kind. Its base stands apart because contexts and ops, which lie below the exporters, must know a function. */
class ExportableFunction extends GraphFunction {
  readonly name: string;
  readonly parameters: readonly FunctionArgument[];
  readonly results: readonly FunctionArgument[];
  private written: readonly FunctionDef[] | undefined = undefined;

  constructor(
    readonly graph: OpGraph,
    readonly captures: readonly Tensor[],
    private readonly imported: ImportedForms,
  ) {
    super();
    this.name = graph.name;
    this.parameters = graph.parameters.map(({ name, type }) => argumentOf(name, type));
    const outputs = imported.defs?.at(-1)?.signature?.outputArg;
    this.results = graph.results.map(({ type }, at) =>
      argumentOf(outputs?.[at].name ?? (at === 0 ? "result" : `result_${at}`), type),
    );
    makeReadOnly(this, "name", "parameters", "results", "captures");
  }

  get defs(): readonly FunctionDef[] {
    this.written ??= this.imported.defs ?? this.write();
    return this.written;
  }

  call(inputs: readonly TensorLike[], ...surplus: []): Tensor[] {
    checkNoSurplus(this.name, surplus);
    const { graph } = this;
    return locating(this.name, () => {
      check("inputs", inputs, is.array);
      const tensors = Array.from(inputs, (input, at) => toArgument(input, graph.parameters[at]?.type));
      checkArguments(graph, tensors.map(lastingTypeOf));
      return callGraph(graph, tensors);
    });
  }

  toFunctionDef(...surplus: []): Uint8Array {
    checkNoSurplus("toFunctionDef", surplus);
    return toBinary(FunctionDefSchema, this.defs[this.defs.length - 1]);
  }

  toFunctionDefLibrary(...surplus: []): Uint8Array {
    checkNoSurplus("toFunctionDefLibrary", surplus);
    return toBinary(FunctionDefLibrarySchema, create(FunctionDefLibrarySchema, { function: [...this.defs] }));
  }

  toMlir(...surplus: []): string {
    checkNoSurplus("toMlir", surplus);
    return this.imported.mlir ?? printModule(adaptGraph(this.graph));
  }

  isSameAs({ defs }: GraphFunction): boolean {
    return defs.length === this.defs.length && defs.every((def, at) => equals(FunctionDefSchema, def, this.defs[at]));
  }

  private write(): FunctionDef[] {
    const graph = adaptGraph(this.graph);
    const library = new LibraryWriter(graph);
    library.add(graph);
    return library.functions;
  }
}

export function graphFunctionOf({ graph, captures }: Trace, imported: ImportedForms = {}): GraphFunction {
  return new ExportableFunction(graph, captures, imported);
}

/** For the trace of a `tf.function`. What it captured becomes constant, except for handles. */
export function functionOfTrace({ graph, captures }: Trace, name: string): GraphFunction {
  check("name", name, is.name);
  if (captures.some((captured) => captured.isSymbolic)) {
    throw invalidArgument("it uses a tensor of the function that is being traced around it. Pass that as an argument.");
  }
  const tracer = new GraphTracer(name);
  const own = graph.parameters.slice(0, graph.parameters.length - captures.length);
  const parameters = own.map((parameter) => tracer.parameter(parameter.type, parameter.name));
  const captureAgain = (captured: Tensor): Tensor => (captured.dtype === "resource" ? captured : captured.alias());
  return graphFunctionOf(tracer.trace(() => replay(graph, [...parameters, ...captures.map(captureAgain)])));
}
