// Computes tiny results while a function is traced. Evaluating one takes far less time than generating code for it.

import type { Backend } from "../backends/backend.ts";
import { referenceBackend } from "../backends/reference/backend.ts";
import { getOrCreate } from "../core/arrays.ts";
import { INEXACT } from "../core/dtype.ts";
import type { Attrs, Op } from "../core/op.ts";
import { runTask } from "../core/task.ts";
import type { Tensor } from "../core/tensor.ts";
import { unplaced } from "../devices/choices.ts";
import { immediate } from "../devices/immediate.ts";
import { LocalDevice } from "../devices/local-device.ts";

const evaluators = new WeakMap<Backend, LocalDevice>();

/** The inputs are on the host, and so are the results, whichever device is current. */
export function foldOp(op: Op, inputs: readonly Tensor[], attrs: Attrs): Tensor[] {
  const { host } = immediate().defaultContext;
  const evaluator = getOrCreate(evaluators, host.backend, ({ memory }) => {
    return new LocalDevice(host.name, { open: () => referenceBackend(memory) });
  });
  // Targets differ on floats, so only the one that would run the op gives its answer.
  const device = inputs.some(({ dtype }) => INEXACT.includes(dtype)) ? host : evaluator;
  return unplaced(() => runTask(device.runOp(op, inputs, attrs)));
}
