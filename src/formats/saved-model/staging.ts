// The folder in which a model is written before it is put in place. Each save has its own, and first clears away those
// that killed saves to the same path left, so a job that keeps dying does not fill the disk.

import { failedPrecondition, hasCode, MillraceError } from "../../core/errors.ts";
import { tidyUp } from "../../io/failures.ts";
import * as io from "../../io/index.ts";
import { randomName } from "../../io/names.ts";
import { GRAPH_FILES, stagingNamesIn } from "./layout.ts";

/** A folder from an archive can hold links, through which a save must delete nothing. */
async function refuseLink(path: string): Promise<void> {
  if ((await io.withoutLinks(path)) === path) return;
  throw failedPrecondition(`${io.displayPath(path)} is a symbolic link, where a save keeps a folder of its own.`);
}

/** Takes over the staging folders of other saves. Should one still be running, all that it does from then on fails. */
export async function claimStaged(holder: string): Promise<string[]> {
  await refuseLink(holder);
  const claimed: string[] = [];
  for (const name of await stagingNamesIn(holder)) {
    const [before, after] = [io.joinPath(holder, name), io.joinPath(holder, randomName())];
    await refuseLink(before);
    try {
      await io.rename(before, after);
      claimed.push(after);
    } catch (error) {
      // An overlay cannot rename a folder of its lower layer, where no save can be running.
      if (hasCode(error, "FAILED_PRECONDITION")) claimed.push(before);
      else if (!hasCode(error, "NOT_FOUND")) throw error;
    }
  }
  return claimed;
}

/** Without its graph file it is no model, so the rest may wait for the next save. */
export async function discard(staging: string): Promise<void> {
  for (const name of GRAPH_FILES) await io.tolerate(io.deleteFile(io.joinPath(staging, name)), "NOT_FOUND");
  await tidyUp(() => io.deleteRecursively(staging));
}

/** Gives `use` an empty folder in `holder`. It must leave nothing there that is not needed. */
export async function withStagingFolder(holder: string, use: (staging: string) => Promise<void>): Promise<void> {
  const staging = io.joinPath(holder, randomName());
  try {
    await io.createDirectories(staging);
    await use(staging);
  } catch (cause) {
    if (!hasCode(cause, "NOT_FOUND") || (await io.exists(staging))) throw cause;
    const message = `${io.displayPath(holder)}: its files were taken while being written. Is another process saving here?`;
    throw new MillraceError("ABORTED", message, { cause });
  } finally {
    await tidyUp(() => io.deleteDirectory(holder));
  }
}
