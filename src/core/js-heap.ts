// A full JavaScript heap ends the process, and so does an array that grows too long: neither can be caught. So whatever
// makes objects in proportion to its data first claims an estimate of their size. A claim is held against what the heap
// holds at that moment, so nothing is given back, and the errors of the estimates do not add up.

import { MillraceError, messageOf, resourceExhausted } from "./errors.ts";

// What V8 takes on a 64-bit machine, each with the reference to it.
/** An array that grows keeps its old items for a moment, beside room for half as many again. */
const GROWTH_BYTES = 12;
/** An item of an array that is pushed to. */
export const ITEM_BYTES = 8 + GROWTH_BYTES;
export const BIGINT_BYTES = 32;
/** An array, beside its items. */
export const ARRAY_BYTES = 56;
/** An entry of a Map or a Set, while its table doubles. */
export const ENTRY_BYTES = 100;
/** A Uint8Array on part of another's buffer. */
export const VIEW_BYTES = 104;
/** A Uint8Array with a buffer of its own. */
export const STRING_BYTES = 216;
/** A tensor and its storage, without the elements. */
export const TENSOR_BYTES = 256;

/** V8 ends the process when an array of 112 million items is pushed to. */
const MAX_ARRAY_LENGTH = 100_000_000;

const MEGABYTE = 2 ** 20;
/** Looking at the heap takes half a microsecond, so small claims are added up first. */
const BYTES_BETWEEN_LOOKS = MEGABYTE / 2;
/** Allows for what an estimate leaves out. */
const SAFETY_FACTOR = 1.25;
/** Shares of the heap. The gap between them keeps a heap that is nearly full from being collected at every look. */
const COLLECT_ABOVE = 0.875;
const REFUSE_ABOVE = 0.85;
/** Where the engine does not tell its limit. */
const ASSUMED_LIMIT = 4096 * MEGABYTE;

const SMALLER_BATCHES = "Work in smaller batches";

interface Heap {
  readonly limit: number;
  /** With the garbage. */
  used(): number;
  collect(): void;
}

const MOST_NEW_SPACE = 192 * MEGABYTE;

/** What lasting objects may take. V8's own figure includes the space of new objects, and does not say how much that is. */
function oldSpaceOf(reported: number): number {
  const flags = `${process.env.NODE_OPTIONS} ${process.execArgv.join(" ")}`;
  const flag = [...flags.matchAll(/--max[-_]old[-_]space[-_]size[= ]([1-9]\d*)/g)].at(-1)?.[1];
  const chosen = Number(flag ?? process.getBuiltinModule("node:worker_threads").resourceLimits.maxOldGenerationSizeMb);
  return chosen * MEGABYTE < reported ? chosen * MEGABYTE : reported - Math.min(reported / 10, MOST_NEW_SPACE);
}

function nodeHeap(): Heap {
  const v8 = process.getBuiltinModule("node:v8");
  let collectGarbage = globalThis.gc;
  return {
    limit: oldSpaceOf(v8.getHeapStatistics().heap_size_limit),
    used: () => v8.getHeapStatistics().used_heap_size,
    collect() {
      if (!collectGarbage) {
        v8.setFlagsFromString("--expose-gc");
        collectGarbage = process.getBuiltinModule("node:vm").runInNewContext("globalThis.gc");
        v8.setFlagsFromString("--no-expose-gc");
      }
      // V8 also ends the process after a few collections in a row that free little, as those of retries would be.
      v8.setFlagsFromString("--no-detect-ineffective-gcs-near-heap-limit");
      collectGarbage?.();
      v8.setFlagsFromString("--detect-ineffective-gcs-near-heap-limit");
    },
  };
}

/** Browsers, Deno and Bun cannot both tell the garbage and collect it, so there each claim is judged alone. */
function openHeap(): Heap {
  const { node, deno, bun } = globalThis.process?.versions ?? {};
  try {
    const opened = node && !deno && !bun ? nodeHeap() : undefined;
    if (opened && opened.limit > 0) return opened;
  } catch {
    // Other hosts call themselves Node too, and have only stubs for these modules.
  }
  return { limit: ASSUMED_LIMIT, used: () => 0, collect() {} };
}

let heap: Heap | undefined;
let claimedSinceLook = 0;

function fitsWithGarbage(bytes: number): boolean {
  claimedSinceLook = 0;
  heap ??= openHeap();
  return heap.used() + bytes * SAFETY_FACTOR <= COLLECT_ABOVE * heap.limit;
}

function collectOrRefuse(bytes: number, remedy: string): void {
  heap ??= openHeap();
  const needed = bytes * SAFETY_FACTOR;
  if (needed < REFUSE_ABOVE * heap.limit) heap.collect();
  const used = heap.used();
  if (used + needed <= REFUSE_ABOVE * heap.limit) return;
  const [more, inUse, limit] = [needed, used, heap.limit].map((size) => Math.ceil(size / MEGABYTE));
  throw resourceExhausted(
    `the JavaScript heap has no room for ${more} MB more: ${inUse} of its ${limit} MB are in use. ` +
      `${remedy}, or raise Node's --max-old-space-size.`,
  );
}

/** Call it before making objects of about so many bytes. */
export function claimHeap(bytes: number, remedy = "Work in smaller batches, keep fewer tensors"): void {
  claimedSinceLook += bytes;
  if (claimedSinceLook >= BYTES_BETWEEN_LOOKS && !fitsWithGarbage(bytes)) collectOrRefuse(bytes, remedy);
}

/** For a size that takes time to measure, which is done only if `most` might not fit. */
export function claimHeapUpTo(most: number, measure: () => number): void {
  if (most < BYTES_BETWEEN_LOOKS) claimHeap(most);
  else if (!fitsWithGarbage(most)) claimHeap(measure());
}

export function checkArrayLength(length: number, remedy = SMALLER_BATCHES): void {
  if (length <= MAX_ARRAY_LENGTH) return;
  throw resourceExhausted(`cannot make an array of ${length} items: the limit is ${MAX_ARRAY_LENGTH}. ${remedy}.`);
}

/** Call it before putting `count` items in an array. `bytesEach` is all that is made for one. Gives the count. */
export function claimItems(count: number, bytesEach = ITEM_BYTES): number {
  checkArrayLength(count);
  claimHeap(count * bytesEach);
  return count;
}

/** An array may be this long before its growth is worth a claim of its own. */
export const SHORT_ARRAY = 1024;

/** Pushes to an array whose length is not known beforehand. `bytes` is all that was made for the item. */
export function append<T>(items: T[], item: T, bytes = ITEM_BYTES): void {
  if (items.push(item) % SHORT_ARRAY === 0) {
    checkArrayLength(items.length);
    claimHeap(items.length * GROWTH_BYTES);
  }
  claimHeap(bytes);
}

/** How engines refuse an array, a buffer, a string, a Map or a Set that is too large. */
const TOO_LARGE =
  /^(Invalid (array|string|array buffer) length|Invalid typed array length: \d|Array buffer allocation failed|(Map|Set) maximum size|Cannot create a string longer|Out of memory)/i;

/** Runs the callback, and throws RESOURCE_EXHAUSTED in place of the engine's refusal of something too large. */
export function withinEngineLimits<T>(run: () => T, remedy = SMALLER_BATCHES): T {
  try {
    return run();
  } catch (cause) {
    throw typedIfEngineLimit(cause, remedy);
  }
}

export function typedIfEngineLimit(cause: unknown, remedy = SMALLER_BATCHES): unknown {
  if (cause instanceof MillraceError || !TOO_LARGE.test(messageOf(cause))) return cause;
  return resourceExhausted(`JavaScript cannot hold so much (${messageOf(cause)}). ${remedy}.`, { cause });
}
