// GraphDefs as plain objects, for optimizers that have no protobuf library of their own.

import { create, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { invalidArgument, locating, messageOf } from "../../core/errors.ts";
import { checkNoSurplus } from "../../core/options.ts";
import { decodeMessage } from "../../proto/decode.ts";
import { GraphDefSchema, type NodeDefSchema } from "../../proto/graph_pb.ts";

/** The fields of one of TensorFlow's messages, in camelCase. */
type Fields = object;

/** As in `{ value: { case: "f", value: 0.5 } }`. A dtype is TensorFlow's number for it. */
interface AttrValue {
  value:
    | { case: "s"; value: Uint8Array }
    | { case: "i"; value: bigint }
    | { case: "f" | "type"; value: number }
    | { case: "b"; value: boolean }
    | { case: "placeholder"; value: string }
    | { case: "shape" | "tensor" | "list" | "func"; value: Fields }
    | { case: undefined; value?: undefined };
}

/** One node of a `GraphDef`. */
export interface NodeDef {
  name: string;
  op: string;
  /** "node", "node:1", or "^node" for a control input. */
  input: string[];
  device?: string;
  attr: Record<string, AttrValue>;
}

/** TensorFlow's message, with its fields in camelCase. */
export interface GraphDef {
  node: NodeDef[];
  library?: Fields;
  versions?: Fields;
}

/** Parses a serialised GraphDef, to be edited in place. */
export function decodeGraphDef(bytes: Uint8Array, ...surplus: []): GraphDef {
  checkNoSurplus("decodeGraphDef", surplus);
  return locating("decodeGraphDef", () => decodeMessage(GraphDefSchema, bytes));
}

/** Without the mark of a finished message, its attributes are completed too. */
const toInit = ({ name, op, input, device, attr }: NodeDef): MessageInitShape<typeof NodeDefSchema> => ({
  name,
  op,
  input,
  device,
  attr: attr as MessageInitShape<typeof NodeDefSchema>["attr"],
});

/** Serialises a GraphDef. */
export function encodeGraphDef(graphDef: GraphDef, ...surplus: []): Uint8Array {
  checkNoSurplus("encodeGraphDef", surplus);
  try {
    const { node, library, versions } = graphDef;
    return toBinary(GraphDefSchema, create(GraphDefSchema, { node: node.map(toInit), library, versions }));
  } catch (cause) {
    throw invalidArgument(`encodeGraphDef: the object is not a GraphDef (${messageOf(cause)}).`, { cause });
  }
}
