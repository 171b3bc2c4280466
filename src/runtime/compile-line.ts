// The compiling of one device. It is done in slices, by one call at a time, so the event loop is held up no longer by a
// thousand cold calls than by one. Calls that need no compiling pass it by.

import { type Key, KeyedCache } from "../core/keyed-cache.ts";
import { Pacer } from "../core/pacer.ts";
import type { Sliced } from "../core/sliced.ts";
import { type Task, waitForTurn } from "../core/task.ts";
import { Turns } from "../core/turns.ts";

const MOST_UNFINISHED = 4;

export class CompileLine {
  private readonly turns = new Turns(true);
  private readonly pacer = new Pacer(this.turns);
  /** Whoever next needs one goes on with it. Otherwise calls with a short timeout would never get their program. */
  private readonly unfinished = new KeyedCache<Sliced<void>>(MOST_UNFINISHED);

  /**
   * Gives what `find` does, once that is there.
   * @param begin Gives the work that puts it there, in its last slice.
   */
  *obtain<T>(key: Key, find: () => T | undefined, begin: () => Sliced<void>): Task<T> {
    yield waitForTurn(this.turns);
    for (;;) {
      const found = find();
      if (found !== undefined) return found;
      if (this.pacer.isDue) yield* this.pacer.pause();
      else this.advance(key, this.unfinished.get(key) ?? begin());
    }
  }

  dropWhere(test: (key: Key) => boolean): void {
    this.unfinished.evictWhere(test);
  }

  private advance(key: Key, work: Sliced<void>): void {
    this.unfinished.delete(key);
    while (!work.next().done) {
      if (!this.pacer.isDue) continue;
      this.unfinished.set(key, work);
      return;
    }
  }
}
