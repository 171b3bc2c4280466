// The immediate interpreter: the bottom of every stack of interpreters that computes rather than traces. It hands each
// op to a device or to an executor.

import type { Backend } from "../backends/backend.ts";
import { ambient } from "../core/ambient.ts";
import { type RootInterpreter, rootInterpreter, setRootInterpreter } from "../core/dispatch.ts";
import type { DType } from "../core/dtype.ts";
import { locate } from "../core/errors.ts";
import { isCallOp } from "../core/graph.ts";
import type { Attrs, Op } from "../core/op.ts";
import { checkNoSurplus } from "../core/options.ts";
import { track } from "../core/scope.ts";
import type { Shape } from "../core/shape.ts";
import { runTask, runTaskAsync } from "../core/task.ts";
import type { Tensor } from "../core/tensor.ts";
import { allocateTensor } from "../runtime/host.ts";
import { currentChoices, requireNotStopped, signalOfCall, unplaced } from "./choices.ts";
import { Context } from "./context.ts";
import type { OpCall } from "./device.ts";
import { areExecutorsIdle, finishQueuedWrites } from "./executor.ts";
import { chooseDevice, type Placement, placementOf, runPlaced } from "./placement.ts";

function haveNoHome(tensors: readonly Tensor[]): boolean {
  for (const tensor of tensors) if (tensor.home) return false;
  return true;
}

const usesResources = ({ inputs }: OpCall): boolean => inputs.some(({ dtype }) => dtype === "resource");

export class ImmediateInterpreter implements RootInterpreter {
  readonly kind = "immediate";
  readonly defaultContext = new Context();

  /** @param openBackend Gives the default context's CPU devices another back end than the machine's best. */
  constructor(openBackend?: () => Backend) {
    this.defaultContext.openBackend = openBackend;
    this.defaultContext.host.isDefault = true;
  }

  /** The elements are on the host. A device that keeps its own form of them makes it when an op needs it. */
  allocate(dtype: DType, shape: Shape): Tensor {
    const { context = this.defaultContext, device = context.defaultDevice } = currentChoices();
    const tensor = allocateTensor(context.host.backend.memory, dtype, shape);
    const home = (device && context.findDevice(device)) || context.host;
    if (home !== this.defaultContext.host) tensor.home = home;
    return track(tensor);
  }

  execute(op: Op, inputs: readonly Tensor[], attrs: Attrs): Tensor[] {
    const { isPlain, host } = this.defaultContext;
    try {
      const outputs =
        isPlain && !ambient().choices && areExecutorsIdle() && haveNoHome(inputs)
          ? runTask(host.runOp(op, inputs, attrs))
          : this.executePlaced({ op, inputs, attrs });
      for (const output of outputs) track(output);
      return outputs;
    } catch (error) {
      // A call adds nothing to the name of the node that failed inside it.
      throw isCallOp(op.name) ? error : locate(error, op.name);
    }
  }

  /** Takes the choices of the callbacks around it now, and starts before it returns. */
  async executeAsync(given: OpCall): Promise<Tensor[]> {
    const signal = signalOfCall();
    const placement = this.placement();
    if (usesResources(given)) finishQueuedWrites(undefined);
    const inputs = given.inputs.map((input) => input.hold());
    try {
      const task = runPlaced({ ...given, inputs }, placement);
      return await unplaced(() => runTaskAsync(task, signal, ambient().limits), placement.context);
    } finally {
      for (const input of inputs) input.dispose();
    }
  }

  private placement(): Placement {
    const choices = currentChoices();
    requireNotStopped();
    return placementOf(choices, choices.context ?? this.defaultContext);
  }

  private executePlaced(call: OpCall): Tensor[] {
    const placement = this.placement();
    const { context } = placement;
    const { executor = chooseDevice(call, placement).executor ?? context.options.executor } = currentChoices();
    if (usesResources(call)) finishQueuedWrites(executor ?? undefined);
    if (executor) return executor.enqueue(call, placement, signalOfCall());
    return unplaced(() => runTask(runPlaced(call, placement), ambient().limits), context);
  }
}

setRootInterpreter(new ImmediateInterpreter());

export const immediate = (): ImmediateInterpreter => rootInterpreter() as ImmediateInterpreter;

/** The context of the innermost `Context.run`, or else the default one. */
export function getContext(...surplus: []): Context {
  checkNoSurplus("getContext", surplus);
  return currentChoices().context ?? immediate().defaultContext;
}

/** The back end of the default context's CPU:0. */
export function hostBackend(): Backend {
  return immediate().defaultContext.host.backend;
}
