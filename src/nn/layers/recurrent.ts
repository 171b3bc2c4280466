// LSTM and GRU, with Keras's equations and weight layout. The inputs of all steps are projected in one product before
// the loop, which then holds only the recurrent product and the gates.

import { type TensorLike, toIntegers, toTensor } from "../../core/convert.ts";
import { describe } from "../../core/describe.ts";
import { call, dispatch } from "../../core/dispatch.ts";
import type { DType } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { isPlainObject } from "../../core/nest.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { type Shape, shapesAgree, showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { Variable } from "../../core/variable.ts";
import { dimsOf, sizeOf, zerosLike } from "../../ops/gradient-support.ts";
import { scan } from "../../trace/control/scan.ts";
import { checkFunctions, checkNumber, requireSameChannels, withChannels } from "../checks.ts";
import { glorotUniform, type Initializer, ones, orthogonal, zeros } from "../initializers.ts";
import { Layer } from "../module.ts";
import { fixProperties, holdVariables } from "../properties.ts";
import { type Activation, toActivation } from "./activations.ts";

/** For `LSTM` and `GRU`. */
export interface RecurrentOptions<ReturnState extends boolean = boolean> {
  /** tanh by default. */
  activation?: Activation;
  /** That of the gates. sigmoid by default. */
  recurrentActivation?: Activation;
  /** True by default. */
  useBias?: boolean;
  /** glorotUniform by default. */
  kernelInitializer?: Initializer;
  /** orthogonal by default. */
  recurrentInitializer?: Initializer;
  /** zeros by default. */
  biasInitializer?: Initializer;
  /** Whether the output is [batch, time, units], for every step, rather than [batch, units], for the last. */
  returnSequences?: boolean;
  /** Whether the result is an array of the output and then the last state's tensors. */
  returnState?: ReturnState;
  /** Whether to read the steps from last to first. The outputs come in the order of reading. */
  goBackwards?: boolean;
}

/** For `LSTM`. */
export interface LSTMOptions<ReturnState extends boolean = boolean> extends RecurrentOptions<ReturnState> {
  /** Whether the forget gate's bias starts at one. True by default. */
  unitForgetBias?: boolean;
}

/** For `GRU`. */
export interface GRUOptions<ReturnState extends boolean = boolean> extends RecurrentOptions<ReturnState> {
  /** Whether the reset gate applies after the recurrent product, which then has a bias of its own. True by default. */
  resetAfter?: boolean;
}

/** For a recurrent layer that has a mask or a first state. */
export interface RecurrentInputs {
  /** [batch, time, features]. */
  sequence: TensorLike;
  /** Each [batch, units]: the output and then the cell for an LSTM, and the output for a GRU. Zeros by default. */
  initialState?: readonly TensorLike[];
  /** Bools, [batch, time]. A step that is false keeps the state and repeats the output, which starts as zeros. */
  mask?: TensorLike;
}

const RECURRENT_OPTIONS = [
  "activation",
  "recurrentActivation",
  "useBias",
  "kernelInitializer",
  "recurrentInitializer",
  "biasInitializer",
  "returnSequences",
  "returnState",
  "goBackwards",
] as const;

/** Maps one step's projected input and the state to the next state, whose first tensor is the output. */
type Cell = (projected: Tensor, state: readonly Tensor[]) => Tensor[];

interface Weights {
  readonly recurrentKernel: Tensor;
  readonly bias: Tensor | undefined;
}

const split = (x: Tensor, axis: number, parts: number): Tensor[] =>
  dispatch("Split", [toIntegers(axis), x], { num_split: parts });

const withBias = (x: Tensor, bias: Tensor | undefined): Tensor => (bias ? x.add(bias) : x);

function requireFit(name: string, x: Tensor, dtype: DType, shape: Shape): Tensor {
  if (x.dtype === dtype && shapesAgree(x.dims, shape)) return x;
  throw invalidArgument(`${name} must be ${dtype} ${showShape(shape)}, but is ${x.dtype} ${showShape(x.dims)}.`);
}

abstract class Recurrent<ReturnState extends boolean> extends Layer<
  Tensor | RecurrentInputs,
  ReturnState extends true ? Tensor[] : Tensor
> {
  /** The size of the output and of each state. */
  declare readonly units: number;
  /** [features, gates * units]. */
  declare kernel: Variable | undefined;
  /** [units, gates * units]. */
  declare recurrentKernel: Variable | undefined;
  /** After the first call, unless `useBias` is false. */
  declare bias: Variable | undefined;
  /** @internal */
  declare protected readonly activation: (x: Tensor) => Tensor;
  /** @internal */
  declare protected readonly gate: (x: Tensor) => Tensor;
  /** @internal */
  protected abstract readonly gateCount: number;
  /** @internal */
  protected abstract readonly stateCount: number;
  readonly #options: RecurrentOptions;
  readonly #initializers: Record<`${"kernel" | "recurrent" | "bias"}Initializer`, Initializer>;

  /** @internal */
  constructor(caller: string, units: number, options: RecurrentOptions<ReturnState>) {
    super();
    const {
      kernelInitializer = glorotUniform(),
      recurrentInitializer = orthogonal(),
      biasInitializer = zeros(),
    } = options;
    this.#initializers = { kernelInitializer, recurrentInitializer, biasInitializer };
    checkFunctions(caller, this.#initializers);
    this.#options = { ...options };
    fixProperties(
      this,
      {
        units: checkNumber(caller, "a positive integer", "units", units),
        activation: toActivation(caller, options.activation ?? "tanh"),
        gate: toActivation(caller, options.recurrentActivation ?? "sigmoid"),
      },
      RECURRENT_OPTIONS,
    );
    holdVariables(this, { kernel: true, recurrentKernel: true, bias: options.useBias ?? true });
  }

  /** @internal */
  protected abstract newBias(initializer: Initializer, dtype: DType): Variable;

  /** @internal The cell, and the bias to add to the projected inputs. */
  protected abstract cellFor(weights: Weights): [Cell, Tensor | undefined];

  protected forward(input: Tensor | RecurrentInputs): ReturnState extends true ? Tensor[] : Tensor {
    const { sequence, initialState, mask } = isPlainObject(input)
      ? checkOptions("the inputs", input as RecurrentInputs, ["sequence", "initialState", "mask"])
      : ({ sequence: input } as RecurrentInputs);
    const { returnSequences, returnState, goBackwards } = this.#options;
    const { x, channels } = withChannels(sequence, 3, 3);
    const { kernel, ...weights } = this.#weightsFor(x.dtype, channels);
    const [cell, inputBias] = this.cellFor(weights);
    const inReadingOrder = (steps: Tensor): Tensor => {
      const timeFirst = steps.transpose([1, 0, 2]);
      return goBackwards ? call("ReverseV2", [timeFirst, toIntegers([0])]) : timeFirst;
    };
    const projected = withBias(inReadingOrder(x).matMul(kernel), inputBias);
    const counts =
      mask === undefined ? null : requireFit("mask", toTensor(mask, "bool"), "bool", dimsOf(x).slice(0, 2));
    const state = this.#firstState(x, initialState);

    // Under a mask the output differs from the state until the first step that counts, so it is carried as well.
    const [last, outputs] = scan(
      (now, row) => {
        const fresh = cell(row.projected, now);
        const { counts } = row;
        const next = counts
          ? [...fresh, fresh[0]].map((value, at) => call("SelectV2", [counts, value, now[at]]))
          : fresh;
        return [next, returnSequences ? next[counts ? fresh.length : 0] : null];
      },
      counts ? [...state, zerosLike(state[0])] : state,
      { projected, counts: counts && inReadingOrder(counts.expandDims(2)) },
    );
    const output = outputs?.transpose([1, 0, 2]) ?? last[counts ? state.length : 0];
    const result = returnState ? [output, ...last.slice(0, state.length)] : output;
    return result as ReturnState extends true ? Tensor[] : Tensor;
  }

  #weightsFor(dtype: DType, channels: number): Weights & { kernel: Tensor } {
    const { kernelInitializer, recurrentInitializer, biasInitializer } = this.#initializers;
    const width = this.gateCount * this.units;
    this.kernel ??= this.newVariable("kernel", [channels, width], kernelInitializer, { dtype });
    this.recurrentKernel ??= this.newVariable("recurrentKernel", [this.units, width], recurrentInitializer, { dtype });
    if (this.#options.useBias ?? true) this.bias ??= this.newBias(biasInitializer, dtype);
    requireSameChannels(channels, this.kernel.shape[0]);
    return { kernel: this.kernel.read(), recurrentKernel: this.recurrentKernel.read(), bias: this.bias?.read() };
  }

  #firstState(x: Tensor, given: RecurrentInputs["initialState"]): Tensor[] {
    if (given === undefined) {
      const blank = call("Fill", [toIntegers([sizeOf(x, 0), this.units]), toTensor(0, x.dtype)]);
      return new Array(this.stateCount).fill(blank);
    }
    if (!Array.isArray(given) || given.length !== this.stateCount) {
      throw invalidArgument(`initialState must be an array of ${this.stateCount} tensors, but is ${describe(given)}.`);
    }
    const shape = [dimsOf(x)[0], this.units];
    return given.map((value, at) => requireFit(`initialState[${at}]`, toTensor(value, x.dtype), x.dtype, shape));
  }
}

/** Long short-term memory over [batch, time, features]. Its gates lie in the order input, forget, cell, output. */
export class LSTM<ReturnState extends boolean = false> extends Recurrent<ReturnState> {
  /** @internal */
  protected readonly gateCount = 4;
  /** @internal */
  protected readonly stateCount = 2;
  readonly #unitForgetBias: boolean;

  constructor(units: number, options: LSTMOptions<ReturnState> = {}, ...surplus: []) {
    super("LSTM", units, checkOptions("LSTM", options, [...RECURRENT_OPTIONS, "unitForgetBias"]));
    checkNoSurplus("LSTM", surplus);
    this.#unitForgetBias = options.unitForgetBias ?? true;
    fixProperties(this, {}, ["unitForgetBias"]);
  }

  /** @internal */
  protected newBias(initializer: Initializer, dtype: DType): Variable {
    const { units } = this;
    const forgetsLittle: Initializer = () => {
      const parts = [initializer([units], dtype), ones()([units], dtype), initializer([2 * units], dtype)];
      return call("ConcatV2", [...parts.map((part) => toTensor(part, dtype)), toIntegers(0)]);
    };
    return this.newVariable("bias", [4 * units], this.#unitForgetBias ? forgetsLittle : initializer, { dtype });
  }

  /** @internal */
  protected cellFor({ recurrentKernel, bias }: Weights): [Cell, Tensor | undefined] {
    const cell: Cell = (projected, [output, memory]) => {
      const [admit, keep, candidate, show] = split(projected.add(output.matMul(recurrentKernel)), 1, 4);
      const next = this.gate(keep)
        .mul(memory)
        .add(this.gate(admit).mul(this.activation(candidate)));
      return [this.gate(show).mul(this.activation(next)), next];
    };
    return [cell, bias];
  }
}

/** A gated recurrent unit over [batch, time, features]. Its gates lie in the order update, reset, candidate. */
export class GRU<ReturnState extends boolean = false> extends Recurrent<ReturnState> {
  /** @internal */
  protected readonly gateCount = 3;
  /** @internal */
  protected readonly stateCount = 1;
  readonly #resetAfter: boolean;

  constructor(units: number, options: GRUOptions<ReturnState> = {}, ...surplus: []) {
    super("GRU", units, checkOptions("GRU", options, [...RECURRENT_OPTIONS, "resetAfter"]));
    checkNoSurplus("GRU", surplus);
    this.#resetAfter = options.resetAfter ?? true;
    fixProperties(this, {}, ["resetAfter"]);
  }

  /** @internal */
  protected newBias(initializer: Initializer, dtype: DType): Variable {
    return this.newVariable("bias", this.#resetAfter ? [2, 3 * this.units] : [3 * this.units], initializer, { dtype });
  }

  /** @internal */
  protected cellFor({ recurrentKernel, bias }: Weights): [Cell, Tensor | undefined] {
    const blend = (update: Tensor, output: Tensor, candidate: Tensor): Tensor[] => [
      update.mul(output).add(update.neg().add(1).mul(this.activation(candidate))),
    ];
    if (this.#resetAfter) {
      const [inputBias, recurrentBias] = bias ? split(bias, 0, 2) : [];
      const cell: Cell = (projected, [output]) => {
        const fresh = split(projected, 1, 3);
        const past = split(withBias(output.matMul(recurrentKernel), recurrentBias), 1, 3);
        const [update, reset] = [0, 1].map((at) => this.gate(fresh[at].add(past[at])));
        return blend(update, output, fresh[2].add(reset.mul(past[2])));
      };
      return [cell, inputBias];
    }
    const kernels = split(recurrentKernel, 1, 3);
    const cell: Cell = (projected, [output]) => {
      const fresh = split(projected, 1, 3);
      const [update, reset] = [0, 1].map((at) => this.gate(fresh[at].add(output.matMul(kernels[at]))));
      return blend(update, output, fresh[2].add(reset.mul(output).matMul(kernels[2])));
    };
    return [cell, bias];
  }
}
