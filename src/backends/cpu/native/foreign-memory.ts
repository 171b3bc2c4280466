// Memory that Millrace shares with other libraries in the process.
//
// Its lifetime is kept in a hold: a counted block from malloc. Generated code changes the count, so any thread may let
// go of a hold at any time, even after the JavaScript thread that made it has ended.

/** A hold's 64-bit fields. They follow room for a DLManagedTensor, so that releasing a hold can be its deleter. */
export const HOLD = {
  count: 64,
  /** When the count reaches zero, the hold is freed, and then this C function is called with `argument`. */
  finish: 72,
  argument: 80,
} as const;

export const HOLD_BYTES = 88;

/** TensorFlow aborts the process on data that is less aligned. */
export const SHARED_ALIGNMENT = 64;

export interface ForeignMemory {
  /** Whether this JavaScript thread's ArrayBuffers last until the process ends. A worker's go when it does. */
  readonly isMainThread: boolean;
  /** The addresses of the C functions that free a block and that release a hold. */
  readonly functions: { readonly free: number; readonly release: number };
  /** A block that `free` takes, aligned for sharing. Throws RESOURCE_EXHAUSTED. */
  allocate(byteLength: number): number;
  addressOf(buffer: ArrayBuffer): number;
  isMapped(address: number, byteLength: number): boolean;
  read(address: number, byteLength: number): DataView;
  write(address: number, bytes: ArrayBufferView): void;
  /** The memory itself, which the buffer does not keep alive. */
  view(address: number, byteLength: number): ArrayBuffer;
  retain(hold: number): void;
  release(hold: number): void;
  /** Has the hold released if this worker ends, even by `terminate()`. Returns a function that undoes this. */
  releaseAtThreadEnd(hold: number): () => void;
  /** A timer that does not keep the process alive. */
  runLater(milliseconds: number, run: () => void): void;
}
