// Writes NodeDefs and their attributes.

import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { type DType, dtypeCode } from "../../core/dtype.ts";
import { encodeText } from "../../core/elements.ts";
import { type AttrDef, type Attrs, type Op, OWN_FLAGS, type ScalarAttrKind } from "../../core/op.ts";
import type { Shape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { type AttrValue, AttrValueSchema, NodeDefSchema, type NodeProto } from "../../proto/graph_pb.ts";
import { shapeToProto, tensorToProto } from "../../proto/tensors.ts";

type AttrKind = Pick<AttrDef, "kind" | "isList">;

/** For each kind, the field that holds it, both alone and in a list. A function is given by its name. */
const ENCODINGS: Record<ScalarAttrKind, { field: string; encode: (value: never) => unknown }> = {
  string: { field: "s", encode: encodeText },
  int: { field: "i", encode: (value: number | bigint) => BigInt(value) },
  float: { field: "f", encode: Number },
  bool: { field: "b", encode: Boolean },
  type: { field: "type", encode: (value: DType) => dtypeCode(value) },
  shape: { field: "shape", encode: (value: Shape | null) => shapeToProto(value) },
  tensor: { field: "tensor", encode: (value: Tensor) => tensorToProto(value) },
  func: { field: "func", encode: (name: string) => ({ name }) },
};

export function attrToProto(value: unknown, { kind, isList }: AttrKind): AttrValue {
  const { field, encode } = ENCODINGS[kind];
  const chosen = isList
    ? { case: "list", value: { [field]: (value as never[]).map((item) => encode(item)) } }
    : { case: field, value: encode(value as never) };
  return create(AttrValueSchema, { value: chosen } as MessageInitShape<typeof AttrValueSchema>);
}

/** Of Millrace's own attributes, only the flags that change a result are written. TensorFlow ignores them. */
export function nodeToProto(
  name: string,
  op: Pick<Op, "name"> & { readonly attrs: Readonly<Record<string, AttrKind>> },
  inputs: readonly string[],
  attrs: Attrs = {},
): NodeProto {
  const given = Object.entries(op.attrs).filter(([key]) => attrs[key] !== undefined);
  const attr = Object.fromEntries(given.map(([key, def]) => [key, attrToProto(attrs[key], def)]));
  for (const flag of OWN_FLAGS) if (attrs[flag]) attr[flag] = attrToProto(true, { kind: "bool", isList: false });
  return create(NodeDefSchema, { name, op: op.name, input: [...inputs], attr });
}

export function constantToProto(name: string, value: Tensor): NodeProto {
  const attrs = { dtype: { kind: "type", isList: false }, value: { kind: "tensor", isList: false } } as const;
  return nodeToProto(name, { name: "Const", attrs }, [], { dtype: value.dtype, value });
}
