// The file `checkpoint` lists a folder's checkpoints and names the latest. Replacing it is what commits a save.

import { create } from "@bufbuild/protobuf";
import { toText } from "@bufbuild/protobuf/txtpb";
import { dataLoss } from "../../core/errors.ts";
import * as io from "../../io/index.ts";
import { CheckpointStateSchema } from "../../proto/bundle_pb.ts";
import { parseText } from "../read-message.ts";

export const STATE_FILE = "checkpoint";

export interface FolderState {
  /** Oldest first, and never none. Names are relative to the folder, and times are seconds since 1970. */
  readonly checkpoints: readonly { readonly name: string; readonly time: number }[];
  /** Python's CheckpointManager deletes nothing that is older than this. */
  readonly lastPreserved: number;
}

/** An absolute path says where the folder was when it was written. Only its last name survives a move or a copy. */
function relativeName(path: string): string {
  const isAbsolute = /^([/\\]|[a-z][a-z0-9+.-]*:[/\\])/i.test(path);
  return isAbsolute ? path.slice(Math.max(path.lastIndexOf("/"), path.lastIndexOf("\\")) + 1) : path;
}

/** Undefined if there is no such file. */
export async function readState(folder: io.PathLike, options: io.OperationOptions): Promise<FolderState | undefined> {
  const path = io.joinPath(folder, STATE_FILE);
  const bytes = await io.unlessAbsent(io.readFile(path, options));
  if (!bytes) return undefined;
  const state = await parseText(CheckpointStateSchema, bytes, io.displayPath(path));
  const latest = relativeName(state.modelCheckpointPath);
  if (latest === "") throw dataLoss(`${io.displayPath(path)}: the file names no checkpoint.`);
  const lastPreserved = state.lastPreservedTimestamp;
  const times = new Map(
    state.allModelCheckpointPaths.map((one, at) => [relativeName(one), state.allModelCheckpointTimestamps[at]]),
  );
  const names = [...[...times.keys()].filter((name) => name !== latest), latest];
  return { checkpoints: names.map((name) => ({ name, time: times.get(name) ?? lastPreserved })), lastPreserved };
}

export function latestName({ checkpoints }: FolderState): string {
  return checkpoints[checkpoints.length - 1].name;
}

export function replaceState(folder: io.PathLike, state: FolderState, options: io.OperationOptions): Promise<void> {
  const message = create(CheckpointStateSchema, {
    modelCheckpointPath: latestName(state),
    allModelCheckpointPaths: state.checkpoints.map(({ name }) => name),
    allModelCheckpointTimestamps: state.checkpoints.map(({ time }) => time),
    lastPreservedTimestamp: state.lastPreserved,
  });
  return io.replaceFile(io.joinPath(folder, STATE_FILE), toText(CheckpointStateSchema, message), options);
}
