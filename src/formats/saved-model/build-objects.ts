// The Python objects that `tf.saved_model.load` makes of a traced model: a root with `signatures`, `variables` and
// `trainable_variables`. The checkpoint holds a second graph, with the same ids, that gives each variable's key.

import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { dtypeCode } from "../../core/dtype.ts";
import type { Edge } from "../../core/graph.ts";
import { type TrackableObjectGraph, TrackableObjectGraphSchema } from "../../proto/bundle_pb.ts";
import {
  type SavedConcreteFunctionSchema,
  type SavedObjectGraph,
  SavedObjectGraphSchema,
  type SavedObjectSchema,
  type StructuredValueSchema,
} from "../../proto/object_graph_pb.ts";
import { shapeToProto } from "../../proto/tensors.ts";
import { VARIABLE_VALUE, variableKey } from "../bundle/keys.ts";
import type { SignatureSnapshot, TracedModel, VariableSnapshot } from "./snapshot.ts";

type SavedObject = MessageInitShape<typeof SavedObjectSchema>;
type Structure = MessageInitShape<typeof StructuredValueSchema>;

/** The root and its three children come first, then the variables, then the signatures. */
const ROOT_CHILDREN = ["variables", "trainable_variables", "signatures"];
const variableId = (position: number): number => 1 + ROOT_CHILDREN.length + position;

export const keyOfVariable = (position: number): string => variableKey(["variables", String(position)]);

function container(identifier: string, children: readonly (readonly [string, number])[]): SavedObject {
  return {
    children: children.map(([localName, nodeId]) => ({ localName, nodeId })),
    kind: { case: "userObject", value: { identifier, version: { producer: 1, minConsumer: 1 } } },
  };
}

function listOf(ids: readonly number[]): SavedObject {
  const items = ids.map((id, at) => [String(at), id] as const);
  return container("trackable_list_wrapper", items);
}

function variableObject({ name, trainable, shape, value }: VariableSnapshot): SavedObject {
  const saved = { name, trainable, dtype: dtypeCode(value.dtype), shape: shapeToProto(shape) };
  return { kind: { case: "variable", value: saved } };
}

/** As in TensorFlow, a lone input may be passed without its name. */
function signatureObject({ inputs }: SignatureSnapshot, concreteFunctionName: string): SavedObject {
  const allowedPositionalArguments = inputs.length === 1 ? 1n : 0n;
  const value = { concreteFunctionName, argumentKeywords: [...inputs], allowedPositionalArguments };
  return { kind: { case: "bareConcreteFunction", value } };
}

const tupleOf = (...values: Structure[]): Structure => ({ kind: { case: "tupleValue", value: { values } } });

function specsOf(names: readonly string[], edges: readonly Edge[]): Structure {
  const specs = names.map((name, at): [string, Structure] => {
    const { dtype, shape } = edges[at].type;
    const value = { name, dtype: dtypeCode(dtype), shape: shapeToProto(shape) };
    return [name, { kind: { case: "tensorSpecValue", value } }];
  });
  return { kind: { case: "dictValue", value: { fields: Object.fromEntries(specs) } } };
}

function concreteFunction(signature: SignatureSnapshot): MessageInitShape<typeof SavedConcreteFunctionSchema> {
  const { graph, inputs, outputs, variables } = signature;
  return {
    boundInputs: variables.map(variableId),
    canonicalizedInputSignature: tupleOf(tupleOf(), specsOf(inputs, graph.parameters)),
    outputSignature: specsOf(outputs, graph.results),
  };
}

/** `functionNames` gives the library's name for the graph of each signature. */
export function buildObjectGraph({ signatures, variables }: TracedModel, functionNames: string[]): SavedObjectGraph {
  const ids = variables.map((_, position) => variableId(position));
  const rootChildren = ROOT_CHILDREN.map((name, at) => [name, 1 + at] as const);
  const signatureIds = signatures.map(({ name }, at) => [name, variableId(variables.length) + at] as const);
  return create(SavedObjectGraphSchema, {
    nodes: [
      container("_generic_user_object", rootChildren),
      listOf(ids),
      listOf(ids.filter((_, position) => variables[position].trainable)),
      container("signature_map", signatureIds),
      ...variables.map(variableObject),
      ...signatures.map((signature, at) => signatureObject(signature, functionNames[at])),
    ],
    concreteFunctions: Object.fromEntries(signatures.map((one, at) => [functionNames[at], concreteFunction(one)])),
  });
}

export function buildCheckpointGraph({ nodes }: SavedObjectGraph): TrackableObjectGraph {
  return create(TrackableObjectGraphSchema, {
    nodes: nodes.map(({ children, kind }, id) => {
      if (kind.case !== "variable") return { children };
      const checkpointKey = keyOfVariable(id - variableId(0));
      return { attributes: [{ name: VARIABLE_VALUE, fullName: kind.value.name, checkpointKey }] };
    }),
  });
}
