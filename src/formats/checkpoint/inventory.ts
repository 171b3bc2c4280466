// Finds the state within what a user asks to save or restore, and names each piece by the path that leads to it.

import { describe } from "../../core/describe.ts";
import { failedPrecondition, invalidArgument } from "../../core/errors.ts";
import { checkNestDepth } from "../../core/nest.ts";
import type { Tensor } from "../../core/tensor.ts";
import { Variable } from "../../core/variable.ts";
import { factsOf, type VariableFacts } from "../../devices/variables.ts";
import type { MutableTable, Table } from "../../ops/tables/table.ts";
import { tableBehind } from "../../ops/tables/whole.ts";
import { variableOf } from "../../runtime/resource.ts";
import { type ObjectPath, parseKey, VARIABLE_VALUE } from "../bundle/keys.ts";
import type { LoadedModel } from "../model.ts";
import { checkpointValues } from "../saved-model/contents.ts";
import type { CheckpointValue } from "../saved-model/restore.ts";
import {
  concealedVariables,
  openChildrenOf,
  type SlotTable,
  stateWithin,
  type UnlistedVariable,
  USED_TABLES,
  unlistedIn,
  viewOf,
} from "./members.ts";

/** Where a value is in a checkpoint: under one attribute of an object. */
export interface ValuePath {
  readonly path: ObjectPath;
  readonly attribute: string;
}

export interface TableState {
  readonly table: Table;
  /** Of its keys, and of its values. */
  readonly valuePaths: ValuePath[];
  /** Where the layers that use it would have it if no property led to it, as earlier versions saved it. */
  readonly pathsByUse: ObjectPath[];
  readonly isConcealed: boolean;
  /** Whether a module's property leads to it. Python saves no static table, and earlier versions passed these over. */
  readonly isProperty: boolean;
}

/** As Python names them. */
const TABLE_ATTRIBUTES = ["table-keys", "table-values"];

export const valuePathsOfTable = (path: ObjectPath): ValuePath[] =>
  TABLE_ATTRIBUTES.map((attribute) => ({ path, attribute }));

const showPath = (path: ObjectPath): string => (path.length > 0 ? `"${path.join("/")}"` : "the state");

export class Inventory {
  /** By resource, since several `Variable` objects may stand for one. */
  readonly variables = new Map<VariableFacts, ValuePath & { readonly variable: Variable }>();
  readonly tables = new Map<Table, TableState>();
  readonly optimizers: { readonly path: ObjectPath; readonly slots: SlotTable }[] = [];
  readonly loadedModels: ObjectPath[] = [];
  /** Further paths to what was found before. */
  readonly aliases: { readonly path: ObjectPath; readonly original: ObjectPath }[] = [];
  /** Every module and nest, even one that holds no state yet. */
  readonly containers: ObjectPath[] = [];
  /** By the path of their module. */
  readonly unlisted = new Map<ObjectPath, readonly UnlistedVariable[]>();
  private readonly seen = new Map<object, ObjectPath>();
  /** Modules, and the objects within them that are not open. */
  private readonly concealing = new Map<object, ObjectPath>();
  private readonly usedTables = new Map<ObjectPath, ReadonlySet<MutableTable>>();
  private isPastTheOpen = false;

  constructor(readonly root: object) {
    if (root instanceof Variable) throw invalidArgument(`give the variable a name, as in { weights: variable }.`);
    this.visit(root, [], false);
    this.isPastTheOpen = true;
    const searched = new Set<object>();
    for (const [value, base] of this.concealing) {
      if (this.seen.has(value)) this.visitUnlisted(unlistedIn(value), base);
      else for (const [path, member] of stateWithin(value, searched)) this.visit(member, [...base, ...path], true);
    }
    // A layer comes after those within it, so each table goes under the innermost one that uses it.
    for (const [module, tables] of this.usedTables) this.visitUsedTables(tables, module);
  }

  private visitUsedTables(tables: ReadonlySet<MutableTable>, module: ObjectPath): void {
    const names = [...tables].filter((table) => !this.tables.has(table)).map(({ name }) => name);
    for (const table of tables) {
      const path = [...module, USED_TABLES, table.name];
      const known = this.tables.get(table);
      if (known) {
        this.aliases.push({ path, original: known.valuePaths[0].path });
        known.pathsByUse.push(path);
        continue;
      }
      if (names.indexOf(table.name) !== names.lastIndexOf(table.name)) {
        throw failedPrecondition(
          `${showPath(module)} uses several tables named "${table.name}". To tell them apart, keep their handles in ` +
            "public properties, or give their loaded models too.",
        );
      }
      this.addTable(table, valuePathsOfTable(path), false);
    }
  }

  private visitUnlisted(unlisted: readonly UnlistedVariable[], base: ObjectPath): void {
    if (unlisted.length > 0) this.unlisted.set(base, unlisted);
    for (const { variable, path, address } of unlisted) {
      if (!address.isAmbiguous) this.visit(variable, [...base, ...path], true);
      else if (!this.variables.has(factsOf(variable.handle))) {
        throw failedPrecondition(
          `"${[...base, ...path].join("/")}" is one of several that a layer made in different calls, so another run ` +
            "could not tell them apart. Make each once, and do so in the constructor or keep it in a public property.",
        );
      }
    }
  }

  private addVariable(variable: Variable, valuePath: ValuePath): void {
    this.variables.set(factsOf(variable.handle), { ...valuePath, variable });
    if (this.isPastTheOpen) concealedVariables.add(variable);
  }

  private addTable(table: Table, valuePaths: ValuePath[], isProperty: boolean): TableState {
    const state = { table, valuePaths, pathsByUse: [], isConcealed: this.isPastTheOpen, isProperty };
    this.tables.set(table, state);
    return state;
  }

  private firstPathTo(value: object): ObjectPath | undefined {
    if (value instanceof Variable) return this.variables.get(factsOf(value.handle))?.path;
    const table = tableBehind(value);
    return table ? this.tables.get(table)?.valuePaths[0].path : this.seen.get(value);
  }

  private visit(value: unknown, path: ObjectPath, isInModule: boolean): void {
    checkNestDepth(path.length);
    const isObject = typeof value === "object" && value !== null;
    if (isObject && this.visitObject(value, path, isInModule)) return;
    if (isInModule) {
      if (isObject && !this.concealing.has(value)) this.concealing.set(value, path);
      return;
    }
    throw invalidArgument(
      `${showPath(path)} is ${describe(value)}, but only variables, tables, modules, optimizers, loaded SavedModels, and ` +
        "arrays, maps and plain objects of them can be in a checkpoint. Plain data goes in the option metadata.",
    );
  }

  /** Whether it is something that a checkpoint can hold. */
  private visitObject(value: object, path: ObjectPath, isInModule: boolean): boolean {
    const original = this.firstPathTo(value);
    if (original) {
      this.aliases.push({ path, original });
      return true;
    }
    if (value instanceof Variable) {
      this.addVariable(value, { path, attribute: VARIABLE_VALUE });
      return true;
    }
    const table = tableBehind(value);
    if (table) {
      this.addTable(table, valuePathsOfTable(path), isInModule);
      return true;
    }
    const view = viewOf(value);
    if (view?.isBlank && !isInModule && !Object.values(view.properties).some(tableBehind)) {
      throw invalidArgument(
        `${showPath(path)} is a module that shows no variables or layers. Keep them in public properties.`,
      );
    }
    const children = view ? Object.entries(view.properties) : openChildrenOf(value);
    if (!children) return false;
    this.seen.set(value, path);
    const checkpoint = checkpointValues.get(value as LoadedModel);
    if (checkpoint) {
      this.visitLoadedModel(value as LoadedModel, checkpoint, path);
      return true;
    }
    this.containers.push(path);
    if (view?.slots) this.optimizers.push({ path, slots: view.slots });
    for (const [name, child] of children) this.visit(child, [...path, name], isInModule || view !== undefined);
    if (view) this.concealing.set(value, path);
    if (view?.tables?.size) this.usedTables.set(path, view.tables);
    return true;
  }

  /** Its state keeps the paths that it had in Python. Of twin variables, that is the one that signatures use. */
  private visitLoadedModel(
    model: LoadedModel,
    checkpoint: ReadonlyMap<string, CheckpointValue>,
    base: ObjectPath,
  ): void {
    this.loadedModels.push(base);
    const listed = new Map(model.variables.map((variable) => [variableOf(variable.handle), variable]));
    const addVariable = (handle: Tensor, valuePath: ValuePath): void => {
      const resource = variableOf(handle);
      const earlier = this.variables.get(resource);
      if (earlier) {
        const isTwin = base.every((name, at) => earlier.path[at] === name);
        if (!isTwin) this.aliases.push({ path: valuePath.path, original: earlier.path });
        return;
      }
      const variable = listed.get(resource) ?? new Variable(handle, resource.name, resource.dtype, resource.trainable);
      this.addVariable(variable, valuePath);
    };
    for (const [key, value] of checkpoint) {
      const { path: within, attribute } = parseKey(key);
      const path = [...base, ...within];
      if (value.kind === "variable") addVariable(value.handle, { path, attribute });
      if (value.kind === "slices") {
        for (const [at, { handle }] of value.parts.entries())
          addVariable(handle, { path: [...path, `part_${at}`], attribute });
      }
      if (value.kind === "table") {
        const table = tableBehind(value.handle) as Table;
        const { valuePaths } = this.tables.get(table) ?? this.addTable(table, [], false);
        valuePaths[value.output] = { path, attribute };
      }
    }
    // The init op sets the paths of assets, which are strings. Any other variable without a key may have been trained.
    for (const [at, { handle, dtype }] of model.variables.entries()) {
      if (dtype === "string" || this.variables.has(variableOf(handle))) continue;
      addVariable(handle, { path: [...base, "_variables_without_keys", String(at)], attribute: VARIABLE_VALUE });
    }
  }
}
