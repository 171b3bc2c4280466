// Decides which key of a checkpoint goes where, from its index and its graph of objects alone. Following paths through
// that graph, rather than comparing keys, finds a shared variable whichever of its paths gave it its key.

import { getOrCreate } from "../../core/arrays.ts";
import type { DType } from "../../core/dtype.ts";
import { dataLoss, failedPrecondition, invalidArgument, notFound } from "../../core/errors.ts";
import { isPlainObject } from "../../core/nest.ts";
import { type Shape, shapesAgree, showShape } from "../../core/shape.ts";
import type { Variable } from "../../core/variable.ts";
import { factsOf } from "../../devices/variables.ts";
import { MutableTable, type Table } from "../../ops/tables/table.ts";
import type { TrackableObjectGraph, TrackableObjectGraph_TrackableObject } from "../../proto/bundle_pb.ts";
import { type ObjectPath, VARIABLE_VALUE, variableKey } from "../bundle/keys.ts";
import type { BundleEntry } from "../bundle/read-index.ts";
import { type Inventory, type TableState, type ValuePath, valuePathsOfTable } from "./inventory.ts";
import { concealedVariables, type SlotTable, type UnlistedVariable, USED } from "./members.ts";
import { pairOffsets } from "./offsets.ts";
import { SAVE_COUNTER } from "./save.ts";

type SavedObject = TrackableObjectGraph_TrackableObject;

const valueKeyOf = (node: SavedObject | undefined, attribute = VARIABLE_VALUE): string | undefined =>
  node?.attributes.find(({ name }) => name === attribute)?.checkpointKey;

const missingConcealed = (path: ObjectPath): Error =>
  notFound(
    `the checkpoint has no value that is sure to be that of "${path.join("/")}". Construct and call the model as the ` +
      "program that saved it did.",
  );

export class Matching {
  readonly variables: { readonly variable: Variable; readonly key: string }[] = [];
  readonly tables: { readonly table: Table; readonly keys: readonly string[] }[] = [];
  /** The keys are by slot name. There are none if the slots did not exist yet when the checkpoint was saved. */
  readonly slots: { table: SlotTable; target: Variable; keys: ReadonlyMap<string, string> }[] = [];
  readonly keys = new Set<string>();
  /** What was concealed from the checkpoint's writer, and so keeps its value. */
  readonly absent: ObjectPath[] = [];
  private readonly children = new Map<SavedObject, Map<string, number>>();

  /** @param graph TensorFlow 1 wrote none. Its keys are matched with paths whose names are joined by slashes. */
  constructor(
    private readonly inventory: Inventory,
    private readonly entries: ReadonlyMap<string, BundleEntry>,
    private readonly graph: TrackableObjectGraph | undefined,
  ) {
    for (const [path, unlisted] of inventory.unlisted) this.pairUsed(path, unlisted);
    const mayLackConcealed = !this.nodeAt([USED]);
    for (const { variable, ...valuePath } of inventory.variables.values()) {
      const { declared, contents } = factsOf(variable.handle);
      if (!contents) throw failedPrecondition(`variable "${variable.name}" was disposed.`);
      if (concealedVariables.has(variable) && !this.has(valuePath)) {
        if (!mayLackConcealed) throw missingConcealed(valuePath.path);
        this.absent.push(valuePath.path);
        continue;
      }
      const key = this.claim(this.keyAt(valuePath), variable.dtype, declared ? declared.shape : contents.shape);
      this.variables.push({ variable, key });
    }
    for (const table of inventory.tables.values()) this.matchTable(table, mayLackConcealed);
    for (const { path, slots } of inventory.optimizers) this.matchSlots(path, slots);
  }

  /** A value within a given object that has nowhere to go is most often that of a layer that was never called. */
  requireAllUsed(): void {
    const { containers, loadedModels, root } = this.inventory;
    // Objects that hold no state at all cannot be a choice among the saved ones.
    const isHollow = containers.length > 1 && this.keys.size === 0;
    const picksByName = isPlainObject(root) && !isHollow;
    const reached = new Set(containers.slice(picksByName ? 1 : 0).map((path) => this.nodeAt(path)));
    const exempt = new Set([[SAVE_COUNTER], ...loadedModels].map((path) => this.nodeAt(path)));
    const unused = new Set<string>();
    for (const node of reached) {
      if (!node || exempt.has(node)) continue;
      for (const { nodeId } of node.children) reached.add(this.node(nodeId));
      for (const { slotVariableNodeId } of node.slotVariables) reached.add(this.node(slotVariableNodeId));
      const key = valueKeyOf(node);
      if (key && !this.keys.has(key)) unused.add(key);
    }
    if (unused.size === 0) return;
    const [first] = unused;
    throw failedPrecondition(
      `nothing was given to hold "${first}"${unused.size > 1 ? ` and ${unused.size - 1} more` : ""}. A layer has its ` +
        "variables only after a call that uses them, so call the model before restoring it, if need be with " +
        "{ training: true }, or pass allowUnused: true.",
    );
  }

  /** Renames the saved objects that a module used, so that this program's paths lead to them. */
  private pairUsed(module: ObjectPath, unlisted: readonly UnlistedVariable[]): void {
    const byLabel = new Map<string, UnlistedVariable[]>();
    for (const one of unlisted) if (one.path[0] === USED) getOrCreate(byLabel, one.address.label, () => []).push(one);
    for (const [label, used] of byLabel) {
      const node = this.nodeAt([...module, USED, label]);
      if (node) this.children.set(node, pairOffsets(used, this.childrenOf(node)));
    }
  }

  private matchTable(
    { table, valuePaths, pathsByUse, isConcealed, isProperty }: TableState,
    mayLackConcealed: boolean,
  ): void {
    const choices = [valuePaths, ...pathsByUse.map(valuePathsOfTable)];
    const found = choices.find((choice) => choice.every((valuePath) => this.entries.has(this.keyAt(valuePath))));
    if (!found && (isProperty || (isConcealed && mayLackConcealed))) {
      if (table instanceof MutableTable) this.absent.push(valuePaths[0].path);
      return;
    }
    const dtypes = [table.type.keyDType, table.type.valueDType];
    const keys = (found ?? valuePaths).map((valuePath, at) => this.claim(this.keyAt(valuePath), dtypes[at], null));
    this.tables.push({ table, keys });
  }

  private matchSlots(optimizer: ObjectPath, table: SlotTable): void {
    const saved = new Map<SavedObject | undefined, Map<string, string | undefined>>();
    for (const { originalVariableNodeId, slotName, slotVariableNodeId } of this.nodeAt(optimizer)?.slotVariables ??
      []) {
      const named = getOrCreate(saved, this.node(originalVariableNodeId), () => new Map());
      named.set(slotName, valueKeyOf(this.node(slotVariableNodeId)));
    }
    for (const { path, variable: target } of this.inventory.variables.values()) {
      const named = saved.get(this.nodeAt(path));
      if (!named && !table.existing.has(target)) continue;
      const keys = (named ? table.names : []).map((name): [string, string] => {
        const key = named?.get(name);
        if (key) return [name, this.claim(key, table.dtypeFor(target.dtype), target.shape)];
        throw notFound(`the checkpoint has no slot "${name}" for "${path.join("/")}". Is it another optimizer's?`);
      });
      this.slots.push({ table, target, keys: new Map(keys) });
    }
  }

  private claim(key: string, dtype: DType, shape: Shape | null): string {
    const entry = this.entries.get(key);
    if (!entry) throw notFound(`the checkpoint has no tensor named "${key}".`);
    if (entry.dtype !== dtype || !shapesAgree(shape, entry.shape)) {
      const stored = `${entry.dtype ?? "of another dtype"} ${showShape(entry.shape)}`;
      throw invalidArgument(`"${key}" is ${stored}, but is to be restored into ${dtype} ${showShape(shape)}.`);
    }
    this.keys.add(key);
    return key;
  }

  private has({ path, attribute }: ValuePath): boolean {
    return this.graph ? valueKeyOf(this.nodeAt(path), attribute) !== undefined : this.entries.has(path.join("/"));
  }

  private keyAt({ path, attribute }: ValuePath): string {
    if (!this.graph) return path.join("/");
    return valueKeyOf(this.nodeAt(path), attribute) ?? variableKey(path, attribute);
  }

  private node(id: number): SavedObject {
    const node = this.graph?.nodes[id];
    if (!node) throw dataLoss(`the graph of objects refers to object ${id}, which it lacks.`);
    return node;
  }

  private childrenOf(node: SavedObject): Map<string, number> {
    return getOrCreate(this.children, node, () => new Map(node.children.map((one) => [one.localName, one.nodeId])));
  }

  private nodeAt(path: ObjectPath): SavedObject | undefined {
    if (!this.graph) return undefined;
    let node = this.node(0);
    for (const name of path) {
      const id = this.childrenOf(node).get(name);
      if (id === undefined) return undefined;
      node = this.node(id);
    }
    return node;
  }
}
