// Restores a model's variables and tables. Its restore op is traced rather than run, with a parameter for each tensor
// that it would read. The trace shows where each key of the checkpoint goes, which saving the model again must know,
// and lets a variable take over the storage that its bytes were read into. The plainest restore ops need no trace.

import { getOrCreate, total } from "../../core/arrays.ts";
import { type DType, dtypeCode } from "../../core/dtype.ts";
import { decodeText } from "../../core/elements.ts";
import { dataLoss, invalidArgument } from "../../core/errors.ts";
import { type Edge, type OpNode, reachedFrom, runsGraphs } from "../../core/graph.ts";
import { elementCount, type Shape, shapesAgree, showShape } from "../../core/shape.ts";
import { Tensor } from "../../core/tensor.ts";
import { hostBackend } from "../../devices/immediate.ts";
import type { GraphImporter, RunRequest } from "../../graphdef/import/importer.ts";
import type { NodeHandler, NodeValue } from "../../graphdef/import/values.ts";
import type { BundleEntryProto } from "../../proto/bundle_pb.ts";
import { dtypeFromProto } from "../../proto/tensors.ts";
import { variableOf } from "../../runtime/resource.ts";
import { GraphTracer } from "../../trace/tracer.ts";
import { type BundleReader, LARGE_BYTES } from "../bundle/reader.ts";
import { cutSlice, parseSlice, type Slice } from "../bundle/slices.ts";
import type { Loading } from "../loading.ts";
import type { LoadOptions } from "../model.ts";
import { OBJECT_GRAPH_KEY } from "./object-graph.ts";
import { plainAssignments } from "./plain-restore.ts";

/** Where the current value for one key of the checkpoint is. */
export type CheckpointValue =
  | { readonly kind: "variable"; readonly handle: Tensor }
  | { readonly kind: "slices"; readonly parts: readonly { readonly slice: Slice; readonly handle: Tensor }[] }
  /** The keys (0) or values (1) that LookupTableExportV2 gives, with these attributes. */
  | { readonly kind: "table"; readonly handle: Tensor; readonly output: number; readonly attrs: TableAttrs }
  /** As it was loaded. If `isConverted`, it went through other ops into state that may have changed since. */
  | { readonly kind: "tensor"; readonly value: Tensor; readonly isConverted: boolean }
  /** The stored bytes of a dtype that Millrace lacks. */
  | { readonly kind: "raw"; readonly entry: BundleEntryProto; readonly bytes: Uint8Array };

/** Of the variables or the table that hold a value. */
export function handlesIn(value: CheckpointValue): Tensor[] {
  if (value.kind === "slices") return value.parts.map(({ handle }) => handle);
  return "handle" in value ? [value.handle] : [];
}

type TableAttrs = { readonly Tkeys: unknown; readonly Tvalues: unknown };

/** One result of a RestoreV2. */
export interface StoredPart {
  readonly key: string;
  readonly slice?: Slice;
}

/** Gives what stands in a trace for a tensor of the checkpoint. */
type StoredTensor = (read: StoredPart, dtype: DType) => Tensor;
/** Calls the ops that put stored tensors into variables and tables. */
export type Restoring = (stored: StoredTensor) => void;
/** The run of a graph's restore op, or what stands in for one. */
export type Saver = RunRequest | Restoring;

/** A stored tensor that goes straight into a variable. */
interface Assignment extends StoredPart {
  readonly dtype: DType;
  /** The variable's handle, or the edge of the trace that will give it. */
  readonly target: Tensor | Edge;
  readonly checksShape: boolean;
}

interface RestorePlan {
  readonly actions: readonly (Assignment | OpNode)[];
  readonly reads: ReadonlyMap<Edge, StoredPart>;
  readonly captures: ReadonlyMap<Edge, Tensor>;
}

function stringsOf(value: NodeValue | undefined): string[] {
  const given = value?.read();
  const sources = reachedFrom([given?.symbol?.edge.node]);
  // They are needed while tracing, where no signal could stop a loop.
  if ([...sources].some((node) => node && runsGraphs(node))) {
    throw invalidArgument("RestoreV2: the names and slices must not come from a branch or a loop.");
  }
  const tensor = given?.symbol ? given.symbol.tracer.evaluate(given.symbol.edge) : given;
  if (tensor?.dtype !== "string") throw invalidArgument("RestoreV2: the names and slices must be strings.");
  return (tensor.storage.objects as Uint8Array[]).map(decodeText);
}

function traceRestore(run: Restoring): RestorePlan {
  const tracer = new GraphTracer("restore");
  const reads = new Map<Edge, StoredPart>();
  const stored: StoredTensor = (read, dtype) => {
    const parameter = tracer.parameter({ dtype, shape: null }, read.key);
    if (parameter.symbol) reads.set(parameter.symbol.edge, read);
    return parameter;
  };
  const { graph, captures } = tracer.trace(() => {
    run(stored);
    return [];
  });
  const captured = graph.parameters.filter((parameter) => !reads.has(parameter));
  const handles = new Map<Edge, Tensor>(captured.map((edge, at) => [edge, captures[at]]));
  const actions = graph.nodes.map((node) => {
    const [target, value] = node.inputs;
    const read = node.op.name === "AssignVariableOp" && reads.get(value);
    if (!read) return node;
    const checksShape = node.attrs.validate_shape === true;
    return { ...read, dtype: value.type.dtype, target: handles.get(target) ?? target, checksShape };
  });
  return { actions, reads, captures: handles };
}

function runRestoreOp(importer: GraphImporter, request: RunRequest, stored: StoredTensor): void {
  const RestoreV2: NodeHandler = ({ def, inputs }) => {
    const [keys, slices] = [stringsOf(inputs[1]), stringsOf(inputs[2])];
    const listed = def.attr.dtypes?.value;
    const dtypes = listed?.case === "list" ? listed.value.type : [];
    if (dtypes.length !== keys.length)
      throw invalidArgument(`RestoreV2: ${keys.length} names have ${dtypes.length} dtypes.`);
    return keys.map((key, at) =>
      stored({ key, slice: slices[at] ? parseSlice(slices[at]) : undefined }, dtypeFromProto(dtypes[at])),
    );
  };
  importer.run({ ...request, handlers: { RestoreV2 } });
}

function planRestore(importer: GraphImporter, saver: Saver, bound: Checkpoint["bound"]): RestorePlan {
  if (typeof saver === "function") return traceRestore(saver);
  const assignments: Assignment[] = [];
  const plain = plainAssignments(importer.library, saver.targets?.[0] ?? "");
  for (const { key, dtype, variable, checksShape } of plain ?? []) {
    const target = bound.get(key) ?? importer.variableAt(variable);
    if (target) assignments.push({ key, dtype, target, checksShape });
  }
  if (assignments.length !== plain?.length) return traceRestore((stored) => runRestoreOp(importer, saver, stored));
  return { actions: assignments, reads: new Map(), captures: new Map() };
}

class Restorer {
  readonly values = new Map<string, CheckpointValue>();
  private readonly slices = new Map<string, { slice: Slice; handle: Tensor }[]>();
  private readonly converted = new Set<string>();

  constructor(
    private readonly plan: RestorePlan,
    private readonly reader: BundleReader,
    private readonly bound: Checkpoint["bound"],
    private readonly tensors: ReadonlyMap<string, Tensor>,
  ) {}

  async run(loading: Loading): Promise<void> {
    const made = new Map<OpNode | undefined, readonly Tensor[]>();
    const tensorOf = (edge: Edge): Tensor =>
      made.get(edge.node)?.[edge.index] ??
      this.plan.captures.get(edge) ??
      this.tensorFor(this.plan.reads.get(edge) as StoredPart, edge.type.dtype);
    for (const action of this.plan.actions) {
      if ("key" in action) {
        this.assign(action.target instanceof Tensor ? action.target : tensorOf(action.target), action);
      } else {
        const inputs = action.inputs.map(tensorOf);
        this.noteUses(action, inputs);
        made.set(action, await loading.runNode(action, inputs));
      }
    }
    for (const [key, parts] of this.slices) {
      const covered = total(parts.map(({ slice }) => elementCount(slice.shape)));
      if (covered === elementCount(this.reader.entry(key).shape)) this.values.set(key, { kind: "slices", parts });
      else this.converted.add(key);
    }
    for (const [key, value] of this.tensors) {
      // A variable is written in place only while nothing else holds its storage.
      if (this.values.has(key)) value.dispose();
      else this.values.set(key, { kind: "tensor", value, isConverted: this.converted.has(key) });
    }
  }

  private mismatch(key: string, wanted: string): Error {
    const { dtype = "another dtype", shape } = this.reader.entry(key);
    return dataLoss(`${this.reader.path}: "${key}" is ${dtype} ${showShape(shape)}, but the graph expects ${wanted}.`);
  }

  private tensorFor({ key, slice }: StoredPart, dtype: DType): Tensor {
    const { proto, shape } = this.reader.entry(key);
    const tensor = this.tensors.get(key);
    if (!tensor || proto.dtype !== dtypeCode(dtype)) throw this.mismatch(key, dtype);
    if (slice && !shapesAgree(slice.whole, shape)) throw this.mismatch(key, showShape(slice.whole));
    return slice ? cutSlice(tensor, slice) : tensor;
  }

  /** Notes where a node that is about to run puts what it reads. */
  private noteUses(node: OpNode, inputs: readonly Tensor[]): void {
    const [, first, second] = node.inputs.map((edge) => this.plan.reads.get(edge));
    const [handle] = inputs;
    if (node.op.name === "LookupTableImportV2" && first && second) {
      const attrs = { Tkeys: inputs[1].dtype, Tvalues: inputs[2].dtype };
      for (const [output, { key }] of [first, second].entries())
        this.values.set(key, { kind: "table", handle, output, attrs });
    } else {
      for (const edge of node.inputs) this.converted.add(this.plan.reads.get(edge)?.key ?? "");
    }
  }

  private assign(target: Tensor, assignment: Assignment): void {
    const { key, slice, dtype, checksShape } = assignment;
    const handle = (!slice && this.bound.get(key)) || target;
    const value = this.tensorFor(assignment, dtype);
    const variable = variableOf(handle);
    const shape: Shape | null = variable.declared?.shape ?? null;
    if (variable.dtype !== value.dtype || (checksShape && !shapesAgree(shape, value.sizes))) {
      throw this.mismatch(key, `${variable.dtype} ${showShape(shape)}`);
    }
    variable.assign(value.storage.retain(), value.sizes, hostBackend().memory);
    if (!slice) {
      this.values.set(key, { kind: "variable", handle });
      return;
    }
    getOrCreate(this.slices, key, () => []).push({ slice, handle });
    value.dispose();
  }
}

interface Checkpoint extends Pick<LoadOptions, "onProgress"> {
  readonly reader: BundleReader;
  /** The variables that signatures use, by the keys that the object graph gives them. */
  readonly bound: ReadonlyMap<string, Tensor>;
}

/**
 * Keras 3 stores each weight twice. The restore op gives a signature's variable one copy, while Python's loader gives
 * it the other. This maps the key of the first, the twin, to that of the second, so that both stand for one variable.
 */
function findTwins({ actions }: RestorePlan, bound: Checkpoint["bound"]): Map<string, string> {
  const ownKeys = new Map([...bound].map(([key, handle]) => [handle.id, key]));
  const twins = new Map<string, string>();
  for (const { key, target } of actions.filter((action) => "key" in action)) {
    const ownKey = target instanceof Tensor && ownKeys.get(target.id);
    if (ownKey && !bound.has(key)) twins.set(key, ownKey);
  }
  return twins;
}

/** Gives where every key of the checkpoint ended up. */
export async function restore(
  importer: GraphImporter,
  saver: Saver,
  { reader, bound, onProgress }: Checkpoint,
  loading: Loading,
): Promise<Map<string, CheckpointValue>> {
  const plan = loading.within(() => planRestore(importer, saver, bound));
  const twins = findTwins(plan, bound);
  const entries = [...reader.entries.values()];
  // A small twin comes along with its neighbours anyway, and so has its checksum verified.
  const wanted = entries.filter(({ key, dtype, proto }) => dtype && !(twins.has(key) && proto.size >= LARGE_BYTES));
  const tensors = await reader.read(
    wanted.map(({ key }) => key),
    onProgress,
  );
  const actions = plan.actions.filter((action) => !("key" in action && twins.has(action.key)));
  const restorer = new Restorer({ ...plan, actions }, reader, bound, tensors);
  await restorer.run(loading);

  const { values } = restorer;
  // Saving the model again would write the state in the graph's place.
  if (twins.has(OBJECT_GRAPH_KEY) || (values.get(OBJECT_GRAPH_KEY)?.kind ?? "tensor") !== "tensor") {
    throw dataLoss(`${reader.path}: the restore op reads "${OBJECT_GRAPH_KEY}" into a variable or a table.`);
  }
  for (const entry of entries.filter(({ dtype }) => !dtype)) {
    values.set(entry.key, { kind: "raw", entry: entry.proto, bytes: await reader.readRaw(entry) });
  }
  for (const [twin, original] of twins) {
    const value = values.get(original);
    if (value) values.set(twin, value);
  }
  return values;
}
