// What a context needs of a device.

import type { OpGraph } from "../core/graph.ts";
import type { Attrs, Op } from "../core/op.ts";
import type { Task } from "../core/task.ts";
import type { Home, Tensor } from "../core/tensor.ts";
import type { Executor } from "./executor.ts";

export interface OpCall {
  readonly op: Op;
  /** Borrowed. */
  readonly inputs: readonly Tensor[];
  /** As the caller gave them, or resolved. */
  readonly attrs: Attrs;
  /** Set by `callAsync`: the graph that the op calls. The call sees variables as they are when it starts. */
  readonly isolated?: OpGraph;
}

export interface Device extends Home {
  /**
   * - local: computes in this process on tensors that have storage, whichever local device made them.
   * - foreign: keeps its values to itself, as another machine does. Every input is first copied to it.
   * - custom: is handed inputs wherever they are, and decides for itself.
   */
  readonly kind: "local" | "foreign" | "custom";
  /** Its ops are queued here, unless the caller has chosen an executor. */
  readonly executor?: Executor;
  isReleased: boolean;
  /** Whether an unplaced op that has an input here runs here. */
  attracts(call: OpCall): boolean;
  /** Whether an unplaced op runs here rather than on the CPU, wherever its inputs are. */
  outranksCpu?(call: OpCall): boolean;
  /** Whether it has left an op on these tensors to the host, where they all still are. */
  leftToHost?(op: Op, tensors: readonly Tensor[]): boolean;
  /** The caller owns the results. `requested` is the name that the op was placed under, if it was placed. */
  execute(call: OpCall, requested: string | undefined): Task<Tensor[]>;
  /**
   * Makes a tensor of its own with the value of one that it borrows. That may be foreign, and `fetchToHost` then gives its
   * elements. If its home is this device already, it is a literal that was made under `withDevice`.
   */
  copyIn(tensor: Tensor): Task<Tensor>;
  /** Waits for work that it has queued by itself, and rejects with a failure that nothing has reported yet. */
  wait?(): Promise<void>;
  /** Called once, when it leaves its context. */
  release(): void;
}
