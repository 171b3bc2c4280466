// What the callbacks around the running code have put in force: one record, which is replaced and never changed.
//
// A field with a type of its own is declared where that type is, by `declare module`, marked internal. Every field
// also has a line in `newRecord`, which says whether a task takes it along.

export interface Ambient {
  /** How many traces are open. */
  readonly traceDepth?: number;
  /** How many of those are of custom gradients. */
  readonly gradientTraceDepth?: number;
  /** The function that is being traced for a second or later time. */
  readonly retracing?: string;
  /** The number of the outermost differentiation. */
  readonly gradientPass?: number;
}

/** Every record comes from this literal, so all have one shape, and a copy takes a fifth of the time of a spread. */
function newRecord(work: Ambient, caller: Ambient): Ambient {
  return {
    // These say how work is to be done, so they hold until it has ended.
    choices: work.choices,
    limits: work.limits,
    recording: work.recording,
    // These belong to a call that is on the stack, which a task may outlive.
    interpreter: caller.interpreter,
    scope: caller.scope,
    compilation: caller.compilation,
    layerCall: caller.layerCall,
    enclosingCall: caller.enclosingCall,
    penalties: caller.penalties,
    callObserver: caller.callObserver,
    component: caller.component,
    cacheStep: caller.cacheStep,
    settingsMet: caller.settingsMet,
    traceDepth: caller.traceDepth,
    gradientTraceDepth: caller.gradientTraceDepth,
    retracing: caller.retracing,
    gradientPass: caller.gradientPass,
  } satisfies Record<keyof Ambient, unknown>;
}

let current = newRecord({}, {});

export function ambient(): Ambient {
  return current;
}

/** The record for a task that starts now, and may go on after its caller has returned. */
export const ambientForTask = (): Ambient => newRecord(current, {});

export const ambientWith = (changes: Ambient): Ambient => Object.assign(newRecord(current, current), changes);

/** Runs a synchronous callback under a record that one of the functions above gave. */
export function underAmbient<T>(record: Ambient, run: () => T): T {
  const outer = current;
  current = record;
  try {
    return run();
  } finally {
    current = outer;
  }
}

/** Runs a synchronous callback with some fields changed. One that is given as undefined is cleared. */
export const withAmbient = <T>(changes: Ambient, run: () => T): T => underAmbient(ambientWith(changes), run);
