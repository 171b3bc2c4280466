import { fromBinary } from "@bufbuild/protobuf";
import * as tf from "millrace";
import { FunctionDefSchema } from "../../../src/proto/graph_pb.ts";

export const ENGINES = ["graphdef", "mlir"] as const;

export const FLOAT = { dtype: "float32" } as const;
export const specOf = ({ dtype, shape }) => ({ dtype, shape });
export const openSpecOf = ({ dtype, shape }) => ({ dtype, shape: shape.map(() => null) });
export const arraysOf = (tensors) => tensors.map((tensor) => tensor?.toArray() ?? null);
export const functionDefOf = (f) => fromBinary(FunctionDefSchema, f.toFunctionDef());

/** The same function after a trip through text. */
export const throughMlir = (f) => tf.importMlir(f.toMlir());

/** Traces `body`, which gives a list of tensors. The engines agree, so "mlir" also prints the function and imports it. */
export function build(name, specs, body, engine: tf.TracingEngine = "graphdef") {
  const tracing = new tf.TracingContext(name, { engine });
  const parameters = specs.map((spec) => tracing.addParameter(spec));
  const f = tracing.finalize(tracing.run(() => body(...parameters)));
  return engine === "mlir" ? throughMlir(f) : f;
}

/** The same function after a trip through bytes. */
export const reimported = (f) => tf.importFunctionDef(f.toFunctionDef(), { library: f.toFunctionDefLibrary() });

/** Runs a model as a registered function. Null results are left out of the function, and put back after the call. */
export function runAsFunction(model, inputs, engine, describe = specOf) {
  let results = [];
  const body = (...parameters) => {
    results = model(...parameters);
    return results.filter((result) => result !== null);
  };
  using context = new tf.Context();
  context.addFunction(build("model", inputs.map(describe), body, engine));
  const outputs = arraysOf(context.run(() => tf.executeOp("model", inputs)));
  return results.map((result) => result && outputs.shift());
}
