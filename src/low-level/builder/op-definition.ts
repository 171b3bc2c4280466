// The registry as users see it: what an op or a function takes and gives, as a plain object.

import { type DType, isDType } from "../../core/dtype.ts";
import type { ArgDef, AttrDef, Op, ScalarAttrKind } from "../../core/op.ts";
import { checkNoSurplus } from "../../core/options.ts";
import { type Shape, toPartialShape } from "../../core/shape.ts";
import { type FunctionArgument, GraphFunction } from "../../devices/graph-functions.ts";
import { opOrFunction } from "../../ops/by-name.ts";

/** An input or output. It has one of `dtype`, `typeAttr` and `typeListAttr`. */
interface ArgDefinition {
  name: string;
  dtype?: DType;
  /** The attribute that holds its dtype. */
  typeAttr?: string;
  /** For a list of tensors of one dtype, the attribute that holds its length. */
  numberAttr?: string;
  /** For a list of tensors of several dtypes, the attribute that holds those. */
  typeListAttr?: string;
}

interface AttrDefinition {
  name: string;
  kind: ScalarAttrKind | `list(${ScalarAttrKind})`;
  /** Absent if the attribute must be given or inferred. */
  default?: unknown;
  /** For a list, what each item may be. */
  allowed?: unknown[];
  /** The least value of an int, or the least length of a list. */
  minimum?: number;
}

/** What `getOpDefinition` gives, under TensorFlow's names. */
export interface OpDefinition {
  name: string;
  inputs: ArgDefinition[];
  outputs: ArgDefinition[];
  attrs: AttrDefinition[];
}

export type OpSignature = Pick<Op, "name" | "inputs" | "outputs" | "attrs">;

export function signatureOf(callee: Op | GraphFunction): OpSignature {
  if (!(callee instanceof GraphFunction)) return callee;
  const argOf = ({ name, dtype }: FunctionArgument): ArgDef => ({ name, type: dtype, isList: false });
  return { name: callee.name, inputs: callee.parameters.map(argOf), outputs: callee.results.map(argOf), attrs: {} };
}

/** A copy of an attribute's value in the form that users give. */
export function publicValue(value: unknown, def: AttrDef): unknown {
  if (def.isList) return (value as unknown[]).map((item) => publicValue(item, { ...def, isList: false }));
  return def.kind === "shape" && value ? toPartialShape(value as Shape) : value;
}

function describeArg({ name, type, isList, lengthAttr }: ArgDef): ArgDefinition {
  if (isList && !lengthAttr) return { name, typeListAttr: type };
  return {
    name,
    ...(isDType(type) ? { dtype: type } : { typeAttr: type }),
    ...(lengthAttr && { numberAttr: lengthAttr }),
  };
}

function describeAttr([name, def]: [string, AttrDef]): AttrDefinition {
  const described: AttrDefinition = { name, kind: def.isList ? `list(${def.kind})` : def.kind };
  if (def.default !== undefined) described.default = publicValue(def.default, def);
  if (def.allowed) described.allowed = [...def.allowed];
  if (def.minimum !== undefined) described.minimum = def.minimum;
  return described;
}

export function describeSignature({ name, inputs, outputs, attrs }: OpSignature): OpDefinition {
  return {
    name,
    inputs: inputs.map(describeArg),
    outputs: outputs.map(describeArg),
    attrs: Object.entries(attrs).map(describeAttr),
  };
}

/** Describes an op, or a function that was added to the context. Any other name is NOT_FOUND. */
export function getOpDefinition(name: string, ...surplus: []): OpDefinition {
  checkNoSurplus("getOpDefinition", surplus);
  return describeSignature(signatureOf(opOrFunction(name)));
}
