// The program of a worker thread. It is text, so that it needs no file of its own and no bundler rewrites it.
//
// A worker has one of two roles. A helper takes tiles from the boards, for ever. A driver is sent whole lists of
// launches, and does for each what `WasmPool.share` does on the calling thread.
//
// Helpers never return to their event loop, so they read modules from linear memory rather than from messages. V8
// recognises the bytes, and gives every thread the same machine code.

import { WORTH_WAKING_NANOSECONDS } from "../work-sharing.ts";
import { BOARD, CONTROL, MODULE_HEADER_BYTES, SPIN_MILLISECONDS, SPINS_PER_CLOCK_READING } from "./layout.ts";

/** The first message to a worker. */
export interface WorkerSetUp {
  readonly role: "helper" | "driver";
  readonly memory: WebAssembly.Memory;
  readonly control: Int32Array;
  readonly scratch: number;
}

/** The later messages to a driver are arrays of these. */
export interface DrivenLaunch {
  /** The words of the board from `module` on. */
  readonly words: readonly number[];
  readonly tiles: number;
  /** Zero if it is not worth sharing. */
  readonly sharedNanoseconds: number;
}

/** A driver says this once it has started, and after each list. */
export interface DriverReport {
  readonly failed: boolean;
}

/** Given a function that sends a message, it returns the function that receives them. */
export const WORKER_SOURCE = `(send) => {
  let memory, control, scratch;
  let pages = 0;
  const modules = new Map();

  function instantiate(number, address, length) {
    const { buffer } = memory;
    const view = new DataView(buffer);
    for (const [known, module] of modules) if (view.getFloat64(module.address, true) !== known) modules.delete(known);
    const bytes = new Uint8Array(buffer, address + ${MODULE_HEADER_BYTES}, length).slice();
    const { exports } = new WebAssembly.Instance(new WebAssembly.Module(bytes), { machine: { memory } });
    modules.set(number, { address, exports });
    return modules.get(number);
  }

  function kernelOn(board) {
    // Growing by nothing is what tells this thread for certain that another has grown the memory.
    if (control[${CONTROL.pages}] > pages) pages = memory.grow(0);
    const number = control[board + ${BOARD.module}] >>> 0;
    const { exports } = modules.get(number) ??
      instantiate(number, control[board + ${BOARD.moduleAddress}] >>> 0, control[board + ${BOARD.moduleBytes}]);
    return exports[control[board + ${BOARD.kernel}]];
  }

  const hasTiles = (board) => Atomics.load(control, board + ${BOARD.unclaimed}) > 0;
  const claim = (board) => Atomics.sub(control, board + ${BOARD.unclaimed}, 1) > 0;
  const hasWork = () => hasTiles(${CONTROL.callerBoard}) || hasTiles(${CONTROL.driverBoard});

  function spinUntil(isDone) {
    const end = performance.now() + ${SPIN_MILLISECONDS};
    for (let spins = 1; !isDone(); spins++) {
      if (spins % ${SPINS_PER_CLOCK_READING} === 0 && performance.now() > end) return false;
    }
    return true;
  }

  function work(board, nextTile) {
    let claimed = 0;
    for (let kernel; claim(board); claimed++) {
      try {
        kernel ??= kernelOn(board);
        kernel(control[board + ${BOARD.arguments}], scratch, nextTile(board, claimed));
      } catch {
        Atomics.store(control, board + ${BOARD.failed}, 1);
      }
    }
    const isLast = claimed > 0 && Atomics.sub(control, board + ${BOARD.unfinished}, claimed) === claimed;
    if (isLast && Atomics.load(control, board + ${BOARD.ownerAsleep})) Atomics.notify(control, board + ${BOARD.unfinished});
  }

  const fromTop = (board) => Atomics.sub(control, board + ${BOARD.top}, 1) - 1;
  const fromBottom = (board, claimed) => claimed;

  function helpOrSleep() {
    if (spinUntil(hasWork)) {
      work(hasTiles(${CONTROL.callerBoard}) ? ${CONTROL.callerBoard} : ${CONTROL.driverBoard}, fromTop);
      return;
    }
    const alarm = Atomics.load(control, ${CONTROL.alarm});
    Atomics.add(control, ${CONTROL.sleepers}, 1);
    if (!hasWork()) Atomics.wait(control, ${CONTROL.alarm}, alarm);
    Atomics.sub(control, ${CONTROL.sleepers}, 1);
  }

  function drive(launches) {
    const board = ${CONTROL.driverBoard};
    const unfinished = () => Atomics.load(control, board + ${BOARD.unfinished});
    let missed = 0;
    for (const { words, tiles, sharedNanoseconds } of launches) {
      control.set(words, board + ${BOARD.module});
      control[board + ${BOARD.top}] = control[board + ${BOARD.unfinished}] = tiles;
      Atomics.store(control, board + ${BOARD.unclaimed}, tiles);
      if (Atomics.load(control, ${CONTROL.sleepers}) > 0) missed += sharedNanoseconds;
      if (missed >= ${WORTH_WAKING_NANOSECONDS}) {
        missed = 0;
        Atomics.add(control, ${CONTROL.alarm}, 1);
        Atomics.notify(control, ${CONTROL.alarm}, tiles - 1);
      }
      work(board, fromBottom);
      if (!spinUntil(() => unfinished() === 0)) {
        Atomics.store(control, board + ${BOARD.ownerAsleep}, 1);
        for (let left; (left = unfinished()) > 0; ) Atomics.wait(control, board + ${BOARD.unfinished}, left);
        Atomics.store(control, board + ${BOARD.ownerAsleep}, 0);
      }
      if (Atomics.exchange(control, board + ${BOARD.failed}, 0)) return { failed: true };
    }
    return { failed: false };
  }

  return (message) => {
    if (control) return send(drive(message));
    ({ memory, control, scratch } = message);
    while (message.role === "helper") helpOrSleep();
    send({ failed: false });
  };
}`;
