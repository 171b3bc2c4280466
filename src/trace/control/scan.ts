// Loops over the rows of tensors. The rows are read from lists and the results written to lists, so an iteration and
// its gradient cost one row each.

import { toIntegers } from "../../core/convert.ts";
import { call, currentInterpreter, requireSynchronous } from "../../core/dispatch.ts";
import { invalidArgument } from "../../core/errors.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import { isKnown, showShape, sizesAgree, UNKNOWN } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { TensorInput } from "../../core/tensor-input.ts";
import { anyShape, getItem, lengthOf } from "../../ops/lists/calls.ts";
import { encodeShape } from "../../ops/lists/elements.ts";
import { Structure } from "../structure.ts";
import { type Callback, traceCallback } from "../tracer.ts";
import { buildWhile, checkLoopDTypes } from "./build.ts";
import { withCallbacks } from "./flow.ts";

/** For `scan`. */
export interface ScanOptions {
  /** Whether to go from the last row to the first. Each output stays at the place of its row. */
  reverse?: boolean;
}

/** Gives the next state and the outputs. */
type RowFunction = (state: readonly Tensor[], row: readonly Tensor[]) => [Tensor[], Tensor[]];

/** The number of rows, if tracing knows it. */
function commonLength(sequences: readonly Tensor[]): number {
  if (sequences.length === 0) throw invalidArgument("there is no tensor to take rows from.");
  const lengths = sequences.map(({ dims }) => (dims ? dims[0] : UNKNOWN));
  const length = lengths.find(isKnown) ?? UNKNOWN;
  if (sequences.every(({ rank }, at) => rank !== 0 && sizesAgree(lengths[at], length))) return length;
  const shapes = sequences.map(({ dims }) => showShape(dims)).join(" and ");
  throw invalidArgument(`the tensors must have the same number of rows, but have shapes ${shapes}.`);
}

function scanRows(step: RowFunction, initial: Tensor[], sequences: Tensor[], reverse: boolean): [Tensor[], Tensor[]] {
  const length = commonLength(sequences);
  const lists = sequences.map((sequence) => call("TensorListFromTensor", [sequence, anyShape()]));
  // The longest decides, so that a shorter one fails rather than cutting the others short.
  const count = isKnown(length) ? toIntegers(length) : lists.map(lengthOf).reduce((a, b) => a.maximum(b));
  const rowAt = (index: Tensor): Tensor[] => lists.map((list, at) => getItem(list, index, sequences[at].dtype));
  const reserve = ({ dtype }: Pick<Tensor, "dtype">): Tensor =>
    call("TensorListReserve", [anyShape(), count], { element_dtype: dtype });

  const advance = (index: Tensor, state: readonly Tensor[], outputs?: readonly Tensor[]): [Tensor[], Tensor[]] => {
    const [next, items] = step(state, rowAt(index));
    checkLoopDTypes(state, next);
    return [next, items.map((item, at) => call("TensorListSetItem", [outputs?.[at] ?? reserve(item), index, item]))];
  };
  const stack = (list: Tensor, { dtype, shape }: Tensor["type"]): Tensor =>
    call("TensorListStack", [list, toIntegers(encodeShape(shape))], {
      element_dtype: dtype,
      num_elements: isKnown(length) ? length : -1,
    });
  const stackAll = (outputs: readonly Tensor[]): Tensor[] =>
    outputs.map((list) => stack(list, list.type.contents as Tensor["type"]));

  if (currentInterpreter().kind === "immediate" && length > 0) {
    let [state, outputs]: [Tensor[], Tensor[]] = [initial, []];
    for (let done = 0; done < length; done++) {
      [state, outputs] = advance(toIntegers(reverse ? length - 1 - done : done), state, outputs);
    }
    return [state, stackAll(outputs)];
  }

  // Only the step can tell the dtypes of the lists that the loop starts with, so it is traced once to ask.
  const outputsAt: Callback = ([index]) => step(initial, rowAt(index))[1];
  const { graph } = traceCallback("scan_step", [{ dtype: "int32", shape: [] }], outputsAt);
  const empty = graph.results.map(({ type }) => reserve(type));
  const last = buildWhile(
    ([done]) => done.less(count),
    ([done, ...rest]) => {
      const index = reverse ? count.sub(1).sub(done) : done;
      return [done.add(1), ...advance(index, rest.slice(0, initial.length), rest.slice(initial.length)).flat()];
    },
    [toIntegers(0), ...initial, ...empty],
    "scan",
  ).slice(1);
  const [state, outputs] = [last.slice(0, initial.length), last.slice(initial.length)];
  return [state, length === 0 ? outputs.map((list, at) => stack(list, graph.results[at].type)) : stackAll(outputs)];
}

function scanNests<State, Rows, Output>(
  step: (state: State, row: Rows) => readonly [State, Output],
  initial: State,
  sequences: Rows,
  reverse: boolean,
): [State, Output] {
  const [stateStructure, firstState] = Structure.ofTensors(initial, "the state");
  const [rowStructure, tensors] = Structure.ofTensors(sequences, "the sequences");
  let outputStructure: Structure | undefined;
  const flatStep: RowFunction = (state, row) => {
    const result = requireSynchronous(step(stateStructure.pack(state), rowStructure.pack(row)), "the step");
    if (!Array.isArray(result) || result.length !== 2) throw invalidArgument("the step must return [state, output].");
    const next = stateStructure.match(result[0], "the next state's tensors");
    if (outputStructure) return [next, outputStructure.match(result[1], "the outputs")];
    const [structure, outputs] = Structure.ofTensors(result[1], "the outputs");
    outputStructure = structure;
    return [next, outputs];
  };
  const [state, outputs] = scanRows(flatStep, firstState, tensors, reverse);
  return [stateStructure.pack(state), (outputStructure as Structure).pack(outputs)];
}

/**
 * Carries a state over the rows of `sequences`. `step` maps the state and a row to `[nextState, output]`, and the result
 * is the last state and the outputs, stacked. Each of the three is a tensor or a nest of tensors; an output may be null.
 */
export function scan<State, Rows, Output>(
  step: (state: State, row: Rows) => readonly [State, Output],
  initial: TensorInput<State>,
  sequences: TensorInput<Rows>,
  options: ScanOptions = {},
  ...surplus: []
): [State, Output] {
  checkNoSurplus("scan", surplus);
  const { reverse = false } = checkOptions("scan", options, { reverse: is.flag });
  return withCallbacks("scan", [step], () => scanNests(step, initial as State, sequences as Rows, reverse));
}

/** Applies `f` to each row of a tensor, or of a nest of tensors, and stacks the results. */
export function mapFn<Rows, Output>(f: (row: Rows) => Output, sequences: TensorInput<Rows>, ...surplus: []): Output {
  checkNoSurplus("mapFn", surplus);
  const step = (_: null, row: Rows): [null, Output] => [null, requireSynchronous(f(row), "the function")];
  return withCallbacks("mapFn", [f], () => scanNests(step, null, sequences as Rows, false)[1]);
}
