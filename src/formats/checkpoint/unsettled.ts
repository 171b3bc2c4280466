// Clears a folder of the checkpoints that a save has dropped, or that it died before committing.
//
// Being absent from the file `checkpoint` does not make a checkpoint rubbish: Python preserves some in that way, and so
// may a person. So before a save commits, it marks those whose fate hangs on that, and only marked ones are deleted.

import { tidyUp } from "../../io/failures.ts";
import * as io from "../../io/index.ts";
import { isTemporaryOf } from "../../io/names.ts";
import { isForeign } from "./kinship.ts";
import { type FolderState, STATE_FILE } from "./state-file.ts";

const MARK_SUFFIX = ".millrace-unsettled";

export const NUMBERED_FILE = /^(ckpt-(\d{1,15}))\.(index|data-\d+-of-\d+)$/;

export function markUnsettled(folder: io.PathLike, name: string, options: io.OperationOptions): Promise<void> {
  return io.writeFile(io.joinPath(folder, `${name}${MARK_SUFFIX}`), "", options);
}

/** Deletes the marked checkpoints that are not listed, and the marks. What cannot be deleted stays for the next time. */
export async function settle(folder: io.PathLike, listed: FolderState["checkpoints"]): Promise<void> {
  const files = await io.namesIn(folder);
  const deleteInTurn = async (names: readonly string[]): Promise<void> => {
    for (const name of names) await io.deleteFile(io.joinPath(folder, name));
  };
  for (const mark of files.filter((file) => file.endsWith(MARK_SUFFIX))) {
    const name = mark.slice(0, -MARK_SUFFIX.length);
    const isListed = listed.some((one) => one.name === name);
    await tidyUp(async () => {
      // Another program may have taken the number of a save that died.
      const stays = isListed || (await isForeign(folder, name));
      await deleteInTurn([...(stays ? [] : files.filter((file) => NUMBERED_FILE.exec(file)?.[1] === name)), mark]);
    });
  }
  await deleteInTurn(files.filter((file) => isTemporaryOf(STATE_FILE, file)));
}
