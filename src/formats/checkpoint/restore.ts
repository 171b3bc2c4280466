// A restore matches keys, then reads and verifies every value, and only then assigns them, without yielding in between.

import { locating } from "../../core/errors.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { Variable } from "../../core/variable.ts";
import { unplaced } from "../../devices/choices.ts";
import { requireRestorable, restoreValue } from "../../devices/variables.ts";
import { displayPath } from "../../io/index.ts";
import type { Table } from "../../ops/tables/table.ts";
import { entriesOf, replaceEntries } from "../../ops/tables/whole.ts";
import { type TrackableObjectGraph, TrackableObjectGraphSchema } from "../../proto/bundle_pb.ts";
import { randomState } from "../../runtime/random-state.ts";
import type { BundleReader } from "../bundle/reader.ts";
import { parseBinary } from "../read-message.ts";
import { readCheckpointGraph } from "../saved-model/object-graph.ts";
import type { Inventory } from "./inventory.ts";
import { Matching } from "./match.ts";
import { withCheckpoint } from "./read.ts";
import { decodeRunState, RUN_STATE_KEY, type RunState } from "./run-state.ts";
import type { RestoreCheckpointOptions, RestoredCheckpoint } from "./types.ts";

type ValueOf = (key: string) => Tensor;

async function readHeaders(reader: BundleReader): Promise<{ graph?: TrackableObjectGraph; run?: RunState }> {
  const graphBytes = await readCheckpointGraph(reader);
  const run = reader.entries.has(RUN_STATE_KEY) ? (await reader.read([RUN_STATE_KEY])).get(RUN_STATE_KEY) : undefined;
  return {
    run: run && locating(reader.path, () => decodeRunState(run)),
    graph: graphBytes && parseBinary(TrackableObjectGraphSchema, graphBytes, reader.path),
  };
}

/** Only a table can tell whether it accepts its contents, so those that were filled before a refusal are put back. */
function importTables(tables: Matching["tables"], tensorOf: ValueOf): void {
  const undo = new Map<Table, Tensor[]>();
  try {
    for (const { table, keys } of tables) {
      undo.set(table, entriesOf(table));
      replaceEntries(table, keys.map(tensorOf));
    }
  } catch (error) {
    for (const [table, entries] of undo) replaceEntries(table, entries);
    throw error;
  }
}

function assignAll({ variables, tables, slots }: Matching, tensorOf: ValueOf): void {
  const oldSlots = slots.flatMap(({ table, target }) => Object.values(table.existing.get(target) ?? {}));
  for (const { handle } of [...variables.map(({ variable }) => variable), ...oldSlots]) {
    requireRestorable(handle);
  }
  const assignments = variables.map(({ variable, key }): [Variable, Tensor] => [variable, tensorOf(key).hold()]);
  for (const { table, target, keys } of slots) {
    for (const [name, slot] of Object.entries(table.slotsFor(target))) {
      const key = keys.get(name);
      assignments.push([slot, key ? tensorOf(key).hold() : unplaced(() => table.startOf(name, target))]);
    }
  }
  importTables(tables, tensorOf);
  for (const [{ handle }, value] of assignments) {
    restoreValue(handle, value);
    value.dispose();
  }
}

function warnOfAbsent(prefix: string, [first, ...others]: Matching["absent"]): void {
  console.warn(
    `Millrace: ${displayPath(prefix)} was written by a program that saves only the variables in public properties. ` +
      `"${first.join("/")}"${others.length > 0 ? ` and ${others.length} more were` : " was"} not in it, and not changed.`,
  );
}

export async function restoreInto(
  path: string | URL,
  inventory: Inventory,
  { allowUnused, random = true, signal }: RestoreCheckpointOptions,
): Promise<RestoredCheckpoint> {
  const { prefix, index, run, matching, tensors } = await withCheckpoint(path, { signal }, async (reader, prefix) => {
    const { graph, run } = await readHeaders(reader);
    const matching = locating(reader.path, () => new Matching(inventory, reader.entries, graph));
    if (!allowUnused) locating(reader.path, () => matching.requireAllUsed());
    return { prefix, index: reader.path, run, matching, tensors: await reader.read(matching.keys) };
  });
  try {
    locating(index, () => assignAll(matching, (key) => tensors.get(key) as Tensor));
  } finally {
    for (const tensor of tensors.values()) tensor.dispose();
  }
  if (matching.absent.length > 0) warnOfAbsent(prefix, matching.absent);
  if (run && random) Object.assign(randomState, run.random);
  return { path: prefix, metadata: run?.metadata };
}
