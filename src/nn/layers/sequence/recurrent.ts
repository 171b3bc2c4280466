// SimpleRNN, LSTM and GRU: one layer around three cells, with Keras's weight layout. The inputs of all steps are projected in one
// product before the loop, which then holds only the recurrent product and the gates.

import { times } from "../../../core/arrays.ts";
import { type TensorLike, toIntegers, toTensor } from "../../../core/convert.ts";
import { describe } from "../../../core/describe.ts";
import { call } from "../../../core/dispatch.ts";
import type { DType } from "../../../core/dtype.ts";
import { invalidArgument } from "../../../core/errors.ts";
import { isPlainObject } from "../../../core/nest.ts";
import { checkNoSurplus, checkOptions, copyOptions } from "../../../core/options.ts";
import { is } from "../../../core/rules.ts";
import { type Shape, shapesAgree, showShape } from "../../../core/shape.ts";
import type { Tensor } from "../../../core/tensor.ts";
import type { Variable } from "../../../core/variable.ts";
import { dropout } from "../../../ops/api/nn.ts";
import { dimsOf, sizeOf, zerosLike } from "../../../ops/gradient-support.ts";
import { scan } from "../../../trace/control/scan.ts";
import { glorotUniform, type Initializer, orthogonal, zeros } from "../../initializers.ts";
import { type CallOptions, Layer } from "../../module.ts";
import type { Regularizer } from "../../penalties.ts";
import { fixSizes, holdVariables } from "../../properties.ts";
import { ACTIVATION, type Activation, type ActivationFunction, toActivation } from "../activations.ts";
import { requireSameChannels, withChannels } from "../channels.ts";
import { type Cell, gruCell, lstmCell, productWith, simpleCell, withBias } from "./cells.ts";

/** For `SimpleRNN`, and for the other recurrent layers. */
export interface SimpleRNNOptions<ReturnState extends boolean = boolean> {
  /** tanh by default. */
  activation?: Activation;
  /** True by default. */
  useBias?: boolean;
  /** glorotUniform by default. */
  kernelInitializer?: Initializer;
  /** orthogonal by default. */
  recurrentInitializer?: Initializer;
  /** zeros by default. */
  biasInitializer?: Initializer;
  /** A penalty on the kernel. None by default. */
  kernelRegularizer?: Regularizer;
  /** A penalty on the recurrent kernel. None by default. */
  recurrentRegularizer?: Regularizer;
  /** A penalty on the bias. None by default. */
  biasRegularizer?: Regularizer;
  /** The share of the input's features that training drops, the same ones at every step. 0 by default. */
  dropout?: number;
  /** The same for the output that is fed back. With it, each gate drops other features, as in Keras. 0 by default. */
  recurrentDropout?: number;
  /** Whether the output is [batch, time, units], for every step, rather than [batch, units], for the last. */
  returnSequences?: boolean;
  /** Whether the result is an array of the output and then the last state's tensors. */
  returnState?: ReturnState;
  /** Whether to read the steps from last to first. The outputs come in the order of reading. */
  goBackwards?: boolean;
}

const RATE = is.number({ least: 0, below: 1 });

const SIMPLE_OPTIONS = {
  activation: is.orNull(ACTIVATION),
  useBias: is.flag,
  kernelInitializer: is.callback,
  recurrentInitializer: is.callback,
  biasInitializer: is.callback,
  kernelRegularizer: is.callback,
  recurrentRegularizer: is.callback,
  biasRegularizer: is.callback,
  dropout: RATE,
  recurrentDropout: RATE,
  returnSequences: is.flag,
  returnState: is.flag,
  goBackwards: is.flag,
};

/** For `LSTM` and `GRU`. */
export interface RecurrentOptions<ReturnState extends boolean = boolean> extends SimpleRNNOptions<ReturnState> {
  /** That of the gates. sigmoid by default. */
  recurrentActivation?: Activation;
}

const RECURRENT_OPTIONS = { ...SIMPLE_OPTIONS, recurrentActivation: is.orNull(ACTIVATION) };

/** For `LSTM`. */
export interface LSTMOptions<ReturnState extends boolean = boolean> extends RecurrentOptions<ReturnState> {
  /** Whether the forget gate's bias starts at one. True by default. */
  unitForgetBias?: boolean;
}

const LSTM_OPTIONS = { ...RECURRENT_OPTIONS, unitForgetBias: is.flag };

/** For `GRU`. */
export interface GRUOptions<ReturnState extends boolean = boolean> extends RecurrentOptions<ReturnState> {
  /** Whether the reset gate applies after the recurrent product, which then has a bias of its own. True by default. */
  resetAfter?: boolean;
}

const GRU_OPTIONS = { ...RECURRENT_OPTIONS, resetAfter: is.flag };

/** For a recurrent layer that has a mask or a first state. */
export interface RecurrentInputs {
  /** [batch, time, features]. */
  sequence: TensorLike;
  /** Each [batch, units]: the output and then the cell for an LSTM, and otherwise the output. Zeros by default. */
  initialState?: readonly TensorLike[];
  /** Bools, [batch, time]. A step that is false keeps the state and repeats the output, which starts as zeros. */
  mask?: TensorLike;
}

const INPUTS = { sequence: is.checkedInUse, initialState: is.checkedInUse, mask: is.checkedInUse };

/** @internal */
export function toRecurrentInputs(input: Tensor | RecurrentInputs): RecurrentInputs {
  return isPlainObject(input)
    ? checkOptions("the inputs", input as RecurrentInputs, INPUTS)
    : { sequence: input as Tensor };
}

/** [batch, size], for the batch and in the dtype of `x`. */
const filledRows = (x: Tensor, size: number, value: number): Tensor =>
  call("Fill", [toIntegers([sizeOf(x, 0), size]), toTensor(value, x.dtype)]);

const dropoutMasks = (x: Tensor, size: number, rate: number, count: number): Tensor[] =>
  times(rate > 0 ? count : 0, () => dropout(filledRows(x, size, 1), rate));

/** @internal */
export function requireStateCount(state: readonly TensorLike[], count: number): void {
  if (Array.isArray(state) && state.length === count) return;
  throw invalidArgument(`initialState must be an array of ${count} tensors, but is ${describe(state)}.`);
}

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
  readonly #cell: Cell;
  readonly #activations: Record<"activation" | "gate", ActivationFunction>;
  readonly #options: RecurrentOptions;
  readonly #initializers: Record<`${"kernel" | "recurrent" | "bias"}Initializer`, Initializer>;

  /** @internal */
  constructor(caller: string, units: number, cell: Cell, options: RecurrentOptions, optionNames: string[]) {
    super();
    const {
      kernelInitializer = glorotUniform(),
      recurrentInitializer = orthogonal(),
      biasInitializer = zeros(),
    } = options;
    this.#cell = cell;
    this.#activations = {
      activation: toActivation(options.activation ?? "tanh"),
      gate: toActivation(options.recurrentActivation ?? "sigmoid"),
    };
    this.#initializers = { kernelInitializer, recurrentInitializer, biasInitializer };
    this.#options = options;
    if (options.biasRegularizer && options.useBias === false) {
      throw invalidArgument(`${caller}: there is a biasRegularizer, but useBias is false.`);
    }
    fixSizes(this, caller, { units }, optionNames);
    holdVariables(this, { kernel: true, recurrentKernel: true, bias: options.useBias ?? true });
  }

  /** @internal */
  get settings(): Readonly<RecurrentOptions> {
    return this.#options;
  }

  /** @internal */
  get stateCount(): number {
    return this.#cell.stateCount;
  }

  protected forward(
    input: Tensor | RecurrentInputs,
    { training }: CallOptions,
  ): ReturnState extends true ? Tensor[] : Tensor {
    const { sequence, initialState, mask } = toRecurrentInputs(input);
    const { returnSequences, returnState, goBackwards } = this.#options;
    const { x, channels } = withChannels(sequence, 3, 3);
    const { kernel, recurrentKernel, bias } = this.#weightsFor(x.dtype, channels);
    const [inputMasks, stateMasks] = training ? this.#dropoutMasksFor(x, channels) : [[], []];
    const recurrent = { kernel: recurrentKernel, masks: stateMasks };
    const [advance, inputBias] = this.#cell.prepare({ recurrent, bias, ...this.#activations });
    const inReadingOrder = (steps: Tensor): Tensor => {
      const timeFirst = steps.transpose([1, 0, 2]);
      return goBackwards ? call("ReverseV2", [timeFirst, toIntegers([0])]) : timeFirst;
    };
    const projected = withBias(productWith({ kernel, masks: inputMasks })(inReadingOrder(x)), inputBias);
    const counts =
      mask === undefined ? null : requireFit("mask", toTensor(mask, "bool"), "bool", dimsOf(x).slice(0, 2));
    const state = this.#firstState(x, initialState);

    // Under a mask the output differs from the state until the first step that counts, so it is carried as well.
    const [last, outputs] = scan(
      (now, row) => {
        const fresh = advance(row.projected, now);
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

  #weightsFor(dtype: DType, channels: number): { kernel: Tensor; recurrentKernel: Tensor; bias: Tensor | undefined } {
    const { kernelInitializer, recurrentInitializer, biasInitializer } = this.#initializers;
    const { kernelRegularizer, recurrentRegularizer, biasRegularizer } = this.#options;
    const width = this.#cell.gateCount * this.units;
    this.kernel ??= this.newVariable("kernel", [channels, width], kernelInitializer, {
      dtype,
      regularizer: kernelRegularizer,
    });
    this.recurrentKernel ??= this.newVariable("recurrentKernel", [this.units, width], recurrentInitializer, {
      dtype,
      regularizer: recurrentRegularizer,
    });
    if (this.#options.useBias ?? true) {
      const [shape, initializer] = this.#cell.biasFor(this.units, biasInitializer);
      this.bias ??= this.newVariable("bias", shape, initializer, { dtype, regularizer: biasRegularizer });
    }
    requireSameChannels(channels, this.kernel.shape[0]);
    return { kernel: this.kernel.read(), recurrentKernel: this.recurrentKernel.read(), bias: this.bias?.read() };
  }

  #dropoutMasksFor(x: Tensor, channels: number): [ofInputs: Tensor[], ofState: Tensor[]] {
    const { dropout: inputRate = 0, recurrentDropout: stateRate = 0 } = this.#options;
    const count = stateRate > 0 ? this.#cell.gateCount : 1;
    return [dropoutMasks(x, channels, inputRate, count), dropoutMasks(x, this.units, stateRate, count)];
  }

  #firstState(x: Tensor, given: RecurrentInputs["initialState"]): Tensor[] {
    if (given === undefined) return new Array(this.stateCount).fill(filledRows(x, this.units, 0));
    requireStateCount(given, this.stateCount);
    const shape = [dimsOf(x)[0], this.units];
    return given.map((value, at) => requireFit(`initialState[${at}]`, toTensor(value, x.dtype), x.dtype, shape));
  }
}

/** The plainest recurrent layer over [batch, time, features]: each step's output is fed back, with no gates. */
export class SimpleRNN<ReturnState extends boolean = false> extends Recurrent<ReturnState> {
  constructor(units: number, options: SimpleRNNOptions<ReturnState> = {}, ...surplus: []) {
    checkNoSurplus("SimpleRNN", surplus);
    const settings = copyOptions("SimpleRNN", options, SIMPLE_OPTIONS);
    super("SimpleRNN", units, simpleCell, settings, Object.keys(SIMPLE_OPTIONS));
  }
}

/** Long short-term memory over [batch, time, features]. Its gates lie in the order input, forget, cell, output. */
export class LSTM<ReturnState extends boolean = false> extends Recurrent<ReturnState> {
  constructor(units: number, options: LSTMOptions<ReturnState> = {}, ...surplus: []) {
    checkNoSurplus("LSTM", surplus);
    const settings = copyOptions("LSTM", options, LSTM_OPTIONS);
    const { unitForgetBias = true } = settings;
    super("LSTM", units, lstmCell(unitForgetBias), settings, Object.keys(LSTM_OPTIONS));
  }
}

/** A gated recurrent unit over [batch, time, features]. Its gates lie in the order update, reset, candidate. */
export class GRU<ReturnState extends boolean = false> extends Recurrent<ReturnState> {
  constructor(units: number, options: GRUOptions<ReturnState> = {}, ...surplus: []) {
    checkNoSurplus("GRU", surplus);
    const settings = copyOptions("GRU", options, GRU_OPTIONS);
    const { resetAfter = true } = settings;
    super("GRU", units, gruCell(resetAfter), settings, Object.keys(GRU_OPTIONS));
  }
}
