// The state at one moment. Tensors are immutable, so holding them is enough: a variable that changes while its old
// value is held takes new storage.

import { currentInterpreter } from "../../core/dispatch.ts";
import { invalidArgument } from "../../core/errors.ts";
import { untracked } from "../../core/scope.ts";
import { isFullyKnown } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { Variable } from "../../core/variable.ts";
import { factsOf, readToSave } from "../../devices/variables.ts";
import { entriesOf } from "../../ops/tables/whole.ts";
import { type RandomState, randomState } from "../../runtime/random-state.ts";
import type { ObjectPath } from "../bundle/keys.ts";
import type { Inventory, ValuePath } from "./inventory.ts";
import { concealedVariables } from "./members.ts";

export interface SavedValue extends ValuePath {
  readonly name: string;
  readonly value: Tensor;
  readonly isConcealed: boolean;
  readonly mayResize: boolean;
}

export interface SavedSlot {
  readonly optimizer: ObjectPath;
  readonly variable: ObjectPath;
  readonly name: string;
  readonly value: Tensor;
}

export class CheckpointSnapshot {
  readonly values: SavedValue[] = [];
  readonly slots: SavedSlot[] = [];
  readonly aliases: Inventory["aliases"];
  readonly random: RandomState = { ...randomState };

  constructor(inventory: Inventory) {
    if (currentInterpreter().kind === "tracing") throw invalidArgument("a traced function cannot save.");
    this.aliases = inventory.aliases;
    try {
      untracked(() => this.take(inventory));
    } catch (error) {
      this.dispose();
      throw error;
    }
  }

  dispose(): void {
    for (const { value } of [...this.values, ...this.slots]) value.dispose();
  }

  private take({ variables, tables, optimizers }: Inventory): void {
    for (const { variable, ...valuePath } of variables.values()) {
      const { declared } = factsOf(variable.handle);
      this.values.push({
        ...valuePath,
        name: variable.name,
        value: readToSave(variable.handle),
        isConcealed: concealedVariables.has(variable),
        mayResize: declared !== undefined && !isFullyKnown(declared.shape),
      });
    }
    for (const { table, valuePaths, isConcealed, isProperty } of tables.values()) {
      for (const [at, value] of entriesOf(table).entries()) {
        this.values.push({
          ...valuePaths[at],
          name: "",
          value,
          isConcealed: isConcealed || isProperty,
          mayResize: true,
        });
      }
    }
    const pathOf = (target: Variable): ObjectPath => {
      const valuePath = variables.get(factsOf(target.handle));
      if (valuePath) return valuePath.path;
      throw invalidArgument(`an optimizer has slots for "${target.name}", so that variable must be saved with it.`);
    };
    for (const { path: optimizer, slots } of optimizers) {
      for (const [target, named] of slots.existing) {
        for (const [name, slot] of Object.entries(named)) {
          this.slots.push({ optimizer, variable: pathOf(target), name, value: readToSave(slot.handle) });
        }
      }
    }
  }
}
