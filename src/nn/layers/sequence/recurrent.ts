// LSTM and GRU: one layer around two cells, with Keras's weight layout. The inputs of all steps are projected in one
// product before the loop, which then holds only the recurrent product and the gates.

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
import { dimsOf, sizeOf, zerosLike } from "../../../ops/gradient-support.ts";
import { scan } from "../../../trace/control/scan.ts";
import { glorotUniform, type Initializer, orthogonal, zeros } from "../../initializers.ts";
import { Layer } from "../../module.ts";
import { fixSizes, holdVariables } from "../../properties.ts";
import { ACTIVATION, type Activation, type ActivationFunction, toActivation } from "../activations.ts";
import { requireSameChannels, withChannels } from "../channels.ts";
import { type Cell, gruCell, lstmCell, withBias } from "./cells.ts";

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

const RECURRENT_OPTIONS = {
  activation: is.orNull(ACTIVATION),
  recurrentActivation: is.orNull(ACTIVATION),
  useBias: is.flag,
  kernelInitializer: is.callback,
  recurrentInitializer: is.callback,
  biasInitializer: is.callback,
  returnSequences: is.flag,
  returnState: is.flag,
  goBackwards: is.flag,
};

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
  /** Each [batch, units]: the output and then the cell for an LSTM, and the output for a GRU. Zeros by default. */
  initialState?: readonly TensorLike[];
  /** Bools, [batch, time]. A step that is false keeps the state and repeats the output, which starts as zeros. */
  mask?: TensorLike;
}

const INPUTS = { sequence: is.checkedInUse, initialState: is.checkedInUse, mask: is.checkedInUse };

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
    fixSizes(this, caller, { units }, optionNames);
    holdVariables(this, { kernel: true, recurrentKernel: true, bias: options.useBias ?? true });
  }

  protected forward(input: Tensor | RecurrentInputs): ReturnState extends true ? Tensor[] : Tensor {
    const { sequence, initialState, mask } = isPlainObject(input)
      ? checkOptions("the inputs", input as RecurrentInputs, INPUTS)
      : ({ sequence: input } as RecurrentInputs);
    const { returnSequences, returnState, goBackwards } = this.#options;
    const { x, channels } = withChannels(sequence, 3, 3);
    const { kernel, ...weights } = this.#weightsFor(x.dtype, channels);
    const [advance, inputBias] = this.#cell.prepare({ ...weights, ...this.#activations });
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
    const width = this.#cell.gateCount * this.units;
    this.kernel ??= this.newVariable("kernel", [channels, width], kernelInitializer, { dtype });
    this.recurrentKernel ??= this.newVariable("recurrentKernel", [this.units, width], recurrentInitializer, { dtype });
    if (this.#options.useBias ?? true) {
      this.bias ??= this.newVariable("bias", ...this.#cell.biasFor(this.units, biasInitializer), { dtype });
    }
    requireSameChannels(channels, this.kernel.shape[0]);
    return { kernel: this.kernel.read(), recurrentKernel: this.recurrentKernel.read(), bias: this.bias?.read() };
  }

  #firstState(x: Tensor, given: RecurrentInputs["initialState"]): Tensor[] {
    const { stateCount } = this.#cell;
    if (given === undefined) {
      const blank = call("Fill", [toIntegers([sizeOf(x, 0), this.units]), toTensor(0, x.dtype)]);
      return new Array(stateCount).fill(blank);
    }
    if (!Array.isArray(given) || given.length !== stateCount) {
      throw invalidArgument(`initialState must be an array of ${stateCount} tensors, but is ${describe(given)}.`);
    }
    const shape = [dimsOf(x)[0], this.units];
    return given.map((value, at) => requireFit(`initialState[${at}]`, toTensor(value, x.dtype), x.dtype, shape));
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
