// The fixed places in linear memory: an unused stretch, then the calling thread's frame. Allocations follow.

import { MAX_ARGUMENTS, MAX_SCRATCH_BYTES } from "../../compiler/vector/code.ts";

/**
 * An access adds its constant offset for free, but without wrapping round, so the rest of the address must not be
 * negative. With nothing stored this low, that holds for every offset below this power of two.
 */
export const UNUSED_LOW_BYTES = 1 << 20;

/** A frame is what one thread needs to call kernels: their arguments as float64 numbers, then scratch memory. */
export const FRAME_SCRATCH_OFFSET = MAX_ARGUMENTS * Float64Array.BYTES_PER_ELEMENT;

export const FRAME_ADDRESS = UNUSED_LOW_BYTES;

export const FIXED_BYTES = FRAME_ADDRESS + FRAME_SCRATCH_OFFSET + MAX_SCRATCH_BYTES;
