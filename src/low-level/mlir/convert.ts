// Converts a parsed module to FunctionDefs. The dialect leaves out the attributes that follow from an operation's types
// and orders effects by position, where a FunctionDef needs every attribute and control edges.

import { getOrCreate, sameItems } from "../../core/arrays.ts";
import { toIntegers } from "../../core/convert.ts";
import { invalidArgument, locating, resourceExhausted, unimplemented } from "../../core/errors.ts";
import { stateUseOf } from "../../core/graph.ts";
import { type AttrDef, findOp, getOp, type Op, type StateUse, type TensorType } from "../../core/op.ts";
import { inferFromInputs, resolveAttrs, resolveValue } from "../../core/signature.ts";
import { FunctionDefBuilder, type TypedRef } from "../../graphdef/export/function-def.ts";
import { MOST_NESTED_CALLS } from "../../graphdef/import/library.ts";
import type { FunctionDef } from "../../proto/graph_pb.ts";
import type { MlirFunction, MlirOperation } from "./parse.ts";
import type { Splat } from "./parse-dense.ts";
import type { Attribute } from "./parse-values.ts";
import { CONTROL_FLOW } from "./syntax.ts";

interface Converted {
  readonly def: FunctionDef;
  readonly stateUse: StateUse | undefined;
}

const dtypesIn = (types: readonly TensorType[]): TensorType["dtype"][] => types.map(({ dtype }) => dtype);

function requireDTypes(what: string, values: readonly TypedRef[], declared: readonly TensorType[]): void {
  const [found, wanted] = [dtypesIn(values.map(({ type }) => type)), dtypesIn(declared)];
  if (!sameItems(found, wanted)) throw invalidArgument(`${what} are (${found}), but the type says (${wanted}).`);
}

function opOf({ name, attrs }: MlirOperation): Op {
  const bare = name.startsWith("tf.") ? name.slice("tf.".length) : "";
  const op = findOp(CONTROL_FLOW.includes(bare) && attrs.get("is_stateless")?.value ? `Stateless${bare}` : bare);
  if (!op) throw unimplemented("the operation is not supported.");
  return op;
}

function attrValue(key: string, attribute: Attribute, { kind, isList }: AttrDef): unknown {
  const items = attribute.kind === "list" ? attribute.value : [attribute];
  if ((attribute.kind === "list") !== isList || items.some((item) => item.kind !== kind)) {
    throw invalidArgument(`attribute ${key} must be ${isList ? "a list of kind" : "of kind"} ${kind}.`);
  }
  return isList ? items.map((item) => item.value) : attribute.value;
}

/** All of the op's attributes, with names for functions. */
function attrsOf(
  op: Op,
  { attrs, inputs, outputs }: MlirOperation,
): { attrs: Record<string, unknown>; callees: string[] } {
  const values: Record<string, unknown> = {};
  const functions: Record<string, unknown> = {};
  const defs: Record<string, AttrDef> = {};
  for (const [key, def] of Object.entries(op.attrs)) {
    const given = attrs.get(key);
    if (def.kind === "func") {
      if (!given) throw invalidArgument(`attribute ${key} is required.`);
      functions[key] = attrValue(key, given, def);
    } else {
      defs[key] = def;
      if (given) values[key] = resolveValue(key, def, attrValue(key, given, def));
    }
  }
  inferFromInputs(op, values, dtypesIn(inputs));
  locating("its results", () => inferFromInputs({ inputs: op.outputs }, values, dtypesIn(outputs)));
  const resolved = resolveAttrs({ ...op, attrs: defs }, dtypesIn(inputs), values);
  return { attrs: { ...resolved, ...functions }, callees: Object.values(functions).flat() as string[] };
}

function addFill(builder: FunctionDefBuilder, operation: MlirOperation, { element, shape }: Splat): string[] {
  const { label: name = "Const", inputs, outputs } = operation;
  if (inputs.length > 0 || !sameItems(dtypesIn(outputs), [element.dtype])) {
    throw invalidArgument(`its type must be () -> a tensor of ${element.dtype}.`);
  }
  const operands = [toIntegers(shape), element].flatMap((value) =>
    builder.addNode({ name: `${name}/operand`, op: getOp("Const"), inputs: [], attrs: { value, dtype: value.dtype } }),
  );
  return builder.addNode({
    name,
    op: getOp("Fill"),
    inputs: operands,
    attrs: { T: element.dtype, index_type: "int32" },
  });
}

class ModuleConverter {
  /** Each after those that it calls. */
  readonly converted = new Map<string, Converted>();
  private readonly functions = new Map<string, MlirFunction>();

  constructor(functions: readonly MlirFunction[]) {
    for (const parsed of functions) {
      if (this.functions.has(parsed.name)) throw invalidArgument(`two functions are named "${parsed.name}".`);
      this.functions.set(parsed.name, parsed);
    }
  }

  convert(name: string, callers: readonly string[]): Converted {
    const parsed = this.functions.get(name);
    if (!parsed) throw invalidArgument(`the module has no function named "${name}".`);
    if (callers.includes(name)) throw invalidArgument(`function ${name} calls itself, which is not supported.`);
    if (callers.length >= MOST_NESTED_CALLS) throw resourceExhausted(`calls nest over ${MOST_NESTED_CALLS} deep.`);
    return getOrCreate(this.converted, name, () => this.convertBody(parsed, [...callers, name]));
  }

  private convertBody(parsed: MlirFunction, callers: readonly string[]): Converted {
    const builder = new FunctionDefBuilder();
    const values = new Map<string, TypedRef>();
    const define = (name: string, value: TypedRef): void => {
      if (values.has(name)) throw invalidArgument(`${name} is defined twice.`);
      values.set(name, value);
    };
    const use = (name: string): TypedRef => {
      const value = values.get(name);
      if (!value) throw invalidArgument(`${name} is used before it is defined.`);
      return value;
    };
    for (const { value, type, name = "arg" } of parsed.parameters) {
      define(value, { type, ref: builder.addParameter(name, type) });
    }
    for (const operation of parsed.operations) {
      locating(operation.name, () => {
        const operands = operation.operands.map(use);
        requireDTypes("its operands", operands, operation.inputs);
        const refs = this.addNode(builder, operation, operands, callers);
        for (const [at, name] of operation.results.entries()) {
          define(name, { ref: refs[at], type: operation.outputs[at] });
        }
      });
    }
    const returned = parsed.returned.map(use);
    requireDTypes(`the results of ${parsed.name}`, returned, parsed.resultTypes);
    return { def: builder.finish(parsed.name, returned), stateUse: builder.stateUse };
  }

  private addNode(
    builder: FunctionDefBuilder,
    operation: MlirOperation,
    operands: readonly TypedRef[],
    callers: readonly string[],
  ): string[] {
    const op = opOf(operation);
    const value = operation.attrs.get("value");
    if (op.name === "Const" && value?.kind === "splat") return addFill(builder, operation, value.value);
    const { attrs, callees } = attrsOf(op, operation);
    const called = callees.map((name) => this.convert(name, callers));
    const gradient = operation.attrs.get("_gradient_op_type");
    return builder.addNode({
      name: operation.label ?? op.name,
      op,
      inputs: operands.map(({ ref }) => ref),
      attrs,
      stateUse: called.length > 0 ? stateUseOf(called) : op.stateUse(attrs),
      gradientName: gradient?.kind === "string" ? (gradient.value as string) : undefined,
    });
  }
}

/** The module's one public function, last, after those that it calls. */
export function convertModule(functions: readonly MlirFunction[]): FunctionDef[] {
  const entries = functions.filter(({ isPrivate }) => !isPrivate);
  if (entries.length !== 1) throw invalidArgument(`a module must have one public function, but has ${entries.length}.`);
  const converter = new ModuleConverter(functions);
  converter.convert(entries[0].name, []);
  return [...converter.converted.values()].map(({ def }) => def);
}
