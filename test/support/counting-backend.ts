// A back end that counts what the runtime asks of it, so that tests of memory need not measure the process.

import { setRootInterpreter } from "../../src/core/dispatch.ts";
import { ImmediateInterpreter } from "../../src/devices/immediate.ts";

/**
 * Makes it the default device's. `live` is the bytes of arenas, kept results and variables that have not been released,
 * and `runs` and `loads` count lists of kernels.
 */
export function useCountingBackend(backend) {
  const pinned = [];
  const live = () => pinned.reduce((bytes, { count, byteLength }) => bytes + (count > 0 ? byteLength : 0), 0);
  const counts = { runs: 0, loads: 0, pinned, live };
  const memory = {
    allocate: (...args) => backend.memory.allocate(...args),
    allocatePinned: (...args) => pinned[pinned.push(backend.memory.allocatePinned(...args)) - 1],
    allocateTogether: (byteLengths) => {
      const storages = backend.memory.allocateTogether(byteLengths);
      pinned.push(...storages);
      return storages;
    },
    returning: (release) => backend.memory.returning(release),
    pin: (storage) => backend.memory.pin(storage),
    unpin: (storage) => backend.memory.unpin(storage),
  };
  const counted = (run) => (slots) => {
    counts.runs++;
    return run(slots);
  };
  const load = (...args) => {
    counts.loads++;
    const routine = backend.load(...args);
    return { ...routine, run: counted(routine.run), runAsync: counted(routine.runAsync) };
  };
  const loadProcedure = (launch) => backend.loadProcedure(launch);
  setRootInterpreter(new ImmediateInterpreter(() => ({ ...backend, memory, load, loadProcedure })));
  return counts;
}
