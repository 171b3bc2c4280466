// The processes of a job as a collective group. Each runs the same program and has one rank.

import { type TensorLike, toTensor } from "../core/convert.ts";
import { describe } from "../core/describe.ts";
import { dispatch, rootInterpreter } from "../core/dispatch.ts";
import { holdsObjects } from "../core/dtype.ts";
import { byteKey, decodeText, encodeText, fromByteKey } from "../core/elements.ts";
import { invalidArgument, locating } from "../core/errors.ts";
import { fromElements, fromLiteral } from "../core/literal.ts";
import { checkNoSurplus, checkOptions } from "../core/options.ts";
import { check, is } from "../core/rules.ts";
import { scope, track } from "../core/scope.ts";
import { isFullyKnown, showShape } from "../core/shape.ts";
import { runTask } from "../core/task.ts";
import type { Tensor } from "../core/tensor.ts";
import { Variable } from "../core/variable.ts";
import { chooseStream, randomState } from "../runtime/random-state.ts";
import { lastingTypeOf } from "../runtime/resource.ts";
import { CollectiveGroup } from "./group.ts";
import { registerTransport, type Transport } from "./transport.ts";

/** For `world.broadcast`. */
export interface BroadcastOptions {
  /** The rank that sends. 0 by default. */
  readonly root?: number;
}

/** All the processes of a job. `initMpi` gives it. */
export class World extends CollectiveGroup {
  /** This process's number, from 0 up. */
  readonly rank: number;
  /** How many processes the job has. */
  readonly size: number;
  readonly #transport: Transport | undefined;

  /** @internal Without a transport, this process is the only rank. */
  constructor(transport: Transport | undefined) {
    super();
    this.rank = transport?.rank ?? 0;
    this.size = transport?.size ?? 1;
    this.#transport = transport;
    if (transport) registerTransport(this.groupKey, transport);
  }

  /** Gives every rank the root's tensor. The others' tensors give only the dtype and the shape. */
  broadcast(x: TensorLike, options: BroadcastOptions = {}, ...surplus: []): Tensor {
    checkNoSurplus("broadcast", surplus);
    const { root = 0 } = checkOptions("broadcast", options, { root: is.integer(0, this.size - 1) });
    const tensor = toTensor(x);
    if (!isFullyKnown(tensor.dims)) {
      throw invalidArgument(`broadcast: the shape must be known when tracing, but is ${showShape(tensor.dims)}.`);
    }
    const attrs = { T: tensor.dtype, shape: tensor.dims };
    if (this.rank === root) return this.collective("CollectiveBcastSend", [tensor], attrs);
    return this.collective("CollectiveBcastRecv", [], attrs);
  }

  /** Returns once every rank has called it. */
  barrier(...surplus: []): void {
    checkNoSurplus("barrier", surplus);
    scope(() => void this.allReduce(fromElements("int32", [0], [])));
  }

  /**
   * Gives every rank's variables the values of rank 0's. The ranks also take rank 0's place in the sequence of
   * `tf.random`, but from then on each draws numbers of its own, so that dropout differs. It cannot be traced.
   */
  synchronize(variables: readonly Variable[], ...surplus: []): void {
    checkNoSurplus("synchronize", surplus);
    if (!Array.isArray(variables) || variables.length === 0 || !variables.every((item) => item instanceof Variable)) {
      throw invalidArgument(
        `synchronize: expected one or more variables, but got ${describe(variables)}. A layer has its variables only ` +
          "after its first call.",
      );
    }
    locating("synchronize", () => {
      this.copyVariables(variables);
      this.splitRandomSequence();
    });
  }

  /** @internal Assigns rank 0's values. */
  copyVariables(variables: readonly Variable[]): void {
    variables.forEach((variable, at) => {
      scope(() => {
        const what = `variable ${at + 1} of ${variables.length}`;
        const isOpen = !isFullyKnown(lastingTypeOf(variable.handle).contents?.shape ?? null);
        const value = isOpen
          ? this.#inFirstRanksShape(what, variable.read())
          : this.#fromFirstRank(what, variable.read());
        if (this.rank > 0) dispatch("AssignVariableOp", [variable.handle, value], { validate_shape: !isOpen });
      });
    });
  }

  /** @internal The ranks get equal states, which one checkpoint can hold, and different streams. */
  splitRandomSequence(): void {
    const [key, draws] = this.copyValue([randomState.key, randomState.draws].map(String)).map(BigInt);
    Object.assign(randomState, { key, draws });
    chooseStream(this.rank);
  }

  /** @internal Rank 0's value, which must be JSON data. */
  copyValue<T>(value: T): T {
    return scope(() => {
      const own = encodeText(JSON.stringify(value));
      const length = this.#fromFirstRank("a length", fromLiteral(own.length, "int32")).item();
      const bytes = fromElements("uint8", [length], this.rank === 0 ? own : new Uint8Array(length));
      return JSON.parse(decodeText(this.#fromFirstRank("a value", bytes).storage.bytes().slice()));
    });
  }

  /** For a value whose shape may differ among the ranks, such as a vocabulary that each took from its own data. */
  #inFirstRanksShape(what: string, own: Tensor): Tensor {
    const { dtype } = own;
    const shape = this.copyValue(own.sizes);
    if (dtype !== "string")
      return this.#fromFirstRank(what, this.rank === 0 ? own : rootInterpreter().allocate(dtype, shape));
    const texts = this.copyValue((own.storage.objects as Uint8Array[]).map(byteKey));
    return fromElements(dtype, shape, texts.map(fromByteKey));
  }

  /** Unlike the broadcast ops, this takes every dtype that is made of bytes. The result belongs to the scope. */
  #fromFirstRank(what: string, own: Tensor): Tensor {
    const { dtype, sizes } = own;
    if (holdsObjects(dtype)) throw invalidArgument(`${what} is ${dtype}, which cannot be sent to other ranks.`);
    if (!this.#transport) return own;
    const terms = `a broadcast of ${what}, ${dtype} ${showShape(sizes)}`;
    return track(runTask(this.#transport.broadcast(terms, dtype, sizes, this.rank === 0 ? own : undefined)));
  }
}

const isWorld = is.satisfying("what initMpi() returns", (value) => value instanceof World);

/** The option `world` of a function, or undefined if there are no other ranks. */
export function checkWorld(caller: string, world: World | undefined): World | undefined {
  return world !== undefined && check(`${caller}: world`, world, isWorld).size > 1 ? world : undefined;
}
