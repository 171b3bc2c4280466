// Which function differentiates a call: the call's own, else one that a user registered, else the op's.

import { describe } from "../core/describe.ts";
import { alreadyExists, invalidArgument, notFound } from "../core/errors.ts";
import { type Attrs, type ForwardCall, type GradientFunction, getOp, type Op, OWN_GRADIENT } from "../core/op.ts";
import { checkNoSurplus, checkOptions } from "../core/options.ts";
import { is } from "../core/rules.ts";
import { shapesAgree, showShape } from "../core/shape.ts";
import { Tensor } from "../core/tensor.ts";

/** Maps the inputs' tangents, of which at least one is not null, to a tangent or null for each output. */
type TangentFunction = (tangents: readonly (Tensor | null)[], call: ForwardCall) => (Tensor | null)[];

const registered = new Map<Op, GradientFunction | null>();
/** By the registered gradient that each goes with, so that it is replaced and put back along with that. */
const tangentRules = new WeakMap<GradientFunction, TangentFunction>();
let version = 0;

/** Changes whenever a registration does, which makes traced gradients stale. */
export const registryVersion = (): number => version;

/** Null if the call is not differentiable, and undefined if nothing says. */
export function gradientOf(op: Op, attrs: Attrs): GradientFunction | null | undefined {
  const own = attrs[OWN_GRADIENT];
  if (typeof own === "function") return own as GradientFunction;
  return registered.has(op) ? registered.get(op) : op.gradient;
}

/** The forward rule that was registered with the call's gradient, if any. */
export function tangentRuleOf(op: Op, attrs: Attrs): TangentFunction | undefined {
  const gradient = gradientOf(op, attrs);
  return gradient ? tangentRules.get(gradient) : undefined;
}

/** Refuses a gradient that is not like the tensor, or the variable, that it is for. */
export function checkGradient(gradient: unknown, of: Tensor, what: string): Tensor {
  if (!(gradient instanceof Tensor)) throw invalidArgument(`${what} must be a tensor, but is ${describe(gradient)}.`);
  const { dtype, shape } = (of.dtype === "resource" && of.type.contents) || of.type;
  if (dtype === "resource" || (gradient.dtype === dtype && shapesAgree(gradient.dims, shape))) return gradient;
  const [wanted, got] = [`${dtype} ${showShape(shape)}`, `${gradient.dtype} ${showShape(gradient.dims)}`];
  throw invalidArgument(`${what} must be ${wanted}, but is ${got}.`);
}

/** Checks what a user's function gave for the inputs, or with `side` the tangents that it gave for the outputs. */
export function checkInputGradients(
  gradients: unknown,
  inputs: readonly Tensor[],
  side: "input" | "output" = "input",
): (Tensor | null)[] {
  const what = side === "input" ? "gradient" : "tangent";
  if (!Array.isArray(gradients) || gradients.length !== inputs.length) {
    throw invalidArgument(
      `expected a ${what} or null for each of ${inputs.length} ${side}s, but got ${describe(gradients)}.`,
    );
  }
  return inputs.map((input, at) =>
    gradients[at] === null ? null : checkGradient(gradients[at], input, `the ${what} of ${side} ${at}`),
  );
}

/** For `registerGradient`. */
export interface RegisterGradientOptions {
  /** Whether to replace the gradient that the op has. Otherwise, that it has one is ALREADY_EXISTS. */
  override?: boolean;
  /** A rule for forward mode, which is otherwise derived from the gradient. */
  tangent?: TangentFunction;
}

/**
 * Sets the gradient of every call of an op, or with null marks the op as not differentiable. Returns a function that
 * puts back what was there.
 *
 * `gradient` gets a gradient for each output, null for the unused ones; the call's inputs, outputs and attributes; and
 * which inputs need a gradient. It returns a gradient or null for each input.
 */
export function registerGradient(
  opName: string,
  gradient: GradientFunction | null,
  options: RegisterGradientOptions = {},
  ...surplus: []
): () => void {
  checkNoSurplus("registerGradient", surplus);
  const { override = false, tangent } = checkOptions("registerGradient", options, {
    override: is.flag,
    tangent: is.callback,
  });
  const op = getOp(opName);
  if (gradient !== null && typeof gradient !== "function") {
    throw invalidArgument(`registerGradient: expected a function or null, but got ${describe(gradient)}.`);
  }
  if (tangent && !gradient) throw invalidArgument("registerGradient: tangent needs a gradient beside it, not null.");
  if (!override && gradientOf(op, {}) !== undefined) {
    throw alreadyExists(`registerGradient: ${opName} already has a gradient. Pass { override: true } to replace it.`);
  }
  const earlier = registered.get(op);
  const set = (value: GradientFunction | null | undefined): void => {
    if (value === undefined) registered.delete(op);
    else registered.set(op, value);
    version++;
  };
  const checked: GradientFunction | null =
    gradient && ((dys, call, needed) => checkInputGradients(gradient(dys, call, needed), call.inputs));
  if (checked && tangent) {
    tangentRules.set(checked, (given, call) => checkInputGradients(tangent(given, call), call.outputs, "output"));
  }
  set(checked);
  return () => set(earlier);
}

/** The function that differentiates an op, or null if it is not differentiable. NOT_FOUND if it has neither. */
export function getGradient(opName: string, ...surplus: []): GradientFunction | null {
  checkNoSurplus("getGradient", surplus);
  const gradient = gradientOf(getOp(opName), {});
  if (gradient === undefined) throw notFound(`${opName} has no gradient.`);
  return gradient;
}
