// Starts POSIX threads with a chosen stack, guard and NUMA node.

import type { LibraryHandle } from "koffi";
import { getOrCreate } from "../../../core/arrays.ts";
import { invalidArgument } from "../../../core/errors.ts";
import type { ThreadAttributes } from "../thread-options.ts";
import type { StartThread } from "./architecture.ts";

/** Room for a pthread_attr_t of any C library. */
const ATTRIBUTE_WORDS = 16;
const THREAD_NAME = "millrace-pool";

/** The bits of a cpu_set_t, from the kernel's notation, such as "0-3,8". */
export function cpuSetOf(list: string): Uint8Array {
  const bytes: number[] = [];
  for (const [, first, last = first] of list.matchAll(/(\d+)(?:-(\d+))?/g)) {
    for (let cpu = Number(first); cpu <= Number(last); cpu++) bytes[cpu >> 3] |= 1 << (cpu & 7);
  }
  return Uint8Array.from(bytes);
}

function cpuSetOfNode(node: number): Uint8Array {
  const { readFileSync } = process.getBuiltinModule("node:fs");
  let cpus: Uint8Array;
  try {
    cpus = cpuSetOf(readFileSync(`/sys/devices/system/node/node${node}/cpulist`, "latin1"));
  } catch (cause) {
    throw invalidArgument(`threads: this machine has no NUMA node ${node}.`, { cause });
  }
  if (cpus.length === 0) throw invalidArgument(`threads: NUMA node ${node} has no cores.`);
  return cpus;
}

export function bindCallingThread(host: LibraryHandle, numaNode: number): void {
  const cpus = cpuSetOfNode(numaNode);
  host.func("int sched_setaffinity(int, size_t, void *)")(0, cpus.length, cpus);
}

export function threadStarter(host: LibraryHandle, { stackSize, guardSize, numaNode }: ThreadAttributes): StartThread {
  const cpus = numaNode < 0 ? undefined : cpuSetOfNode(numaNode);
  const declared = new Map<string, (...args: unknown[]) => number>();
  const call = (declaration: string, ...args: unknown[]): number =>
    getOrCreate(declared, declaration, () => host.func(declaration))(...args);
  return (routine, argument) => {
    const [attributes, handle] = [new BigUint64Array(ATTRIBUTE_WORDS), new BigUint64Array(1)];
    call("int pthread_attr_init(void *)", attributes);
    if (stackSize > 0) call("int pthread_attr_setstacksize(void *, size_t)", attributes, stackSize);
    if (guardSize > 0) call("int pthread_attr_setguardsize(void *, size_t)", attributes, guardSize);
    const error = call("int pthread_create(void *, void *, int64, int64)", handle, attributes, routine, argument);
    call("int pthread_attr_destroy(void *)", attributes);
    if (error !== 0) return undefined;
    call("int pthread_setname_np(uint64, const char *)", handle[0], THREAD_NAME);
    if (cpus) call("int pthread_setaffinity_np(uint64, size_t, void *)", handle[0], cpus.length, cpus);
    return handle[0];
  };
}
