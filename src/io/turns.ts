// Keeps the saves to one path in the order of their calls, so that a slow one never lands on top of a later one.

import { type PathLike, toPath } from "./paths.ts";

/** By path, the last save that this thread has begun and not ended. */
const savesUnderWay = new Map<string, Promise<void>>();

export async function inTurn(given: PathLike, start: () => Promise<void>): Promise<void> {
  const path = toPath(given);
  const save = savesUnderWay.get(path)?.then(start, start) ?? start();
  savesUnderWay.set(path, save);
  try {
    await save;
  } finally {
    if (savesUnderWay.get(path) === save) savesUnderWay.delete(path);
  }
}
