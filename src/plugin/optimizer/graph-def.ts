// GraphDefs as plain objects, for optimizers that have no protobuf library of their own.

import { create, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { invalidArgument, locate } from "../../core/errors.ts";
import {
  type AttrValueSchema,
  type FunctionDefLibrary,
  GraphDefSchema,
  type NodeDefSchema,
} from "../../core/proto/graph_pb.ts";
import type { VersionDef } from "../../core/proto/tensor_pb.ts";
import { messageOf } from "../../io/failures.ts";
import { parseGraphDef } from "../../session/import.ts";

/** The fields of TensorFlow's message, in camelCase. An attribute is like `{ value: { case: "f", value: 0.5 } }`. */
export interface NodeDef {
  name: string;
  op: string;
  /** "node", "node:1", or "^node" for a control input. */
  input: string[];
  device?: string;
  attr: Record<string, MessageInitShape<typeof AttrValueSchema>>;
}

export interface GraphDef {
  node: NodeDef[];
  library?: FunctionDefLibrary;
  versions?: VersionDef;
}

export function decodeGraphDef(bytes: Uint8Array): GraphDef {
  try {
    return parseGraphDef(bytes);
  } catch (error) {
    throw locate(error, "decodeGraphDef");
  }
}

/** Without the mark of a finished message, its attributes are completed too. */
const toInit = ({ name, op, input, device, attr }: NodeDef): MessageInitShape<typeof NodeDefSchema> => ({
  name,
  op,
  input,
  device,
  attr,
});

export function encodeGraphDef(graphDef: GraphDef): Uint8Array {
  try {
    const { node, library, versions } = graphDef;
    return toBinary(GraphDefSchema, create(GraphDefSchema, { node: node.map(toInit), library, versions }));
  } catch (cause) {
    throw invalidArgument(`encodeGraphDef: the object is not a GraphDef (${messageOf(cause)}).`, { cause });
  }
}
