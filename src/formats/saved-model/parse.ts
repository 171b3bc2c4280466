// Parses saved_model.pb, leaving for later what a load may never look at. Most of the file is the attributes of nodes
// that never run, such as those that save and copy variables. The result is an ordinary message to all who read it.

import { type DescMessage, fromBinary, type MessageShape } from "@bufbuild/protobuf";
import { getOrCreate } from "../../core/arrays.ts";
import { concatenate } from "../../core/bytes.ts";
import { byteKey, decodeText } from "../../core/elements.ts";
import {
  type AttrValue,
  type FunctionDef,
  FunctionDefLibrarySchema,
  FunctionDefSchema,
  type GraphDef,
  GraphDefSchema,
  type NodeDef,
  NodeDefSchema,
  OpDefSchema,
} from "../../core/proto/graph_pb.ts";
import {
  type MetaGraphDef,
  MetaGraphDefSchema,
  type SavedModel,
  SavedModelSchema,
} from "../../core/proto/saved_model_pb.ts";
import { parseBinary, whileParsing } from "../read-message.ts";
import { Fields } from "./fields.ts";

const NODE_FIELDS = NodeDefSchema.field;
/** Longer attributes, such as large constants, seldom come twice. */
const MOST_SHARED_ATTR_BYTES = 256;

function once<T>(compute: () => T): () => T {
  let value: T | undefined;
  return () => {
    value ??= compute();
    return value;
  };
}

/** A field that should appear once but appears more often stands for all of its parts in a row. */
const merged = (parts: readonly Uint8Array[]): Uint8Array => (parts.length === 1 ? parts[0] : concatenate(parts));

/** Parses a message, except for the named fields, which are messages. Their bytes are given instead. */
function parseExcept<Schema extends DescMessage>(
  schema: Schema,
  bytes: Uint8Array,
  ...names: (keyof Schema["field"] & string)[]
): [MessageShape<Schema>, ...Uint8Array[][]] {
  const numbers = names.map((name) => schema.field[name].number);
  const setAside = names.map((): Uint8Array[] => []);
  const others: Uint8Array[] = [];
  let othersStart = 0;
  for (const field = new Fields(bytes); field.next(); ) {
    if (!numbers.includes(field.number)) continue;
    setAside[numbers.indexOf(field.number)].push(field.value());
    if (field.start > othersStart) others.push(bytes.subarray(othersStart, field.start));
    othersStart = field.end;
  }
  if (othersStart < bytes.length) others.push(bytes.subarray(othersStart));
  return [fromBinary(schema, merged(others)), ...setAside];
}

class LazyNodeDef implements NodeDef {
  readonly $typeName = NodeDefSchema.typeName;
  name = "";
  op = "";
  input: string[] = [];
  private parsedAttr: NodeDef["attr"] | undefined;
  private parsed: NodeDef | undefined;

  constructor(
    private readonly bytes: Uint8Array,
    private readonly parser: Parser,
  ) {
    for (const field = new Fields(bytes); field.next(); ) {
      if (field.number === NODE_FIELDS.name.number) this.name = decodeText(field.value());
      else if (field.number === NODE_FIELDS.op.number) this.op = decodeText(field.value());
      else if (field.number === NODE_FIELDS.input.number) this.input.push(decodeText(field.value()));
    }
  }

  get attr(): NodeDef["attr"] {
    this.parsedAttr ??= this.parser.attrsOfNode(this.bytes);
    return this.parsedAttr;
  }

  get device(): string {
    return this.whole.device;
  }

  get $unknown(): NodeDef["$unknown"] {
    return this.whole.$unknown;
  }

  private get whole(): NodeDef {
    this.parsed ??= parseBinary(NodeDefSchema, this.bytes, this.parser.path);
    return this.parsed;
  }
}

type Attr = [name: string, value: AttrValue];

class Parser {
  /** A model has few distinct attributes, so nodes share them. */
  private readonly attrsByBytes = new Map<string, Attr>();

  constructor(readonly path: string) {}

  metaGraph(bytes: Uint8Array): MetaGraphDef {
    const [metaGraph, graph] = parseExcept(MetaGraphDefSchema, bytes, "graphDef");
    if (graph.length > 0) metaGraph.graphDef = this.graph(merged(graph));
    return metaGraph;
  }

  attrsOfNode(bytes: Uint8Array): NodeDef["attr"] {
    const attrs: Attr[] = [];
    // The node's constructor has been over these bytes, so stepping through them cannot fail.
    for (const field = new Fields(bytes); field.next(); ) {
      if (field.number === NODE_FIELDS.attr.number) attrs.push(this.attr(bytes.subarray(field.start, field.end)));
    }
    return Object.fromEntries(attrs);
  }

  private attr(field: Uint8Array): Attr {
    const parse = (): Attr => Object.entries(parseBinary(NodeDefSchema, field, this.path).attr)[0];
    return field.length > MOST_SHARED_ATTR_BYTES ? parse() : getOrCreate(this.attrsByBytes, byteKey(field), parse);
  }

  private graph(bytes: Uint8Array): GraphDef {
    const [graph, nodes, libraries] = parseExcept(GraphDefSchema, bytes, "node", "library");
    graph.node = nodes.map((node) => new LazyNodeDef(node, this));
    if (libraries.length === 0) return graph;
    const [library, functions] = parseExcept(FunctionDefLibrarySchema, merged(libraries), "function");
    library.function = functions.map((one) => this.function(one));
    graph.library = library;
    return graph;
  }

  private function(bytes: Uint8Array): FunctionDef {
    const [def, nodes, signature] = parseExcept(FunctionDefSchema, bytes, "nodeDef", "signature", "attr", "argAttr");
    const whole = once(() => parseBinary(FunctionDefSchema, bytes, this.path));
    const parseNodes = (): NodeDef[] => nodes.map((node) => new LazyNodeDef(node, this));
    if (signature.length > 0) def.signature = this.signature(merged(signature));
    return Object.defineProperties(def, {
      nodeDef: { get: once(() => whileParsing(FunctionDefSchema, this.path, parseNodes)) },
      attr: { get: () => whole().attr },
      argAttr: { get: () => whole().argAttr },
    });
  }

  private signature(bytes: Uint8Array): FunctionDef["signature"] {
    const [signature] = parseExcept(OpDefSchema, bytes, "inputArg");
    const inputArg = { get: once(() => parseBinary(OpDefSchema, bytes, this.path).inputArg) };
    return Object.defineProperties(signature, { inputArg });
  }
}

export function parseSavedModel(bytes: Uint8Array, path: string): SavedModel {
  return whileParsing(SavedModelSchema, path, () => {
    const parser = new Parser(path);
    const [savedModel, metaGraphs] = parseExcept(SavedModelSchema, bytes, "metaGraphs");
    savedModel.metaGraphs = metaGraphs.map((one) => parser.metaGraph(one));
    return savedModel;
  });
}
