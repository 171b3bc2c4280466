// A GraphDef whose functions and attributes are parsed on first use. Most of a saved one is nodes that never run, such
// as those that save and copy variables.

import { getOrCreate } from "../../core/arrays.ts";
import { byteKey } from "../../core/elements.ts";
import { fromBinaryIfRoom } from "../../proto/footprint.ts";
import {
  type AttrValue,
  AttrValueSchema,
  type FunctionDef,
  FunctionDefLibrarySchema,
  FunctionDefSchema,
  GraphDefSchema,
  type GraphProto,
  NodeDefSchema,
  type NodeProto,
  type OpDef,
  type OpDef_ArgDef,
  OpDef_ArgDefSchema,
  OpDefSchema,
} from "../../proto/graph_pb.ts";
import { Encoded, Fields, KEY_TAG, tagOf, VALUE_TAG } from "./encoded.ts";
import { lazyMessage, type MessageFile } from "./lazy-message.ts";

const NAME = tagOf(NodeDefSchema.field.name);
const OP = tagOf(NodeDefSchema.field.op);
const INPUT = tagOf(NodeDefSchema.field.input);
const ATTR = tagOf(NodeDefSchema.field.attr);
const TEXT_VALUE = tagOf(AttrValueSchema.field.s);
const ARG_NAME = tagOf(OpDef_ArgDefSchema.field.name);

/** Longer attributes, such as large constants, seldom come twice. */
const MOST_SHARED_BYTES = 256;

type Attr = [name: string, value: AttrValue];

function shared<T>(known: Map<string, T>, encoded: Encoded, parse: (encoded: Encoded) => T): T {
  if (encoded.end - encoded.start > MOST_SHARED_BYTES) return parse(encoded);
  return getOrCreate(known, byteKey(encoded.bytes()), () => parse(encoded));
}

/** Names are most of the attributes that come only once, so they are spared the library's reader. */
function parseAttr(entry: Encoded): Attr {
  const name = entry.string(KEY_TAG);
  const value = entry.all(VALUE_TAG).pop() ?? new Encoded(new Uint8Array());
  const first = new Fields(value);
  const isText = first.next() && first.tag === TEXT_VALUE && first.end === value.end;
  if (!isText) return [name, fromBinaryIfRoom(AttrValueSchema, value.bytes())];
  return [name, { $typeName: AttrValueSchema.typeName, value: { case: "s", value: first.value().bytes() } }];
}

/** A model has few distinct attributes, and few distinct sets of them, so nodes share both. */
class GraphFile implements MessageFile {
  private readonly attrs = new Map<string, Attr>();
  private readonly attrSets = new Map<string, NodeProto["attr"]>();

  constructor(readonly path: string) {}

  /** @param fields A stretch of a NodeDef that has all of its attributes. */
  attrsIn(fields: Encoded): NodeProto["attr"] {
    return shared(this.attrSets, fields, () =>
      Object.fromEntries(fields.all(ATTR).map((entry) => shared(this.attrs, entry, parseAttr))),
    );
  }
}

class LazyNodeDef extends lazyMessage(NodeDefSchema, "name", "op", "input", "attr") implements NodeProto {
  name = "";
  op = "";
  input: string[] = [];
  private attrStart: number;
  private parsedAttr: NodeProto["attr"] | undefined = undefined;
  declare protected readonly file: GraphFile;

  constructor(encoded: Encoded, file: GraphFile) {
    super(encoded, file);
    this.attrStart = encoded.end;
    for (const field = new Fields(encoded); field.next(); ) {
      if (field.tag === ATTR) this.attrStart = Math.min(this.attrStart, field.start);
      else if (field.tag === INPUT) this.input.push(field.text());
      else if (field.tag === NAME) this.name = field.text();
      else if (field.tag === OP) this.op = field.text();
    }
  }

  get attr(): NodeProto["attr"] {
    this.parsedAttr ??= this.take(({ file, end }) => this.file.attrsIn(new Encoded(file, this.attrStart, end)));
    return this.parsedAttr;
  }
}

class LazyArgDef extends lazyMessage(OpDef_ArgDefSchema, "name") implements OpDef_ArgDef {
  readonly name = this.encoded.string(ARG_NAME);
}

class LazyOpDef extends lazyMessage(OpDefSchema, "name", "inputArg", "outputArg") implements OpDef {
  readonly name = this.encoded.string(tagOf(OpDefSchema.field.name));

  get inputArg(): OpDef_ArgDef[] {
    return this.args("inputArg");
  }

  get outputArg(): OpDef_ArgDef[] {
    return this.args("outputArg");
  }

  private args(name: "inputArg" | "outputArg"): OpDef_ArgDef[] {
    const tag = tagOf(OpDefSchema.field[name]);
    return this.settle(name, (encoded) => encoded.all(tag).map((arg) => new LazyArgDef(arg, this.file)));
  }
}

class LazyFunctionDef
  extends lazyMessage(FunctionDefSchema, "signature", "nodeDef", "ret", "controlRet")
  implements FunctionDef
{
  readonly signature: OpDef | undefined;
  declare protected readonly file: GraphFile;

  constructor(encoded: Encoded, file: GraphFile) {
    super(encoded, file);
    const signature = encoded.message(tagOf(FunctionDefSchema.field.signature));
    this.signature = signature && new LazyOpDef(signature, file);
  }

  get nodeDef(): NodeProto[] {
    return this.settle("nodeDef", (encoded) => nodesOf(encoded, tagOf(FunctionDefSchema.field.nodeDef), this.file));
  }

  get ret(): Record<string, string> {
    return this.textMap("ret");
  }

  get controlRet(): Record<string, string> {
    return this.textMap("controlRet");
  }

  private textMap(name: "ret" | "controlRet"): Record<string, string> {
    const tag = tagOf(FunctionDefSchema.field[name]);
    const pairOf = (entry: Encoded): string[] => [entry.string(KEY_TAG), entry.string(VALUE_TAG)];
    return this.settle(name, (encoded) => Object.fromEntries(encoded.all(tag).map(pairOf)));
  }
}

function nodesOf(parent: Encoded, tag: number, file: GraphFile): NodeProto[] {
  return parent.all(tag).map((node) => new LazyNodeDef(node, file));
}

export function lazyGraph(encoded: Encoded, path: string): GraphProto {
  const file = new GraphFile(path);
  const { node, library } = GraphDefSchema.field;
  const graph = encoded.parseExcept(GraphDefSchema, tagOf(node), tagOf(library));
  graph.node = nodesOf(encoded, tagOf(node), file);
  const functions = encoded.message(tagOf(library));
  if (!functions) return graph;
  const functionTag = tagOf(FunctionDefLibrarySchema.field.function);
  graph.library = functions.parseExcept(FunctionDefLibrarySchema, functionTag);
  graph.library.function = functions.all(functionTag).map((one) => new LazyFunctionDef(one, file));
  return graph;
}
