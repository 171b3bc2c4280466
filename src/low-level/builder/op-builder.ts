// Puts one call together piece by piece. The call goes through the one dispatch point, so the same builder computes,
// is recorded by a tape, or adds a node, depending only on where `execute` is called.

import { describe } from "../../core/describe.ts";
import { currentInterpreter } from "../../core/dispatch.ts";
import { failedPrecondition, invalidArgument, locating } from "../../core/errors.ts";
import { isPlainObject } from "../../core/nest.ts";
import type { ArgDef, AttrDef, Attrs, Op } from "../../core/op.ts";
import { checkNoSurplus } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import { dtypesOf, inferFromInputs, resolveValue } from "../../core/signature.ts";
import { Tensor } from "../../core/tensor.ts";
import { Variable } from "../../core/variable.ts";
import { withDevice } from "../../devices/api.ts";
import type { Device } from "../../devices/device.ts";
import { GraphFunction } from "../../devices/graph-functions.ts";
import { parseDeviceName } from "../../devices/names.ts";
import { attrFromProto, functionsIn } from "../../graphdef/import/attrs.ts";
import { functionIn, opOrFunction, withGraphs } from "../../ops/by-name.ts";
import { decodeMessage } from "../../proto/decode.ts";
import { AttrValueSchema } from "../../proto/graph_pb.ts";
import { type OpSignature, publicValue, signatureOf } from "./op-definition.ts";

/** A variable stands for its handle. Pass `variable.read()` for its value. */
type Input = Tensor | Variable;

function tensorOf(input: Input): Tensor {
  if (input instanceof Variable) return input.handle;
  if (input instanceof Tensor) return input;
  throw invalidArgument(`an input must be a tensor or a variable, but is ${describe(input)}.`);
}

function resolveAttr(key: string, def: AttrDef, value: unknown): unknown {
  if (def.kind !== "func") return resolveValue(key, def, value);
  if (!def.isList) return functionIn(key, value);
  if (Array.isArray(value)) return value.map((item) => functionIn(key, item));
  throw invalidArgument(`attribute ${key} must be a list, but got ${describe(value)}.`);
}

/** All that `reset` forgets. */
class Draft {
  readonly signature: OpSignature;
  /** A list that was added as one stays together. */
  readonly inputs: (Tensor | Tensor[])[] = [];
  /** In the form that ops take, except that a function is a GraphFunction. */
  readonly attrs = new Map<string, unknown>();
  name: string | undefined = undefined;
  device: string | undefined = undefined;
  wasExecuted = false;

  constructor(readonly callee: Op | GraphFunction) {
    this.signature = signatureOf(callee);
  }

  defOf(key: string): AttrDef {
    const { attrs } = this.signature;
    if (Object.hasOwn(attrs, key)) return attrs[key];
    throw invalidArgument(`unknown attribute ${describe(key)}. The attributes are (${Object.keys(attrs).join(", ")}).`);
  }

  /** The attributes that were set, and the lengths of the lists that were added whole. */
  givenAttrs(): Record<string, unknown> {
    const attrs = Object.fromEntries(this.attrs);
    for (const [at, arg] of this.signature.inputs.entries()) {
      const input = this.inputs[at];
      // A list may also be given tensor by tensor, and then only the number of all inputs says where it ends.
      if (!input || (arg.isList && !Array.isArray(input))) break;
      if (!Array.isArray(input)) continue;
      if (!arg.isList) throw invalidArgument(`input ${arg.name} is one tensor, but was given a list.`);
      attrs[arg.lengthAttr ?? arg.type] ??= arg.lengthAttr ? input.length : input.map(({ dtype }) => dtype);
      const { length } = dtypesOf([arg], attrs);
      if (length !== input.length) {
        throw invalidArgument(`input ${arg.name} must have ${length} tensors, but has ${input.length}.`);
      }
    }
    return attrs;
  }

  /** The attribute as it was set, or else as the inputs imply, or else its default. */
  attr(key: string): unknown {
    const def = this.defOf(key);
    const attrs = this.givenAttrs();
    const isInferred = this.signature.inputs.some((arg) => arg.type === key || arg.lengthAttr === key);
    if (attrs[key] === undefined && isInferred && this.inputs.length > 0) {
      const dtypes = this.inputs.flat().map(({ dtype }) => dtype);
      const isComplete = this.inputs.length >= this.signature.inputs.length;
      const inputs = isComplete ? this.signature.inputs : this.signature.inputs.slice(0, this.inputs.length);
      inferFromInputs({ inputs }, attrs, dtypes);
    }
    return attrs[key] === undefined ? def.default : attrs[key];
  }

  lengthOf(side: "inputs" | "outputs", name: string): number {
    const args = this.signature[side];
    const arg: ArgDef | undefined = args.find((one) => one.name === name);
    if (!arg)
      throw invalidArgument(`${describe(name)} is not among the ${side} (${args.map((one) => one.name).join(", ")}).`);
    if (!arg.isList) return 1;
    const key = arg.lengthAttr ?? arg.type;
    const value = this.attr(key) as number | unknown[] | undefined;
    if (value === undefined) throw invalidArgument(`the length of ${name} is not known until attribute ${key} is.`);
    return Array.isArray(value) ? value.length : value;
  }
}

/** A call of an op, or of a function of the context, that is given its inputs and attributes one at a time. */
export class OpBuilder {
  #draft: Draft;

  /** An unknown name is NOT_FOUND. */
  constructor(op: string, ...surplus: []) {
    checkNoSurplus("OpBuilder", surplus);
    this.#draft = new Draft(opOrFunction(op));
  }

  /** The name of the op or function. */
  get op(): string {
    return this.#draft.signature.name;
  }

  /** The device as it was set. */
  get device(): string | undefined {
    return this.#draft.device;
  }

  /** The inputs so far, with lists spread out. */
  get inputs(): Tensor[] {
    return this.#draft.inputs.flat();
  }

  /** The attributes that were set. */
  get attrs(): Record<string, unknown> {
    const { attrs } = this.#draft;
    return Object.fromEntries([...attrs].map(([key, value]) => [key, key.startsWith("_") ? value : this.getAttr(key)]));
  }

  /** Whether any input so far is on a custom or parallel device. */
  get hasCustomDeviceInput(): boolean {
    return this.inputs.some(({ home }) => (home as Device | undefined)?.kind === "custom");
  }

  /** Starts again, for another op or the same. A node that has been named must be executed first. */
  reset(op: string, ...surplus: []): this {
    checkNoSurplus("reset", surplus);
    return this.#change(({ name, wasExecuted }) => {
      if (name !== undefined && !wasExecuted) throw failedPrecondition(`node "${name}" has not been executed yet.`);
      this.#draft = new Draft(opOrFunction(op));
    });
  }

  /** Names the node, once and before any attribute. Only a traced op has one. A name that is taken gets a number. */
  setName(name: string, ...surplus: []): this {
    checkNoSurplus("setName", surplus);
    return this.#change((draft) => {
      check("name", name, is.name);
      if (draft.name !== undefined) throw failedPrecondition(`the node is already named "${draft.name}".`);
      if (draft.attrs.size > 0) throw failedPrecondition("a node must be named before its attributes are set.");
      draft.name = name;
    });
  }

  /** Places the op as `tf.withDevice` would. */
  setDevice(device: string, ...surplus: []): this {
    checkNoSurplus("setDevice", surplus);
    return this.#change((draft) => {
      parseDeviceName(device);
      draft.device = device;
    });
  }

  /** Adds the next input. A variable stands for its handle. */
  addInput(input: Input, ...surplus: []): this {
    checkNoSurplus("addInput", surplus);
    return this.#change(({ inputs }) => inputs.push(tensorOf(input)));
  }

  /** Adds the next input, which is a list. */
  addInputList(list: readonly Input[], ...surplus: []): this {
    checkNoSurplus("addInputList", surplus);
    return this.#change(({ inputs }) => inputs.push(Array.from(check("list", list, is.array), tensorOf)));
  }

  /** Replaces the input at a position of `inputs`. */
  setInput(index: number, input: Input, ...surplus: []): this {
    checkNoSurplus("setInput", surplus);
    return this.#change(({ inputs }) => {
      const flat = this.inputs;
      if (!Number.isInteger(index) || !flat[index]) {
        throw invalidArgument(`there are ${flat.length} inputs, and none at ${describe(index)}.`);
      }
      flat[index] = tensorOf(input);
      for (const [at, old] of inputs.entries()) {
        inputs[at] = Array.isArray(old) ? flat.splice(0, old.length) : (flat.shift() as Tensor);
      }
    });
  }

  /** Sets an attribute, in the form that `tf.executeOp` takes. */
  setAttr(key: string, value: unknown, ...surplus: []): this {
    checkNoSurplus("setAttr", surplus);
    return this.#change((draft) => {
      const isFree = typeof key === "string" && key.startsWith("_");
      draft.attrs.set(key, isFree ? value : resolveAttr(key, draft.defOf(key), value));
    });
  }

  /** Sets an attribute from the bytes of an AttrValue. */
  setAttrProto(key: string, bytes: Uint8Array, ...surplus: []): this {
    checkNoSurplus("setAttrProto", surplus);
    return this.#change((draft) => {
      const proto = decodeMessage(AttrValueSchema, bytes);
      if (typeof key === "string" && key.startsWith("_")) return draft.attrs.set(key, proto);
      const def = draft.defOf(key);
      if (def.kind !== "func") return this.setAttr(key, attrFromProto(proto, def));
      const names = functionsIn(proto).map(({ name }) => name);
      return this.setAttr(key, proto.value.case === "list" ? names : names[0]);
    });
  }

  /** Sets those attributes of another builder, or of an object, that are not set yet. */
  addAttrs(other: OpBuilder | Readonly<Record<string, unknown>>, ...surplus: []): this {
    checkNoSurplus("addAttrs", surplus);
    return this.#change(({ attrs }) => {
      const given = other instanceof OpBuilder ? other.attrs : other;
      if (!isPlainObject(given)) throw invalidArgument(`expected a builder or attributes, but got ${describe(other)}.`);
      for (const [key, value] of Object.entries(given)) if (!attrs.has(key)) this.setAttr(key, value);
    });
  }

  /** The attribute as it was set, or else as the inputs so far imply, or else its default, if it has one. */
  getAttr(key: string, ...surplus: []): unknown {
    checkNoSurplus("getAttr", surplus);
    return this.#using((draft) => {
      const value = draft.attr(key);
      return value === undefined ? undefined : publicValue(value, draft.defOf(key));
    });
  }

  /** How many tensors the input of this name has. */
  inputLength(name: string, ...surplus: []): number {
    checkNoSurplus("inputLength", surplus);
    return this.#using((draft) => draft.lengthOf("inputs", name));
  }

  /** How many tensors the output of this name has. */
  outputLength(name: string, ...surplus: []): number {
    checkNoSurplus("outputLength", surplus);
    return this.#using((draft) => draft.lengthOf("outputs", name));
  }

  /** Computes the outputs, or adds a node if a function is being traced. It may be called again. */
  execute(...surplus: []): Tensor[] {
    checkNoSurplus("execute", surplus);
    return this.#using((draft) => {
      const { callee, name, device } = draft;
      if (name !== undefined && currentInterpreter().kind === "immediate") {
        throw invalidArgument(`it is named "${name}", but only a traced op makes a node.`);
      }
      const [inputs, attrs]: [Tensor[], Attrs] = [this.inputs, draft.givenAttrs()];
      const run = (): Tensor[] =>
        callee instanceof GraphFunction
          ? callee.call(inputs)
          : currentInterpreter().execute(callee, inputs, withGraphs(callee, inputs, attrs), name);
      draft.wasExecuted = true;
      return device === undefined ? run() : withDevice(device, run);
    });
  }

  #using<T>(use: (draft: Draft) => T): T {
    return locating(this.op, () => use(this.#draft));
  }

  #change(change: (draft: Draft) => unknown): this {
    this.#using(change);
    return this;
  }
}
