// Ops that users define. They become records like any other, so every interpreter treats them as it does the built-in ones.

import { checkInputGradients } from "../../autodiff/registry.ts";
import type { TensorLike } from "../../core/convert.ts";
import { describe } from "../../core/describe.ts";
import { requireSynchronous } from "../../core/dispatch.ts";
import { isDType } from "../../core/dtype.ts";
import { invalidArgument, locating } from "../../core/errors.ts";
import { type ArgDef, type AttrDef, type Attrs, type GradientFunction, type Op, registerOp } from "../../core/op.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import { resolveValue } from "../../core/signature.ts";
import type { Tensor } from "../../core/tensor.ts";
import { executeOp } from "../../ops/api/execute.ts";
import type { ImplementedOp } from "../../runtime/implementation.ts";
import { blaming } from "../faults.ts";
import { composedOp } from "./composed.ts";
import { computedOp } from "./computed.ts";
import type { CheckedDefinition, CustomOp, CustomOpAttr } from "./definition.ts";

const ATTR_KIND = is.oneOf(["string", "int", "float", "bool", "type", "shape"]);
const ATTR_FIELDS = { kind: ATTR_KIND, isList: is.flag, default: is.checkedInUse, allowed: is.array };

const OP_FIELDS = {
  name: is.text,
  inputs: is.checkedInUse,
  outputs: is.checkedInUse,
  attrs: is.checkedInUse,
  shape: is.callback,
  compose: is.callback,
  compute: is.callback,
  stateful: is.flag,
  gradient: is.orNull(is.callback),
};

function entriesOf<T>(given: Readonly<Record<string, T>>, what: string): [string, T][] {
  check(what, given, is.plainObject);
  const wrong = Object.keys(given).find((name) => !/^[A-Za-z]\w*$/.test(name));
  if (wrong !== undefined) throw invalidArgument(`${what} has the name "${wrong}", which is not an identifier.`);
  return Object.entries(given);
}

function checkAttr(name: string, given: CustomOpAttr): AttrDef {
  const { kind, isList = false, allowed } = checkOptions(`attribute ${name}`, given, ATTR_FIELDS);
  check(`attribute ${name}: kind`, kind, ATTR_KIND);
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
  const { name, shape, compose, compute, stateful } = definition;
  if (typeof name !== "string" || !/^[A-Z]\w*$/.test(name)) {
    throw invalidArgument(`an op's name is a capital and then letters, digits or "_", but got ${describe(name)}.`);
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
  const signature = checkSignature(checkOptions("an op", definition, OP_FIELDS));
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
  locating("defineOp", () => {
    const op = makeOp(definition);
    registerOp(op.name, op);
  });
  const { name } = definition;
  return (...args) => executeOp(name, ...args);
}
