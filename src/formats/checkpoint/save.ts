// A save writes a bundle under a new number, commits it by replacing the file `checkpoint`, and only then deletes old
// bundles. So whenever the process dies, that file names a whole checkpoint.

import { fromElements } from "../../core/literal.ts";
import type { Tensor } from "../../core/tensor.ts";
import { tidyUp } from "../../io/failures.ts";
import * as io from "../../io/index.ts";
import { TrackableGraphBuilder } from "../bundle/trackable-graph.ts";
import { writeBundle } from "../bundle/writer.ts";
import { OBJECT_GRAPH_KEY } from "../saved-model/object-graph.ts";
import { encodeRunState, RUN_STATE_KEY } from "./run-state.ts";
import type { Snapshot } from "./snapshot.ts";
import { readState, replaceState } from "./state-file.ts";
import { filesIn, markUnsettled, NUMBERED_FILE, settle } from "./unsettled.ts";

/** Python numbers its next checkpoint by this variable of the root. */
export const SAVE_COUNTER = "save_counter";

export interface SaveRequest extends io.OperationOptions {
  readonly keep: number;
  readonly metadata: unknown;
}

function tensorsOf(snapshot: Snapshot, metadata: unknown, number: number): Map<string, Tensor> {
  const builder = new TrackableGraphBuilder();
  const tensors = new Map<string, Tensor>();
  for (const { path, name, attribute, value } of snapshot.values) {
    tensors.set(builder.addVariable(path, name, attribute).key, value);
  }
  for (const { optimizer, variable, name, value } of snapshot.slots) {
    tensors.set(builder.addSlot(optimizer, variable, name), value);
  }
  for (const { path, original } of snapshot.aliases) builder.addAlias(path, builder.addObject(original));
  if (!builder.graph.nodes[0].children.some(({ localName }) => localName === SAVE_COUNTER)) {
    tensors.set(builder.addVariable([SAVE_COUNTER], SAVE_COUNTER).key, fromElements("int64", [], [BigInt(number)]));
  }
  tensors.set(OBJECT_GRAPH_KEY, builder.toTensor());
  return tensors.set(RUN_STATE_KEY, encodeRunState({ random: snapshot.random, metadata }));
}

/** Data without an index is what a save that died left behind, so its number is used again. */
function nextNumber(indexFiles: readonly string[]): number {
  const numbers = indexFiles.map((file) => Number(NUMBERED_FILE.exec(file)?.[2] ?? 0));
  return numbers.reduce((most, number) => Math.max(most, number), 0) + 1;
}

/** Gives the prefix of the new checkpoint. */
export async function writeCheckpoint(folder: io.PathLike, snapshot: Snapshot, request: SaveRequest): Promise<string> {
  const { keep, metadata, ...options } = request;
  await io.createDirectories(folder, options);
  const { checkpoints: earlier = [], lastPreserved = 0 } = (await readState(folder, options)) ?? {};
  await tidyUp(() => settle(folder, earlier));
  const files = await filesIn(folder, options);
  const number = nextNumber([
    ...files.filter((file) => file.endsWith(".index")),
    ...earlier.map(({ name }) => `${name}.index`),
  ]);
  const name = `ckpt-${number}`;
  const prefix = io.joinPath(folder, name);
  try {
    await markUnsettled(folder, name, options);
    await writeBundle(prefix, tensorsOf(snapshot, metadata, number), options);
    const dropped = new Set(earlier.slice(0, Math.max(earlier.length + 1 - keep, 0)).map((one) => one.name));
    for (const old of new Set(files.flatMap((file) => NUMBERED_FILE.exec(file)?.[1] ?? []))) {
      if (dropped.has(old)) await markUnsettled(folder, old, options);
    }
    await io.syncDirectory(folder, options);
  } catch (error) {
    await tidyUp(() => settle(folder, earlier));
    throw error;
  }

  // If this fails it may yet take effect, so the next save settles the folder.
  const checkpoints = [...earlier, { name, time: Date.now() / 1000 }].slice(-keep);
  await replaceState(folder, { checkpoints, lastPreserved }, options);
  // The save has succeeded, whether or not this does.
  await tidyUp(() => settle(folder, checkpoints));
  return prefix;
}
