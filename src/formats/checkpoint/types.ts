// The options and results of the checkpoint functions.

/** For `saveCheckpoint`. */
export interface SaveCheckpointOptions {
  /** How many of the newest checkpoints of this state stay in the folder. 5 by default; `Infinity` keeps all. */
  keep?: number;
  /** JSON data that a restore gives back, such as the position in the examples. */
  metadata?: unknown;
  /** Stops the work with CANCELLED, or with DEADLINE_EXCEEDED if it came from `AbortSignal.timeout`. */
  signal?: AbortSignal;
}

/** For `restoreCheckpoint`. */
export interface RestoreCheckpointOptions {
  /** Accepts saved values within the given objects that have no variable to go to. */
  allowUnused?: boolean;
  /** Whether `tf.random` goes on from where it was at the save. True by default. */
  random?: boolean;
  /** Stops the work with CANCELLED, or with DEADLINE_EXCEEDED if it came from `AbortSignal.timeout`. */
  signal?: AbortSignal;
}

/** What `restoreCheckpoint` gives. */
export interface RestoredCheckpoint {
  /** The prefix of its files, such as `runs/a/ckpt-3`. */
  readonly path: string;
  /** What `saveCheckpoint` was given. */
  readonly metadata: unknown;
}

/** For `readCheckpoint`. */
export interface ReadCheckpointOptions {
  /** By default, all whose dtype Millrace has. */
  keys?: readonly string[];
  /** Stops the work with CANCELLED, or with DEADLINE_EXCEEDED if it came from `AbortSignal.timeout`. */
  signal?: AbortSignal;
}
