// What a user may say about threads, and its checking.

import { checkOptions, type OptionRules } from "../../core/options.ts";
import { is, type Rule } from "../../core/rules.ts";

/** The threads that share a kernel. All but `count` matter only on native targets. */
export interface ThreadOptions {
  /** How many, the calling thread included. By default `MILLRACE_THREADS`, or else the cores that we may use. */
  readonly count?: number;
  /** The bytes of stack of each thread that Millrace starts. The default, 0, leaves it to the system. */
  readonly stackSize?: number;
  /** The bytes of the inaccessible guard below each such stack. The default, 0, leaves it to the system. */
  readonly guardSize?: number;
  /** Keeps the threads that Millrace starts on the cores of this NUMA node. The default, -1, lets them run anywhere. */
  readonly numaNode?: number;
}

export type ThreadAttributes = Required<Omit<ThreadOptions, "count">>;

export const DEFAULT_THREAD_ATTRIBUTES: ThreadAttributes = { stackSize: 0, guardSize: 0, numaNode: -1 };

export const MOST_THREADS = 256;
/** The C library's minimum on ARM64, which is the highest. */
const SMALLEST_STACK_BYTES = 128 * 1024;
const LARGEST_STACK_BYTES = 2 ** 30;
const HIGHEST_NUMA_NODE = 1023;

export function stackSizeRule(least: number): Rule {
  const size = is.integer(least, LARGEST_STACK_BYTES);
  return is.satisfying(`0 or ${size.wanted()}`, (value) => value === 0 || size.accepts(value));
}

export const THREAD_RULES: OptionRules<ThreadOptions> = {
  count: is.integer(1, MOST_THREADS),
  stackSize: stackSizeRule(SMALLEST_STACK_BYTES),
  guardSize: is.integer(0, LARGEST_STACK_BYTES),
  numaNode: is.integer(-1, HIGHEST_NUMA_NODE),
};

/** Fills in the defaults, but for the count's, which depends on the machine. A number alone is a count. */
export function checkThreadOptions(given: number | ThreadOptions = {}): ThreadOptions & ThreadAttributes {
  const options = typeof given === "number" ? { count: given } : given;
  const {
    count,
    stackSize = DEFAULT_THREAD_ATTRIBUTES.stackSize,
    guardSize = DEFAULT_THREAD_ATTRIBUTES.guardSize,
    numaNode = DEFAULT_THREAD_ATTRIBUTES.numaNode,
  } = checkOptions<ThreadOptions>("threads", options, THREAD_RULES);
  return { count, stackSize, guardSize, numaNode };
}
