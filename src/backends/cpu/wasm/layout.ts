// The fixed places in linear memory, and the words through which threads share a launch.
//
//   an unused stretch | the arguments of a synchronous launch | the calling thread's scratch | allocations

import { MAX_ARGUMENTS, MAX_SCRATCH_BYTES } from "../../../compiler/vector/code.ts";

/**
 * An access adds its constant offset for free, but without wrapping round, so the rest of the address must not be
 * negative. With nothing stored this low, that holds for every offset below this power of two.
 */
export const UNUSED_LOW_BYTES = 1 << 20;

/** Arguments are float64 numbers. */
export const ARGUMENT_BYTES = Float64Array.BYTES_PER_ELEMENT;

export const ARGUMENTS_ADDRESS = UNUSED_LOW_BYTES;
export const SCRATCH_ADDRESS = ARGUMENTS_ADDRESS + MAX_ARGUMENTS * ARGUMENT_BYTES;
export const FIXED_BYTES = SCRATCH_ADDRESS + MAX_SCRATCH_BYTES;

/** A module that is published for workers: its number, which is erased when it is disposed, then its bytes. */
export const MODULE_HEADER_BYTES = Float64Array.BYTES_PER_ELEMENT;

/** The 32-bit words of a board, on which one thread offers the tiles of a launch to the helpers. */
export const BOARD = {
  /** Tiles that no thread has claimed. Failed claims take it below zero. */
  unclaimed: 0,
  /** Helpers take tiles from the top down and the owner from 0 up, so that each tends to keep its part in cache. */
  top: 1,
  /** The launch. These words stay as they are while any tile is unfinished. */
  module: 2,
  moduleAddress: 3,
  moduleBytes: 4,
  kernel: 5,
  arguments: 6,

  unfinished: 32,
  ownerAsleep: 33,
  /** Set by a helper whose tile threw. */
  failed: 34,
} as const;

/** The 32-bit words of a pool. Each group has its own pair of cache lines. */
export const CONTROL = {
  /** The boards of the thread that owns the pool, and of the worker that drives its asynchronous runs. */
  callerBoard: 0,
  driverBoard: 64,
  sleepers: 128,
  /** What helpers sleep on. It changes before each wake. */
  alarm: 129,
  /** The size of linear memory. */
  pages: 130,
  length: 160,
} as const;

/** How long a thread without work polls before it sleeps. */
export const SPIN_MILLISECONDS = 0.1;
/** Reading the clock costs several times more than looking at a board. */
export const SPINS_PER_CLOCK_READING = 64;
