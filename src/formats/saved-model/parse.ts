// Parses saved_model.pb, leaving for later what a load may never look at. Most of the file is the attributes of nodes
// that never run, such as those that save and copy variables. The result is an ordinary message to all who read it.

import { create, type DescMessage, type MessageShape, mergeFromBinary } from "@bufbuild/protobuf";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import {
  type FunctionDef,
  FunctionDefLibrarySchema,
  FunctionDefSchema,
  type GraphDef,
  GraphDefSchema,
  type NodeDef,
  NodeDefSchema,
} from "../../core/proto/graph_pb.ts";
import { MetaGraphDefSchema, type SavedModel, SavedModelSchema } from "../../core/proto/saved_model_pb.ts";
import { concatenate } from "../../io/bytes.ts";
import { parseBinary, whileParsing } from "../read-message.ts";

const NODE_FIELDS = NodeDefSchema.field;

class LazyNodeDef implements NodeDef {
  readonly $typeName = NodeDefSchema.typeName;
  name = "";
  op = "";
  input: string[] = [];
  private parsed: NodeDef | undefined;

  constructor(
    private readonly bytes: Uint8Array,
    private readonly path: string,
  ) {
    const reader = new BinaryReader(bytes);
    while (reader.pos < reader.len) {
      const [number, wireType] = reader.tag();
      if (number === NODE_FIELDS.name.number) this.name = reader.string();
      else if (number === NODE_FIELDS.op.number) this.op = reader.string();
      else if (number === NODE_FIELDS.input.number) this.input.push(reader.string());
      else reader.skip(wireType, number);
    }
  }

  get attr(): NodeDef["attr"] {
    return this.whole.attr;
  }

  get device(): string {
    return this.whole.device;
  }

  get $unknown(): NodeDef["$unknown"] {
    return this.whole.$unknown;
  }

  private get whole(): NodeDef {
    this.parsed ??= parseBinary(NodeDefSchema, this.bytes, this.path);
    return this.parsed;
  }
}

/** Parses a message, except for the named fields, which are messages. Their bytes are given instead. */
function parseExcept<Schema extends DescMessage>(
  schema: Schema,
  bytes: Uint8Array,
  ...names: (keyof Schema["field"] & string)[]
): [MessageShape<Schema>, ...Uint8Array[][]] {
  const numbers = names.map((name) => schema.field[name].number);
  const setAside = names.map((): Uint8Array[] => []);
  const message = create(schema);
  const reader = new BinaryReader(bytes);
  while (reader.pos < reader.len) {
    const start = reader.pos;
    const [number, wireType] = reader.tag();
    if (numbers.includes(number) && wireType === WireType.LengthDelimited) {
      setAside[numbers.indexOf(number)].push(reader.bytes());
    } else {
      reader.skip(wireType, number);
      mergeFromBinary(schema, message, bytes.subarray(start, reader.pos));
    }
  }
  return [message, ...setAside];
}

function once<T>(compute: () => T): () => T {
  let value: T | undefined;
  return () => {
    value ??= compute();
    return value;
  };
}

function parseFunction(bytes: Uint8Array, path: string): FunctionDef {
  const [def, nodes] = parseExcept(FunctionDefSchema, bytes, "nodeDef", "attr", "argAttr");
  const whole = once(() => parseBinary(FunctionDefSchema, bytes, path));
  const parseNodes = (): NodeDef[] => nodes.map((node) => new LazyNodeDef(node, path));
  return Object.defineProperties(def, {
    nodeDef: { get: once(() => whileParsing(FunctionDefSchema, path, parseNodes)) },
    attr: { get: () => whole().attr },
    argAttr: { get: () => whole().argAttr },
  });
}

function parseGraph(parts: readonly Uint8Array[], path: string): GraphDef | undefined {
  if (parts.length === 0) return undefined;
  const [graph, nodes, libraries] = parseExcept(GraphDefSchema, merged(parts), "node", "library");
  graph.node = nodes.map((node) => new LazyNodeDef(node, path));
  if (libraries.length === 0) return graph;
  const [library, functions] = parseExcept(FunctionDefLibrarySchema, merged(libraries), "function");
  library.function = functions.map((bytes) => parseFunction(bytes, path));
  graph.library = library;
  return graph;
}

/** A field that should appear once but appears more often stands for all of its parts in a row. */
const merged = (parts: readonly Uint8Array[]): Uint8Array => (parts.length === 1 ? parts[0] : concatenate(parts));

export function parseSavedModel(bytes: Uint8Array, path: string): SavedModel {
  return whileParsing(SavedModelSchema, path, () => {
    const [savedModel, metaGraphs] = parseExcept(SavedModelSchema, bytes, "metaGraphs");
    savedModel.metaGraphs = metaGraphs.map((one) => {
      const [metaGraph, graph] = parseExcept(MetaGraphDefSchema, one, "graphDef");
      metaGraph.graphDef = parseGraph(graph, path);
      return metaGraph;
    });
    return savedModel;
  });
}
