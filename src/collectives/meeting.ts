// Where the members of a collective meet within this process. The last to arrive combines what all have brought, in the
// order of their ranks, and the others share its result.

import { ambient } from "../core/ambient.ts";
import { getOrCreate } from "../core/arrays.ts";
import { cancelled, failedPrecondition, invalidArgument } from "../core/errors.ts";
import { type Step, type Task, unlessAborted } from "../core/task.ts";
import type { Tensor } from "../core/tensor.ts";
import type { Turns } from "../core/turns.ts";

export interface Attendance {
  /** Names the collective: its group and instance. */
  readonly key: string;
  readonly groupSize: number;
  /** What all members must agree on, in words. */
  readonly terms: string;
  /** Borrowed. */
  readonly contribution: Tensor | undefined;
  /** The caller owns the result. */
  combine(contributions: readonly Tensor[]): Task<Tensor>;
}

class Meeting {
  /** By the members' ranks. */
  readonly arrivals = new Map<string, Tensor | undefined>();
  outcome: { readonly result: Tensor } | { readonly error: unknown } | undefined = undefined;
  present = 0;
  private readonly listeners: (() => void)[] = [];

  constructor(readonly terms: string) {}

  readonly ending: Step = {
    isBlocked: () => !this.outcome,
    start: () => undefined,
    run: () => {
      if (this.outcome) return;
      throw failedPrecondition(
        "it would wait for the other members of its group. Run it on a ParallelDevice, or in a callAsync on each device.",
      );
    },
    runAsync: async (signal) => {
      if (!this.outcome) await unlessAborted(new Promise<void>((resolve) => this.listeners.push(resolve)), signal);
    },
  };

  end(outcome: NonNullable<Meeting["outcome"]>): void {
    this.outcome ??= outcome;
    for (const notify of this.listeners) notify();
  }
}

/** The meetings that still lack members, oldest first under each key. */
type Agenda = Map<string, Meeting[]>;

/** A component of a parallel device meets only those of the same call, so concurrent calls cannot mix. */
export interface Component {
  readonly agenda: Agenda;
  readonly rank: string;
  /** Those of the parallel device. */
  readonly turns: Turns;
}

const PROCESS_AGENDA: Agenda = new Map();

/** @internal */
declare module "../core/ambient.ts" {
  interface Ambient {
    /** What the running task's collectives meet as. */
    readonly component?: Component;
  }
}

/** Made on first use, since loading the collation tables takes 8 ms. */
let collator: Intl.Collator | undefined;

function byRank(a: string, b: string): number {
  collator ??= new Intl.Collator("en", { numeric: true });
  return collator.compare(a, b);
}

/** Outside a parallel device, a member's rank is the name of its device. The caller owns the result. */
export function* meet(deviceName: string, attendance: Attendance): Task<Tensor> {
  const { key, groupSize, terms, contribution } = attendance;
  const { component } = ambient();
  const { agenda, rank } = component ?? { agenda: PROCESS_AGENDA, rank: deviceName };
  const open = getOrCreate(agenda, key, () => []);
  const meeting = open.find(({ arrivals }) => !arrivals.has(rank)) ?? open[open.push(new Meeting(terms)) - 1];
  const close = (): void => {
    if (open.includes(meeting)) open.splice(open.indexOf(meeting), 1);
    if (open.length === 0 && agenda.get(key) === open) agenda.delete(key);
  };
  meeting.arrivals.set(rank, contribution);
  meeting.present++;
  try {
    if (terms !== meeting.terms) throw invalidArgument(`one member has ${meeting.terms}, but another has ${terms}.`);
    if (meeting.arrivals.size < groupSize) {
      // Outside a parallel device, only the event loop can bring the others.
      yield component ? meeting.ending : { ...meeting.ending, start: undefined };
    } else {
      close();
      const ranked = [...meeting.arrivals].sort(([a], [b]) => byRank(a, b));
      meeting.end({ result: yield* attendance.combine(ranked.flatMap(([, brought]) => brought?.hold() ?? [])) });
    }
    if (meeting.outcome && "result" in meeting.outcome) return meeting.outcome.result.alias();
    throw meeting.outcome?.error;
  } catch (error) {
    close();
    meeting.end({ error: cancelled("another member of the group failed or was cancelled.", { cause: error }) });
    throw error;
  } finally {
    if (--meeting.present === 0 && meeting.outcome && "result" in meeting.outcome) meeting.outcome.result.dispose();
  }
}
