// The folder in which a model is written before it is renamed to its path. Each save has its own, and first deletes
// those that killed saves to the same path left, so a job that keeps dying does not fill the disk.

import { hasCode, MillraceError } from "../../core/errors.ts";
import { tidyUp } from "../../io/failures.ts";
import * as io from "../../io/index.ts";
import { randomName } from "../../io/names.ts";

/** The staging folders of a path lie in one beside it, whose name ends with this. */
const HOLDER_SUFFIX = ".millrace-new";

/** Its save may be running in another process. Renamed first, it cannot be put in place half deleted. */
async function discard(holder: string, name: string): Promise<void> {
  const claimed = io.joinPath(holder, randomName());
  await io.rename(io.joinPath(holder, name), claimed);
  await io.deleteRecursively(claimed);
}

/** Gives `use` an empty folder to fill and rename. */
export async function withStagingFolder(path: string, use: (staging: string) => Promise<void>): Promise<void> {
  const holder = io.addSuffix(path, HOLDER_SUFFIX);
  const staging = io.joinPath(holder, randomName());
  await io.createDirectories(io.dirname(path));
  for (const name of (await io.tolerate(io.listDirectory(holder), "NOT_FOUND")) ?? []) {
    await tidyUp(() => discard(holder, name));
  }
  try {
    await io.createDirectories(staging);
    await use(staging);
  } catch (cause) {
    await tidyUp(() => io.deleteRecursively(staging));
    if (!hasCode(cause, "NOT_FOUND")) throw cause;
    const message = `${io.displayPath(path)}: its files were deleted while being written. Is another process saving here?`;
    throw new MillraceError("ABORTED", message, { cause });
  } finally {
    await tidyUp(() => io.deleteDirectory(holder));
  }
}
