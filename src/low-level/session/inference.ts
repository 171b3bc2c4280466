// Shape inference for a graph that grows. Each node is also called under one tracer that never ends, so it passes the
// same shape rules, and the same importer, as it does when it runs.

import { create } from "@bufbuild/protobuf";
import { withInterpreter } from "../../core/dispatch.ts";
import type { DType } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Attrs, Op, TensorType } from "../../core/op.ts";
import { untracked } from "../../core/scope.ts";
import { Tensor } from "../../core/tensor.ts";
import { GraphImporter } from "../../graphdef/import/importer.ts";
import { type NodeValue, readAll } from "../../graphdef/import/values.ts";
import { GraphDefSchema, type NodeProto } from "../../proto/graph_pb.ts";
import { dtypeFromProto, shapeFromProto } from "../../proto/tensors.ts";
import { lastingTypeOf } from "../../runtime/resource.ts";
import { GraphTracer } from "../../trace/tracer.ts";
import type { MergedLibrary } from "./merged-library.ts";

export function typeOfShadow(shadow: NodeValue): TensorType {
  if (shadow instanceof Tensor) return lastingTypeOf(shadow);
  return { dtype: shadow.dtype, shape: lastingTypeOf(shadow.handle).contents?.shape ?? null };
}

export function dtypeAttr({ attr }: NodeProto, name: string): DType {
  const value = attr[name]?.value;
  if (value?.case === "type") return dtypeFromProto(value.value);
  throw invalidArgument(`attribute ${name} is required.`);
}

export class Inference {
  private readonly tracer = new GraphTracer("graph");
  private current: GraphImporter | undefined = undefined;

  constructor(private readonly functions: MergedLibrary) {}

  /** One that knows the graph's functions. The resources that it opens never hold anything. */
  get importer(): GraphImporter {
    const library = this.functions.toProto();
    if (this.current?.graphDef.library !== library) {
      this.current = new GraphImporter(create(GraphDefSchema, { library }));
    }
    return this.current;
  }

  /** A tensor of which only the type is known. */
  unknown(type: TensorType): Tensor {
    return this.tracer.parameter(type);
  }

  /** What is fed may be anything of the declared type, whatever the default is. */
  ofPlaceholder(def: NodeProto): Tensor {
    const declared = def.attr.shape?.value;
    const shape = declared?.case === "shape" ? shapeFromProto(declared.value) : null;
    return this.unknown({ dtype: dtypeAttr(def, "dtype"), shape });
  }

  ofCall(op: Op, inputs: readonly NodeValue[], attrs: Attrs): Tensor[] {
    return this.tracing(() => this.tracer.execute(op, readAll(inputs), attrs));
  }

  ofImported(def: NodeProto, inputs: readonly NodeValue[]): readonly NodeValue[] {
    return this.tracing(() => this.importer.runNode(def, inputs));
  }

  private tracing<T>(run: () => T): T {
    return untracked(() => withInterpreter(this.tracer, "Graph", run));
  }
}
