// Makes a function from a FunctionDef, or from MLIR by way of one. The importer of models does the work.

import { create } from "@bufbuild/protobuf";
import { invalidArgument, locating, unimplemented } from "../../core/errors.ts";
import { findOp, type TensorType } from "../../core/op.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import { scope } from "../../core/scope.ts";
import type { Shape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { unplaced } from "../../devices/choices.ts";
import type { GraphFunction } from "../../devices/graph-functions.ts";
import { getContext } from "../../devices/immediate.ts";
import { functionNameOf, functionsIn } from "../../graphdef/import/attrs.ts";
import { GraphImporter } from "../../graphdef/import/importer.ts";
import { decodeMessage } from "../../proto/decode.ts";
import {
  type FunctionDef,
  FunctionDefLibrarySchema,
  FunctionDefSchema,
  GraphDefSchema,
  type OpDef_ArgDef,
} from "../../proto/graph_pb.ts";
import { dtypeFromProto, shapeFromProto } from "../../proto/tensors.ts";
import { GraphTracer, type Trace } from "../../trace/tracer.ts";
import { convertModule } from "../mlir/convert.ts";
import { parseModule } from "../mlir/parse.ts";
import { graphFunctionOf } from "./graph-function.ts";

/** TensorFlow's Python writes a shape for each argument, and Millrace a list for all. */
function declaredShape({ attr, argAttr }: FunctionDef, at: number): Shape | null {
  const [own, all] = [argAttr[at]?.attr._output_shapes?.value, attr._input_shapes?.value];
  const shape = (own?.case === "list" && own.value.shape[0]) || (all?.case === "list" && all.value.shape[at]);
  return shape ? shapeFromProto(shape) : null;
}

function typeOf(arg: OpDef_ArgDef, shape: Shape | null): TensorType {
  if (arg.typeAttr || arg.typeListAttr || arg.numberAttr) {
    throw unimplemented(`the type of "${arg.name}" depends on an attribute, but a function's dtypes must be fixed.`);
  }
  const dtype = dtypeFromProto(arg.type);
  const [held] = dtype === "resource" ? arg.handleData : [];
  return { dtype, shape, contents: held && { dtype: dtypeFromProto(held.dtype), shape: shapeFromProto(held.shape) } };
}

function checkResults({ signature }: FunctionDef, results: readonly Tensor[]): readonly Tensor[] {
  for (const [at, arg] of (signature?.outputArg ?? []).entries()) {
    const { dtype } = typeOf(arg, null);
    if (results[at].dtype !== dtype)
      throw invalidArgument(`"${arg.name}" must be ${dtype}, but is ${results[at].dtype}.`);
  }
  return results;
}

/** Traces the last function. */
function traceLibrary(defs: readonly FunctionDef[]): Trace {
  const def = defs[defs.length - 1];
  const graphDef = create(GraphDefSchema, { library: { function: [...defs] } });
  const importer = new GraphImporter(graphDef, { sharesResources: true });
  const tracer = new GraphTracer(functionNameOf(def));
  const parameters = (def.signature?.inputArg ?? []).map((arg, at) => {
    const type = typeOf(arg, declaredShape(def, at));
    return tracer.parameter(type, arg.name, type.dtype === "resource");
  });
  const trace = tracer.trace(() => checkResults(def, importer.call(functionNameOf(def), parameters)));
  if (trace.captures.length > 0) throw unimplemented("a function cannot hold a variable of TensorFlow 1.");
  return trace;
}

/** The functions that `main` names at any depth, and last itself. The library comes before the context. */
function withCallees(main: FunctionDef, library: readonly FunctionDef[]): FunctionDef[] {
  const known = new Map(library.map((def) => [functionNameOf(def), def]));
  const needed = new Set([main]);
  for (const { nodeDef } of needed) {
    const named = nodeDef.flatMap(({ attr }) => Object.values(attr).flatMap(functionsIn)).map(({ name }) => name);
    for (const name of [...named, ...nodeDef.map(({ op }) => op).filter((op) => !findOp(op))]) {
      const added = known.has(name) ? undefined : getContext().functions.find(name);
      for (const def of added?.defs ?? []) if (!known.has(functionNameOf(def))) known.set(functionNameOf(def), def);
      const def = name === functionNameOf(main) ? main : known.get(name);
      if (def) needed.add(def);
    }
  }
  return [...[...known.values()].filter((def) => needed.has(def)), main];
}

/** For `importFunctionDef`. */
export interface ImportFunctionDefOptions {
  /** The bytes of a FunctionDefLibrary with the functions that it names. Others are looked up in the context. */
  readonly library?: Uint8Array;
}

/** Makes a function from the bytes of a FunctionDef. */
export function importFunctionDef(
  bytes: Uint8Array,
  options: ImportFunctionDefOptions = {},
  ...surplus: []
): GraphFunction {
  checkNoSurplus("importFunctionDef", surplus);
  const { library = new Uint8Array() } = checkOptions("importFunctionDef", options, { library: is.checkedInUse });
  return locating("importFunctionDef", () => {
    const def = decodeMessage(FunctionDefSchema, bytes);
    if (functionNameOf(def) === "") throw invalidArgument("the FunctionDef has no name.");
    const defs = withCallees(def, decodeMessage(FunctionDefLibrarySchema, library).function);
    return graphFunctionOf(traceLibrary(defs), { defs });
  });
}

/** Makes a function from the text of a module in MLIR's `tf` dialect, which has one public function. */
export function importMlir(text: string, ...surplus: []): GraphFunction {
  checkNoSurplus("importMlir", surplus);
  return locating("importMlir", () => {
    check("text", text, is.text);
    const defs = scope(() => unplaced(() => convertModule(parseModule(text))));
    return graphFunctionOf(traceLibrary(defs), { defs, mlir: text });
  });
}
