// Ops that users define. They become records like any other, so every interpreter treats them as it does the built-in ones.

import { checkInputGradients } from "../../autodiff/registry.ts";
import type { TensorLike } from "../../core/convert.ts";
import { describe } from "../../core/describe.ts";
import { requireSynchronous } from "../../core/dispatch.ts";
import { type DType, isDType } from "../../core/dtype.ts";
import type { TensorData } from "../../core/elements.ts";
import { invalidArgument, locating } from "../../core/errors.ts";
import { isPlainObject } from "../../core/nest.ts";
import { type ArgDef, type AttrDef, type Attrs, type GradientFunction, type Op, registerOp } from "../../core/op.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import type { PartialShape, Shape } from "../../core/shape.ts";
import { resolveValue } from "../../core/signature.ts";
import type { Tensor } from "../../core/tensor.ts";
import { executeOp } from "../../ops/api/execute.ts";
import type { ImplementedOp } from "../../runtime/implementation.ts";
import { blaming } from "../faults.ts";
import { composedOp } from "./composed.ts";
import { computedOp } from "./computed.ts";

const ATTR_KINDS: readonly CustomOpAttr["kind"][] = ["string", "int", "float", "bool", "type", "shape"];

/** An attribute of a custom op. */
export interface CustomOpAttr {
  readonly kind: "string" | "int" | "float" | "bool" | "type" | "shape";
  readonly isList?: boolean;
  /** Without one it is required, unless it is the dtype of an input. */
  readonly default?: unknown;
  readonly allowed?: readonly unknown[];
}

/** A tensor's elements, in the form that `data()` gives. */
export interface HostArray {
  readonly dtype: DType;
  readonly shape: Shape;
  readonly data: TensorData;
}

/** An op has either `compose` or `compute`. */
export interface CustomOp {
  /** A capital and then letters, digits or "_". */
  readonly name: string;
  /** In order: a name for each, with a dtype or the name of an attribute of kind "type". */
  readonly inputs: Readonly<Record<string, string>>;
  readonly outputs: Readonly<Record<string, string>>;
  readonly attrs?: Readonly<Record<string, CustomOpAttr>>;
  /**
   * Gives the shape of each output, or throws to refuse the call. Null is a size, or a whole shape, that is not known:
   * in the inputs while tracing, and in the outputs also if it depends on the data. `compose` needs no rule.
   */
  shape?(shapes: readonly PartialShape[], attrs: Attrs): readonly (PartialShape | null)[];
  /** Makes the outputs with other ops, which fuse with those around them. It is traced, and may use no state. */
  compose?(inputs: readonly Tensor[], attrs: Attrs): readonly Tensor[];
  /** Computes the outputs on the calling thread. One needs a `shape` only if the rule left that open. */
  compute?(
    inputs: readonly HostArray[],
    attrs: Attrs,
  ): readonly { readonly data: TensorData | readonly (number | bigint | boolean | string)[]; readonly shape?: Shape }[];
  /** Whether `compute` has effects or may give another result each time, and so must run once in each call. */
  readonly stateful?: boolean;
  /** As for `registerGradient`; null if it is not differentiable. By default that of `compose`, or none. */
  readonly gradient?: GradientFunction | null;
}

/** What the two kinds of op are made from. */
export interface CheckedDefinition {
  readonly definition: CustomOp;
  /** The record, but for its shape rule and its implementation. */
  readonly base: Omit<ImplementedOp, "infer">;
  /** Runs the user's code, and says whose it is if it fails. */
  guard<T>(what: string, run: () => T): T;
}

function entriesOf<T>(given: Readonly<Record<string, T>>, what: string): [string, T][] {
  if (!isPlainObject(given)) throw invalidArgument(`${what} must be an object, but is ${describe(given)}.`);
  const wrong = Object.keys(given).find((name) => !/^[A-Za-z]\w*$/.test(name));
  if (wrong !== undefined) throw invalidArgument(`${what} has the name "${wrong}", which is not an identifier.`);
  return Object.entries(given);
}

function checkAttr(name: string, given: CustomOpAttr): AttrDef {
  checkOptions(`attribute ${name}`, given, ["kind", "isList", "default", "allowed"]);
  const { kind, isList = false, allowed } = given;
  if (!ATTR_KINDS.includes(kind)) {
    throw invalidArgument(`attribute ${name} has kind ${describe(kind)}. The kinds are ${ATTR_KINDS.join(", ")}.`);
  }
  if (allowed !== undefined && !Array.isArray(allowed)) throw invalidArgument(`allowed of ${name} must be an array.`);
  const def = { kind, isList, allowed, default: given.default };
  if (def.default !== undefined) resolveValue(name, def, def.default);
  return def;
}

function checkArgs(given: CustomOp["inputs"], attrs: Op["attrs"], what: string): ArgDef[] {
  return entriesOf(given, what).map(([name, type]) => {
    if (isDType(type) || (attrs[type]?.kind === "type" && !attrs[type].isList)) return { name, type, isList: false };
    throw invalidArgument(
      `${name} has type ${describe(type)}, which is neither a dtype nor an attribute that holds one.`,
    );
  });
}

function checkSignature(definition: CustomOp): Pick<Op, "name" | "inputs" | "outputs" | "attrs"> {
  const { name, shape, compose, compute, gradient, stateful } = definition;
  if (typeof name !== "string" || !/^[A-Z]\w*$/.test(name)) {
    throw invalidArgument(`an op's name is a capital and then letters, digits or "_", but got ${describe(name)}.`);
  }
  for (const [field, value] of Object.entries({ shape, compose, compute, gradient: gradient ?? undefined })) {
    if (value !== undefined && typeof value !== "function") throw invalidArgument(`${field} must be a function.`);
  }
  if (!compose === !compute) throw invalidArgument(`${name} needs either compose or compute.`);
  if (compute && !shape) throw invalidArgument(`${name} has compute, and so needs a shape rule.`);
  if (compose && stateful) throw invalidArgument(`${name} is composed, and so cannot be stateful.`);
  const declared = entriesOf(definition.attrs ?? {}, "attrs");
  const attrs = Object.fromEntries(declared.map(([key, def]) => [key, checkAttr(key, def)]));
  const [inputs, outputs] = (["inputs", "outputs"] as const).map((what) => checkArgs(definition[what], attrs, what));
  return { name, inputs, outputs, attrs };
}

/** @param culprit The plugin that it is from, if any. */
export function makeOp(definition: CustomOp, culprit?: string): ImplementedOp {
  checkOptions("an op", definition, [
    "name",
    "inputs",
    "outputs",
    "attrs",
    "shape",
    "compose",
    "compute",
    "stateful",
    "gradient",
  ]);
  const signature = checkSignature(definition);
  const guard: CheckedDefinition["guard"] = (what, run) =>
    blaming(culprit ? `${what} of ${culprit}` : what, () => requireSynchronous(run(), what));
  const { gradient, compose, stateful } = definition;
  const checked: GradientFunction | null | undefined =
    gradient &&
    ((dys, call, needed) => guard("gradient", () => checkInputGradients(gradient(dys, call, needed), call.inputs)));
  const base = {
    ...signature,
    hostInputs: [],
    hostPositions: [],
    shapeInputs: [],
    costly: !compose,
    stateUse: () => (stateful ? ("writes" as const) : undefined),
    isLowered: () => false,
    foldSizes: () => undefined,
    gradient: checked,
  };
  return (compose ? composedOp : computedOp)({ definition, base, guard });
}

/** Registers an op for good, under a name that `executeOp` and graphs can use. Returns a function that calls it. */
export function defineOp(
  definition: CustomOp,
  ...surplus: []
): (inputs: readonly TensorLike[], attrs?: Attrs) => Tensor[] {
  checkNoSurplus("defineOp", surplus);
  locating("defineOp", () => registerOp(makeOp(definition)));
  const { name } = definition;
  return (...args) => executeOp(name, ...args);
}
