// Checks a call against an op's signature, and completes its attributes.

import { concatMap, sameItems, times } from "./arrays.ts";
import { describe } from "./describe.ts";
import { type DType, isDType } from "./dtype.ts";
import { invalidArgument } from "./errors.ts";
import { OpGraph } from "./graph.ts";
import type { ArgDef, AttrDef, Attrs, Op, ScalarAttrKind } from "./op.ts";
import { fromPartialShape, type PartialShape } from "./shape.ts";
import { Tensor } from "./tensor.ts";

/** The longest list of tensors that an op may take or give. */
const MAX_LIST_LENGTH = 1 << 20;
/** Larger int64s would round up to 2^63, which no file can hold. */
const LARGEST_INT64_NUMBER = 2 ** 63 - 2 ** 10;

const ACCEPTS: Record<ScalarAttrKind, (value: unknown) => boolean> = {
  string: (value) => typeof value === "string",
  int: (value) => Number.isInteger(value) || typeof value === "bigint",
  float: (value) => typeof value === "number",
  bool: (value) => typeof value === "boolean",
  type: isDType,
  shape: (value) => value === null || Array.isArray(value),
  tensor: (value) => value instanceof Tensor && !value.isSymbolic,
  func: (value) => value instanceof OpGraph,
};

function resolveInteger(name: string, def: AttrDef, value: number | bigint): number | bigint {
  if (value < -(2 ** 63) || value >= 2 ** 63) throw invalidArgument(`${name} is ${value}, which is not an int64.`);
  return def.isExact ? BigInt(value) : Math.min(Number(value), LARGEST_INT64_NUMBER);
}

function resolveItem(name: string, def: AttrDef, value: unknown): unknown {
  if (!ACCEPTS[def.kind](value)) {
    throw invalidArgument(`attribute ${name} takes values of kind ${def.kind}, but got ${describe(value)}.`);
  }
  if (def.allowed && !def.allowed.includes(value)) {
    const what = def.kind === "type" ? `dtype ${value} is not supported for ${name}` : `${name} is ${describe(value)}`;
    throw invalidArgument(`${what}; it must be one of ${def.allowed.join(", ")}.`);
  }
  if (def.kind === "shape" && value !== null) return fromPartialShape(value as PartialShape);
  // TensorFlow stores float attributes in 32 bits, which shows in float64 results.
  if (def.kind === "float") return Math.fround(value as number);
  return def.kind === "int" ? resolveInteger(name, def, value as number | bigint) : value;
}

export function resolveValue(name: string, def: AttrDef, value: unknown): unknown {
  if (value === undefined) throw invalidArgument(`attribute ${name} is required.`);
  if (!def.isList) {
    if (def.minimum !== undefined && Number(value) < def.minimum) {
      throw invalidArgument(`${name} must be at least ${def.minimum}, but is ${value}.`);
    }
    return resolveItem(name, def, value);
  }
  if (!Array.isArray(value)) throw invalidArgument(`attribute ${name} must be a list, but got ${describe(value)}.`);
  if (value.length < (def.minimum ?? 0)) {
    throw invalidArgument(`${name} needs at least ${def.minimum} items, but has ${value.length}.`);
  }
  return Array.from(value, (item) => resolveItem(name, def, item));
}

/** How many tensors an input or output stands for, or undefined if `attrs` do not say. */
function declaredLength(arg: ArgDef, attrs: Attrs): number | undefined {
  if (!arg.isList) return 1;
  if (!arg.lengthAttr) return (attrs[arg.type] as DType[] | undefined)?.length;
  const length = attrs[arg.lengthAttr] as number | undefined;
  if (length !== undefined && (length < 0 || length > MAX_LIST_LENGTH)) {
    throw invalidArgument(`${arg.lengthAttr} must be in [0, ${MAX_LIST_LENGTH}], but is ${length}.`);
  }
  return length;
}

const isList = (arg: ArgDef): boolean => arg.isList;
/** Few ops have one, and a model's first call comes through here many thousands of times. */
const hasList = (args: readonly ArgDef[]): boolean => args.some(isList);

const typeOf = (arg: ArgDef, attrs: Attrs): DType | DType[] =>
  isDType(arg.type) ? arg.type : (attrs[arg.type] as DType | DType[]);

/** Lists whose length is not given share the inputs that are left over. */
function inputLengths(op: Pick<Op, "inputs">, attrs: Attrs, count: number): number[] {
  const declared = op.inputs.map((arg) => declaredLength(arg, attrs));
  const open = op.inputs.filter((_, position) => declared[position] === undefined);
  if (new Set(open.map((arg) => arg.lengthAttr ?? arg.type)).size > 1) {
    throw invalidArgument(`attributes ${open.map((arg) => arg.lengthAttr ?? arg.type).join(" and ")} are required.`);
  }
  const leftOver = declared.reduce<number>((left, length) => left - (length ?? 0), count);
  if (open.length === 0 ? leftOver !== 0 : leftOver < 0 || leftOver % open.length !== 0) {
    const names = op.inputs.map((arg, position) =>
      arg.isList ? `${arg.name}[${declared[position] ?? ""}]` : arg.name,
    );
    throw invalidArgument(`takes the inputs (${names.join(", ")}), but got ${count} tensors.`);
  }
  return declared.map((length) => length ?? leftOver / open.length);
}

/** Adds to `attrs` the dtypes and counts that follow from the inputs, and refuses those that contradict them. */
export function inferFromInputs(
  op: Pick<Op, "inputs">,
  attrs: Record<string, unknown>,
  dtypes: readonly DType[],
): void {
  const fitsAsItIs = (arg: ArgDef, at: number): boolean => !arg.isList && typeOf(arg, attrs) === dtypes[at];
  if (dtypes.length === op.inputs.length && op.inputs.every(fitsAsItIs)) return;
  const lengths = inputLengths(op, attrs, dtypes.length);
  const decidedBy = new Map<string, string>();
  let start = 0;
  op.inputs.forEach((arg, position) => {
    const own = dtypes.slice(start, start + lengths[position]);
    start += own.length;
    if (arg.lengthAttr) attrs[arg.lengthAttr] = own.length;
    const inferred = arg.isList && !arg.lengthAttr ? own : own[0];
    if (!isDType(arg.type) && attrs[arg.type] === undefined && inferred) {
      attrs[arg.type] = inferred;
      decidedBy.set(arg.type, arg.name);
    }
    dtypesOf([arg], attrs).forEach((expected, item) => {
      if (own[item] === expected) return;
      const source = decidedBy.get(arg.type);
      const wanted = source
        ? `${source} is ${expected}. Tensors never change dtype unasked: cast one`
        : `must be ${expected}`;
      throw invalidArgument(`${arg.isList ? `${arg.name}[${item}]` : arg.name} is ${own[item]}, but ${wanted}.`);
    });
  });
}

const reusable = new WeakMap<Attrs, { readonly op: Op; readonly dtypes: readonly DType[] }>();

/** Resolves attributes that many calls will pass, so that those need not. */
export function reusableAttrs(op: Op, dtypes: readonly DType[], given: Attrs): Attrs {
  const attrs = resolveAttrs(op, dtypes, given);
  reusable.set(attrs, { op, dtypes });
  return attrs;
}

/** Validates the dtypes and attributes of a call, and adds the attributes that are inferred or have defaults. */
export function resolveAttrs(op: Op, dtypes: readonly DType[], given: Attrs): Attrs {
  const known = reusable.get(given);
  if (known?.op === op && sameItems(known.dtypes, dtypes)) return given;
  const attrs: Record<string, unknown> = {};
  for (const name of Object.keys(given)) {
    const value = given[name];
    if (value === undefined || name === "__proto__") continue;
    if (Object.hasOwn(op.attrs, name)) attrs[name] = resolveValue(name, op.attrs[name], value);
    else if (name.startsWith("_")) attrs[name] = value;
    else throw invalidArgument(`unknown attribute "${name}". The attributes are ${Object.keys(op.attrs).join(", ")}.`);
  }
  const missing = Object.keys(op.attrs).filter((name) => !Object.hasOwn(attrs, name));
  inferFromInputs(op, attrs, dtypes);
  for (const name of missing) attrs[name] = resolveValue(name, op.attrs[name], attrs[name] ?? op.attrs[name].default);
  return attrs;
}

/** `resolveAttrs` for a call on these tensors. */
export function resolveCall(op: Op, inputs: readonly Tensor[], given: Attrs): Attrs {
  const dtypes = inputs.map((input) => input.dtype);
  return resolveAttrs(op, dtypes, given);
}

/** The dtype of each tensor of some inputs or outputs. */
export function dtypesOf(args: readonly ArgDef[], attrs: Attrs): DType[] {
  if (!hasList(args)) return args.map((arg) => typeOf(arg, attrs) as DType);
  return concatMap(args, (arg) => {
    const type = typeOf(arg, attrs);
    return Array.isArray(type) ? type : times(declaredLength(arg, attrs) ?? 0, () => type);
  });
}

/** The input or output that each tensor belongs to. */
export function argOfEach(args: readonly ArgDef[], attrs: Attrs): readonly ArgDef[] {
  if (!hasList(args)) return args;
  return concatMap(args, (arg) => times(declaredLength(arg, attrs) ?? 0, () => arg));
}

/** Sorts a flat list by the names of the inputs or outputs. */
export function groupByName<T>(args: readonly ArgDef[], attrs: Attrs, flat: readonly T[]): Record<string, T | T[]> {
  const named: Record<string, T | T[]> = {};
  let start = 0;
  for (const arg of args) {
    const length = declaredLength(arg, attrs) ?? 0;
    named[arg.name] = arg.isList ? flat.slice(start, start + length) : flat[start];
    start += length;
  }
  return named;
}
