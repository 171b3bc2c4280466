// A custom gradient is an IdentityN over a function's results and then its arguments, as TensorFlow saves it. The node
// carries the gradient in an attribute, so it survives tracing, inlining and differentiation of the graph around it.
//
// The attribute `_gradient` holds a GradientFunction. It may run after the trace has ended, on a copy of the graph, so
// it must use no tensor of the trace: those that it needs go last among the node's inputs, and it finds them there.
// Before those come the tensors that the function closes over, so that a gradient for one is refused and not dropped.

import { isTrainableHandle } from "../../autodiff/recorder.ts";
import { checkInputGradients, gradientOf } from "../../autodiff/registry.ts";
import { zeroGradientFor } from "../../autodiff/zeros.ts";
import { ambient, withAmbient } from "../../core/ambient.ts";
import { spreadOver } from "../../core/arrays.ts";
import { type TensorLike, toTensor } from "../../core/convert.ts";
import { describe } from "../../core/describe.ts";
import { currentInterpreter, dispatch, withInterpreter } from "../../core/dispatch.ts";
import { INEXACT } from "../../core/dtype.ts";
import { invalidArgument, locating, unimplemented } from "../../core/errors.ts";
import { leavesOf, withLeaves } from "../../core/nest.ts";
import { type GradientFunction, OWN_GRADIENT, RESULT_COUNT } from "../../core/op.ts";
import { checkCallback, checkNoSurplus } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import { Tensor, upcomingTensorId } from "../../core/tensor.ts";
import { Variable } from "../../core/variable.ts";
import { variableOf } from "../../runtime/resource.ts";
import { replay } from "../replay.ts";
import { traceCallback } from "../tracer.ts";

/** A gradient that calls its own function would otherwise be traced without end. */
const MOST_NESTED_TRACES = 4;

type Gradients = (Tensor | null)[];

interface Closure {
  readonly kept: readonly Tensor[];
  run(dys: readonly Tensor[], kept: readonly Tensor[]): Gradients;
}

const isInexact = ({ dtype }: Tensor): boolean => INEXACT.includes(dtype);

/** Traces the gradient now, to learn which tensors it uses. A failure is reported only if the gradient is asked for. */
function traceClosure(results: readonly Tensor[], backward: (dys: readonly Tensor[]) => Gradients): Closure {
  const { gradientTraceDepth = 0 } = ambient();
  try {
    if (gradientTraceDepth >= MOST_NESTED_TRACES) {
      throw unimplemented(`traced custom gradients that call each other go to order ${MOST_NESTED_TRACES} only.`);
    }
    let given: Gradients = [];
    const types = results.map((result) => result.type);
    const { graph, captures } = traceCallback("custom_gradient", types, (dys) => {
      given = withAmbient({ gradientTraceDepth: gradientTraceDepth + 1 }, () => backward(dys));
      return given.filter((gradient) => gradient !== null);
    });
    const run = (dys: readonly Tensor[], kept: readonly Tensor[]): Gradients =>
      spreadOver(given, replay(graph, [...dys, ...kept]));
    return { kept: captures, run };
  } catch (error) {
    const run = (): never => {
      throw error;
    };
    return { kept: [], run };
  }
}

/** What the function that is given to `customGradient` returns. */
export interface WithGradient<Value> {
  /** A tensor, or tensors in nested arrays and objects. */
  value: Value;
  /**
   * Maps the gradient of `value`, which has its structure, to a gradient or null for each argument and then for each of
   * `variables`: the trainable ones that the function read. A lone gradient needs no array.
   */
  gradient(dy: Value, variables: readonly Variable[]): Tensor | null | readonly (Tensor | null)[];
}

/** Runs the callback, and lists the trainable variables that it uses, and the earlier tensors that it has a slope by. */
function notingUses<T>(run: () => T): [T, Variable[], Tensor[]] {
  const handles = new Map<number, Tensor>();
  const earlier = new Map<number, Tensor>();
  const firstOwnId = upcomingTensorId();
  const beneath = currentInterpreter();
  const execute: typeof beneath.execute = (op, inputs, attrs, name) => {
    for (const input of inputs) if (isTrainableHandle(input)) handles.set(input.id, input);
    const outputs = beneath.execute(op, inputs, attrs, name);
    if (gradientOf(op, attrs) === null || !outputs.some(isInexact)) return outputs;
    for (const input of inputs) if (input.id < firstOwnId && isInexact(input)) earlier.set(input.id, input);
    return outputs;
  };
  const result = withInterpreter({ kind: beneath.kind, execute }, "customGradient", run);
  const variables = [...handles.values()].map((handle) => {
    const { name = "Variable", contents } = handle.handle ?? {};
    return new Variable(handle, name, contents?.dtype ?? variableOf(handle).dtype, true);
  });
  return [result, variables, [...earlier.values()]];
}

function callWithGradient<Value>(f: (...args: Tensor[]) => WithGradient<Value>, args: Tensor[]): Value {
  const [returned, variables, earlier] = notingUses(() => f(...args));
  const closedOver = earlier.filter((tensor) => !tensor.isDisposed && !args.some(({ id }) => id === tensor.id));
  const results = leavesOf(returned?.value);
  if (results.length === 0 || !results.every((result) => result instanceof Tensor)) {
    throw invalidArgument(
      `the function must return { value, gradient }, with tensors as value, not ${describe(returned)}.`,
    );
  }
  const { value, gradient } = returned;
  const sources = [...args, ...variables.map((variable) => variable.handle)];
  const backward = (dys: readonly Tensor[]): Gradients => {
    check("the custom gradient", gradient, is.callback);
    return locating(`custom gradient of ${args.length} arguments and ${variables.length} variables`, () =>
      checkInputGradients([gradient(withLeaves(value, dys) as Value, variables)].flat(), sources),
    );
  };
  const { kept, run } =
    currentInterpreter().kind === "tracing" ? traceClosure(results, backward) : { kept: [], run: backward };
  const [count, closedFrom] = [results.length, results.length + sources.length];
  const keptFrom = closedFrom + closedOver.length;
  const own: GradientFunction = (dys, { inputs }, needed) => {
    if (needed.slice(closedFrom, keptFrom).includes(true)) {
      throw invalidArgument(
        "a gradient is needed for a tensor that a function with a custom gradient closes over, and would be lost. " +
          "Make the tensor an argument, or use tf.stopGradient of it.",
      );
    }
    const filled = inputs.slice(0, count).map((result, at) => dys[at] ?? zeroGradientFor(result));
    return [...filled.map(() => null), ...run(filled, inputs.slice(keptFrom))];
  };
  const inputs = [...results, ...sources, ...closedOver, ...kept];
  return withLeaves(value, dispatch("IdentityN", inputs, { [OWN_GRADIENT]: own, [RESULT_COUNT]: count })) as Value;
}

/**
 * Makes a function whose gradient is the one that it returns, not that of the ops that it calls.
 *
 * ```ts
 * const clipGradient = tf.customGradient((x) => ({ value: x, gradient: (dy) => dy.maximum(-1).minimum(1) }));
 * ```
 */
export function customGradient<Value = Tensor>(
  f: (...args: Tensor[]) => WithGradient<Value>,
  ...surplus: []
): (...args: TensorLike[]) => Value {
  checkNoSurplus("customGradient", surplus);
  checkCallback("customGradient", f);
  const converted = (args: readonly TensorLike[]): Tensor[] => args.map((arg) => toTensor(arg));
  return (...args) => locating(f.name || "customGradient", () => callWithGradient(f, converted(args)));
}
