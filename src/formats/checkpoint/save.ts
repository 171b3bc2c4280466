// A save writes a bundle under a new number, commits it by replacing the file `checkpoint`, and only then deletes old
// bundles. So whenever the process dies, that file names a whole checkpoint.

import { failedPrecondition } from "../../core/errors.ts";
import { fromElements } from "../../core/literal.ts";
import type { Tensor } from "../../core/tensor.ts";
import { tidyUp } from "../../io/failures.ts";
import * as io from "../../io/index.ts";
import { TrackableGraphBuilder } from "../bundle/trackable-graph.ts";
import { writeBundle } from "../bundle/writer.ts";
import { OBJECT_GRAPH_KEY } from "../saved-model/object-graph.ts";
import { kinshipOf, type NewCheckpoint } from "./kinship.ts";
import { USED } from "./members.ts";
import { encodeRunState, RUN_STATE_KEY } from "./run-state.ts";
import type { CheckpointSnapshot } from "./snapshot.ts";
import { readState, replaceState } from "./state-file.ts";
import { markUnsettled, NUMBERED_FILE, settle } from "./unsettled.ts";

/** Python numbers its next checkpoint by this variable of the root. */
export const SAVE_COUNTER = "save_counter";

export interface SaveRequest extends io.OperationOptions {
  readonly keep: number;
  readonly metadata: unknown;
}

function layOut(snapshot: CheckpointSnapshot, metadata: unknown, number: number): NewCheckpoint {
  const builder = new TrackableGraphBuilder();
  const tensors = new Map<string, Tensor>();
  const [mayBeNew, mayResize] = [new Set<string>(), new Set<string>()];
  for (const saved of snapshot.values) {
    const { key } = builder.addVariable(saved.path, saved.name, saved.attribute);
    tensors.set(key, saved.value);
    if (saved.isConcealed) mayBeNew.add(key);
    if (saved.mayResize) mayResize.add(key);
  }
  for (const { optimizer, variable, name, value } of snapshot.slots) {
    const key = builder.addSlot(optimizer, variable, name);
    tensors.set(key, value);
    mayBeNew.add(key);
  }
  for (const { path, original } of snapshot.aliases) builder.addAlias(path, builder.addObject(original));
  if (!builder.graph.nodes[0].children.some(({ localName }) => localName === SAVE_COUNTER)) {
    tensors.set(builder.addVariable([SAVE_COUNTER], SAVE_COUNTER).key, fromElements("int64", [], [BigInt(number)]));
  }
  // This empty object tells a restore that concealed variables were looked for.
  builder.addObject([USED]);
  tensors.set(OBJECT_GRAPH_KEY, builder.toTensor());
  tensors.set(RUN_STATE_KEY, encodeRunState({ random: snapshot.random, metadata }));
  return { tensors, mayBeNew, mayResize };
}

function nextNumber(files: readonly string[]): number {
  const numbers = files.map((file) => Number(NUMBERED_FILE.exec(file)?.[2] ?? 0));
  return numbers.reduce((most, number) => Math.max(most, number), 0) + 1;
}

/** The listed checkpoints that are to go: of those that the new one replaces, all but the newest `keep - 1`. */
async function chooseDropped(
  folder: io.PathLike,
  listed: readonly string[],
  saving: NewCheckpoint,
  { keep, metadata, ...options }: SaveRequest,
): Promise<Set<string>> {
  const replaced: string[] = [];
  for (const name of listed.length < keep ? listed.slice(-1) : listed) {
    const kinship = await kinshipOf(folder, name, saving, options);
    // The file `checkpoint` names one latest checkpoint, so the other program would resume from ours.
    if (kinship === "alien" && name === listed.at(-1)) {
      throw failedPrecondition(
        `${io.displayPath(folder)}: its latest checkpoint, ${name}, is another model's: the variables have other ` +
          "names or shapes. Save to another folder, or delete this one.",
      );
    }
    if (kinship === "replaced" && NUMBERED_FILE.test(`${name}.index`)) replaced.push(name);
  }
  return new Set(replaced.slice(0, Math.max(replaced.length + 1 - keep, 0)));
}

/** Gives the prefix of the new checkpoint. */
export async function writeCheckpoint(
  folder: io.PathLike,
  snapshot: CheckpointSnapshot,
  request: SaveRequest,
): Promise<string> {
  const { keep, metadata, ...options } = request;
  await io.createDirectories(folder, options);
  const { checkpoints: earlier = [], lastPreserved = 0 } = (await readState(folder, options)) ?? {};
  await tidyUp(() => settle(folder, earlier));
  const files = await io.namesIn(folder, options);
  const listed = earlier.map(({ name }) => name);
  const number = nextNumber([...files, ...listed.map((name) => `${name}.index`)]);
  const saving = layOut(snapshot, metadata, number);
  const dropped = await chooseDropped(folder, listed, saving, request);
  const name = `ckpt-${number}`;
  const prefix = io.joinPath(folder, name);
  try {
    await markUnsettled(folder, name, options);
    await writeBundle(prefix, saving.tensors, options);
    for (const old of new Set(files.flatMap((file) => NUMBERED_FILE.exec(file)?.[1] ?? []))) {
      if (dropped.has(old)) await markUnsettled(folder, old, options);
    }
    await io.syncDirectory(folder, options);
  } catch (error) {
    await tidyUp(() => settle(folder, earlier));
    throw error;
  }

  // If this fails it may yet take effect, so the next save settles the folder.
  const checkpoints = [...earlier.filter((one) => !dropped.has(one.name)), { name, time: Date.now() / 1000 }];
  await replaceState(folder, { checkpoints, lastPreserved }, options);
  // The save has succeeded, whether or not this does.
  await tidyUp(() => settle(folder, checkpoints));
  return prefix;
}
