// The C functions that count a hold on shared memory up and down.

import type { System } from "./architecture.ts";
import { Label } from "./code-buffer.ts";
import { HOLD } from "./foreign-memory.ts";
import type { RoutineWriter, Word } from "./routine-writer.ts";

/** Calls need the stack to be a multiple of this. */
const STACK_ALIGNMENT = 16;

const hold = (field: keyof typeof HOLD): Word => ({ base: "first", offset: HOLD[field] });
const SAVED_FINISH: Word = { base: "stack", offset: 0 };

/** Code that may lie anywhere, and the offsets of its C functions, which take the address of a hold. */
interface HoldCode {
  readonly bytes: Uint8Array;
  readonly retain: number;
  readonly release: number;
}

export function assembleHolds(w: RoutineWriter, system: System): HoldCode {
  const done = new Label();
  const retain = w.length;
  w.move("a", 1);
  w.fetchAndAdd(hold("count"), "a");
  w.place(done);
  w.return();

  const release = w.length;
  w.move("a", -1);
  w.fetchAndAdd(hold("count"), "a");
  w.jumpIf("a", "!=", 1, done);
  w.save();
  w.add("stack", -STACK_ALIGNMENT);
  w.load("kept", hold("argument"));
  w.load("a", hold("finish"));
  w.store(SAVED_FINISH, "a");
  w.move("a", system.symbol("free"));
  w.call("a");
  w.move("first", "kept");
  w.load("a", SAVED_FINISH);
  w.add("stack", STACK_ALIGNMENT);
  w.restore();
  // A jump, so that a chain of holds of any length takes no stack.
  w.tailCall("a");
  return { bytes: w.finish(), retain, release };
}
