// CRC-32C by the processor's own instruction.

import type { RoutineWriter, Word } from "./routine-writer.ts";

const request = (position: number): Word => ({ base: "first", offset: 8 * position });

export function assembleCrc32c(w: RoutineWriter): Uint8Array {
  const [position, end, state, word] = ["second", "a", "b", "c"] as const;
  w.load(position, request(0));
  w.load(end, request(1));
  w.load(state, request(2));
  const nextWord = w.place();
  w.load(word, { base: position, offset: 0 });
  w.addToCrc32c(state, word);
  w.add(position, 8);
  w.jumpIf(position, "<", end, nextWord);
  w.store(request(2), state);
  w.return();
  return w.finish();
}
