// The way in to TensorBoard logs. Their code, and protobuf's, is imported on first use.

import type { TensorLike } from "../../core/convert.ts";
import { checkNoSurplus } from "../../core/options.ts";

/** Adds to one event file of a TensorBoard run. It holds no file open, so it needs no closing. */
export interface SummaryWriter {
  /** Records one point of the curve `name`, as float32. It is written within two seconds. */
  scalar(name: string, value: TensorLike, step: number | bigint): void;
  /** Writes what was recorded. After a write has failed, this and `scalar` give its error. */
  flush(): Promise<void>;
}

/** Starts a new event file in a folder, which TensorBoard shows as one run. */
export async function createSummaryWriter(folder: string | URL, ...surplus: []): Promise<SummaryWriter> {
  checkNoSurplus("createSummaryWriter", surplus);
  return (await import("./event-file.ts")).startEventFile(folder);
}
