// The one dispatch point. Every op call goes to the current interpreter: the immediate one, a tracer, or one such as
// a tape's that passes the call on to the interpreter beneath it.

import { ambient, withAmbient } from "./ambient.ts";
import type { DType } from "./dtype.ts";
import { internal, invalidArgument } from "./errors.ts";
import { type Attrs, getOp, type Op } from "./op.ts";
import { AmbientSetting } from "./setting.ts";
import type { Shape } from "./shape.ts";
import type { Tensor } from "./tensor.ts";

export interface Interpreter {
  /** What the bottom of the stack of interpreters does with a call. */
  readonly kind: "immediate" | "tracing";
  /** `attrs` are as the caller gave them, or resolved. `name` is wished for the node, if one is made. */
  execute(op: Op, inputs: readonly Tensor[], attrs: Attrs, name?: string): Tensor[];
}

export interface RootInterpreter extends Interpreter {
  /** A tensor with unspecified elements, which the caller fills before anything reads it. */
  allocate(dtype: DType, shape: Shape): Tensor;
}

/** @internal */
declare module "./ambient.ts" {
  interface Ambient {
    readonly interpreter?: Interpreter;
  }
}

export const NO_ATTRS: Attrs = Object.freeze({});

let root: RootInterpreter | undefined;
let outermost: Interpreter | undefined;

export function setRootInterpreter(interpreter: RootInterpreter): void {
  root = interpreter;
}

export function rootInterpreter(): RootInterpreter {
  if (!root) throw internal("The runtime has not been loaded.");
  return root;
}

/** Puts an interpreter over the root for all calls that no callback has sent elsewhere, or takes it away. */
export function setOutermostInterpreter(interpreter: Interpreter | undefined): void {
  outermost = interpreter;
}

export function currentInterpreter(): Interpreter {
  return ambient().interpreter ?? outermost ?? rootInterpreter();
}

export function isPromise(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === "function";
}

/** Refuses the result of a callback that did not finish its work before it returned. */
export function requireSynchronous<T>(result: T, caller: string): T {
  if (!isPromise(result)) return result;
  // Nobody will await it, and its failure must not end the process on top of this error.
  result.then(undefined, () => {});
  throw invalidArgument(`${caller}: the callback returned a promise, but must be synchronous. Await outside it.`);
}

/** Sends the ops that `run` calls to `interpreter`. `caller` names the public function in errors. */
export function withInterpreter<T>(interpreter: Interpreter, caller: string, run: () => T): T {
  return requireSynchronous(withAmbient({ interpreter }, run), caller);
}

/** Runs a costly op in its own way, such as in a lower precision. */
export type CostlyOpPolicy = (op: Op, inputs: readonly Tensor[], attrs: Attrs) => Tensor[];

/** That of the running layer. Unlike an interpreter, it also holds within the branches, loops and functions that it traces. */
const costlyOpPolicy = new AmbientSetting(() => ambient().layerCall?.costlyOpPolicy);

export function dispatch(name: string, inputs: readonly Tensor[], attrs: Attrs = NO_ATTRS): Tensor[] {
  const op = getOp(name);
  // A call that states its dtype comes from a graph, which keeps its precision.
  const policy = op.costly && !("T" in attrs) ? costlyOpPolicy.get() : undefined;
  return policy ? policy(op, inputs, attrs) : currentInterpreter().execute(op, inputs, attrs);
}

/** Calls an op and returns its first output. */
export function call(name: string, inputs: readonly Tensor[], attrs: Attrs = NO_ATTRS): Tensor {
  return dispatch(name, inputs, attrs)[0];
}
