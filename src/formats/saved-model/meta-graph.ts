// What a meta graph says around its GraphDef: signatures, assets, the init op, and TensorFlow 1's collections.

import { create } from "@bufbuild/protobuf";
import { notFound } from "../../core/errors.ts";
import { UNKNOWN } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { parseTensorRef } from "../../graphdef/import/body.ts";
import {
  type AssetFileDef,
  AssetFileDefSchema,
  type MetaGraphDef,
  type TensorInfo,
  type VariableDef,
  VariableDefSchema,
} from "../../proto/saved_model_pb.ts";
import { DataType } from "../../proto/tensor_pb.ts";
import { shapeFromProto } from "../../proto/tensors.ts";
import { parseBinary } from "../read-message.ts";
import type { DeclaredSignature, Port } from "../signature.ts";

export const INIT_SIGNATURE = "__saved_model_init_op";

const tagSetOf = (tags: readonly string[]): string => JSON.stringify([...new Set(tags)].sort());

export function chooseMetaGraph(all: readonly MetaGraphDef[], tags: readonly string[] | undefined): MetaGraphDef {
  if (!tags && all.length === 1) return all[0];
  const wanted = tagSetOf(tags ?? ["serve"]);
  const tagSets = all.map((metaGraph) => tagSetOf(metaGraph.metaInfoDef?.tags ?? []));
  if (tagSets.includes(wanted)) return all[tagSets.indexOf(wanted)];
  throw notFound(`no meta graph has the tags ${wanted}. Give the option tags as ${tagSets.join(" or ")}.`);
}

/** A sparse or ragged tensor becomes one port for each of its parts. */
function portsOf(key: string, { encoding, dtype, tensorShape }: TensorInfo): Port[] {
  if (encoding.case === "compositeTensor") {
    return encoding.value.components.flatMap((part, at) => portsOf(`${key}/${at}`, part));
  }
  if (encoding.case === "cooSparse") {
    const { indicesTensorName, valuesTensorName, denseShapeTensorName } = encoding.value;
    return [
      { key: `${key}/indices`, tensor: indicesTensorName, dtype: DataType.DT_INT64, shape: [UNKNOWN, UNKNOWN] },
      { key: `${key}/values`, tensor: valuesTensorName, dtype, shape: [UNKNOWN] },
      { key: `${key}/dense_shape`, tensor: denseShapeTensorName, dtype: DataType.DT_INT64, shape: [UNKNOWN] },
    ];
  }
  return [{ key, tensor: encoding.value ?? "", dtype, shape: tensorShape ? shapeFromProto(tensorShape) : null }];
}

const sortedEntries = <T>(record: Record<string, T>): [string, T][] =>
  Object.entries(record).sort(([a], [b]) => (a < b ? -1 : 1));

const allPorts = (infos: Record<string, TensorInfo>): Port[] =>
  sortedEntries(infos).flatMap(([key, info]) => portsOf(key, info));

/** An output that has no dtype and no number names an op to run, such as a training step. */
const namesOp = ({ dtype, tensor }: Port): boolean => dtype === DataType.DT_INVALID && !tensor.includes(":");

export function signaturesOf(metaGraph: MetaGraphDef, feeds: ReadonlyMap<string, Tensor>): DeclaredSignature[] {
  return sortedEntries(metaGraph.signatureDef)
    .filter(([name]) => name !== INIT_SIGNATURE)
    .map(([name, { inputs, outputs, defaults }]) => {
      const fallbacks = new Map(Object.entries(defaults));
      const results = allPorts(outputs);
      return {
        name,
        inputs: allPorts(inputs).map((port) => ({ ...port, fallback: fallbacks.get(port.key) })),
        outputs: results.filter((port) => !namesOp(port)),
        targets: results.filter(namesOp).map((port) => port.tensor),
        feeds,
      };
    });
}

function nodeList({ collectionDef }: MetaGraphDef, name: string): string[] {
  const kind = collectionDef[name]?.kind;
  return kind?.case === "nodeList" ? kind.value.value : [];
}

/** One of TensorFlow 1's collections of variables. The oldest files have only their names. */
export function variablesIn(metaGraph: MetaGraphDef, collection: string): VariableDef[] {
  const kind = metaGraph.collectionDef[collection]?.kind;
  if (kind?.case === "bytesList") return kind.value.value.map((one) => parseBinary(VariableDefSchema, one, collection));
  return nodeList(metaGraph, collection).map((variableName) => create(VariableDefSchema, { variableName }));
}

export const variableNodesIn = (metaGraph: MetaGraphDef, collection: string): string[] =>
  variablesIn(metaGraph, collection).map(({ variableName }) => parseTensorRef(variableName).node);

/** The nodes to run once the variables are restored: the main op, or else what Python's loader runs in its place. */
export function initNodesOf(metaGraph: MetaGraphDef): string[] {
  const named = allPorts(metaGraph.signatureDef[INIT_SIGNATURE]?.outputs ?? {}).map((port) => port.tensor);
  const mainOps = [named, nodeList(metaGraph, "saved_model_main_op"), nodeList(metaGraph, "legacy_init_op")];
  const names = mainOps.find((candidate) => candidate.length > 0) ?? [
    ...variablesIn(metaGraph, "local_variables").flatMap(({ initializerName }) => initializerName || []),
    ...nodeList(metaGraph, "table_initializer"),
  ];
  return names.map((name) => parseTensorRef(name).node);
}

export function assetsOf(metaGraph: MetaGraphDef): AssetFileDef[] {
  const kind = metaGraph.collectionDef.saved_model_assets?.kind;
  if (metaGraph.assetFileDef.length > 0 || kind?.case !== "anyList") return metaGraph.assetFileDef;
  return kind.value.value.map((packed) => parseBinary(AssetFileDefSchema, packed.value, "saved_model_assets"));
}
