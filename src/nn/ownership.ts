// A module owns the variables that it makes and that its calls use, wherever they are kept. Use is seen in the ops: a
// traced function, a loaded signature, a branch and a loop all take their variables' handles as inputs.

import { ambient, withAmbient } from "../core/ambient.ts";
import { currentInterpreter, type Interpreter, requireSynchronous } from "../core/dispatch.ts";
import type { Attrs, Op } from "../core/op.ts";
import { Origin, type OriginAddress, type RunningCall } from "../core/origin.ts";
import { AmbientSetting, Setting } from "../core/setting.ts";
import type { Tensor } from "../core/tensor.ts";
import { Trainability } from "../core/trainability.ts";
import { Variable, variableBehind } from "../core/variable.ts";
import type { ObjectPath } from "../formats/bundle/keys.ts";
import { MADE, type UnlistedVariable, USED } from "../formats/checkpoint/members.ts";
import { MutableTable } from "../ops/tables/table.ts";
import { membersOf } from "./members.ts";
import { type DTypePolicy, executeMixed } from "./precision.ts";

/** @internal */
declare module "../core/ambient.ts" {
  interface Ambient {
    /** As `layerCall`, but it also holds in an initializer, whose layers inherit from it and are named by it. */
    readonly enclosingCall?: Call;
  }
}

/** What a call takes from the one around it, even through a traced function. */
export const inheritedTraining = new AmbientSetting(() => ambient().enclosingCall?.training ?? false);
const inheritedTrainable = new AmbientSetting(() => ambient().enclosingCall?.trainable ?? true);
const inheritedPolicy = new AmbientSetting(() => ambient().enclosingCall?.dtypePolicy ?? "float32");

let calls = 0;

const innermostCall = (): Call | undefined => ambient().layerCall as Call | undefined;

class UseWatcher implements Interpreter {
  readonly kind: Interpreter["kind"];

  constructor(private readonly beneath: Interpreter) {
    this.kind = beneath.kind;
  }

  execute(op: Op, inputs: readonly Tensor[], attrs: Attrs, name?: string): Tensor[] {
    for (const input of inputs) {
      if (input.dtype === "resource") innermostCall()?.noteHandle(input);
    }
    return this.beneath.execute(op, inputs, attrs, name);
  }
}

class Call implements RunningCall {
  readonly origin: Origin;
  readonly mode: RunningCall["mode"];
  readonly trainable: boolean;
  readonly dtypePolicy: DTypePolicy;
  readonly costlyOpPolicy: RunningCall["costlyOpPolicy"];
  readonly outer = innermostCall();
  readonly outermost: Call = ambient().enclosingCall?.outermost ?? this;
  /** Kept for the call, since walking them for each new variable would take quadratic time. */
  #members: Map<object, ObjectPath> | undefined;

  constructor(
    readonly ownership: Ownership,
    readonly input: unknown,
    readonly training: boolean,
    readonly isTraced: boolean,
  ) {
    this.origin = ownership.origin;
    this.mode = training ? "training" : "inference";
    this.trainable = ownership.trainability.value;
    this.dtypePolicy = ownership.dtypePolicy.get() ?? inheritedPolicy.get();
    this.costlyOpPolicy = this.dtypePolicy === "mixed_bfloat16" ? executeMixed : undefined;
  }

  pathTo(module: object): ObjectPath | undefined {
    if (!this.#members?.has(module)) this.#members = membersOf(this.ownership.module);
    return this.#members.get(module);
  }

  noteHandle(handle: Tensor): void {
    const variable = variableBehind(handle);
    if (variable) this.note(variable);
    else if (handle.handle instanceof MutableTable) this.noteTable(handle.handle);
  }

  noteTable(table: MutableTable): void {
    this.ownership.tables.add(table);
    this.outer?.noteTable(table);
  }

  note(variable: Variable): void {
    if (!variable.origin) return;
    variable.origin.noteUse();
    for (let call: Call | undefined = this; call; call = call.outer) call.ownership.note(variable);
  }
}

/** The path from the layer whose call encloses all others that are running. */
export const pathFromOutermost = (module: object): ObjectPath =>
  ambient().enclosingCall?.outermost.pathTo(module) ?? [];

const pathAt = ({ label, offset, names }: OriginAddress): ObjectPath =>
  offset === undefined ? [MADE, ...names] : [USED, label, offset, ...names];

const isGone = ({ origin, handle }: Variable): boolean => !handle.handle?.contents || origin?.isReplaced === true;

function inOrderOfConstruction(a: UnlistedVariable, b: UnlistedVariable): number {
  const [first, second] = [a, b].map(({ path }) => path.join("/"));
  return a.origin.serial - b.origin.serial || Number(first > second) - Number(first < second);
}

/** The part of a module that knows what is its own. */
export class Ownership {
  readonly origin: Origin;
  readonly trainability = new Trainability(true);
  readonly dtypePolicy = new Setting<DTypePolicy | undefined>(undefined);
  /** Those of the loaded signatures that it calls. */
  readonly tables = new Set<MutableTable>();
  #call: Call | undefined;
  /** They stay the concern of what holds them, so a layer that is taken out of a property takes its variables along. */
  readonly #heldOtherwise = new WeakSet<object>();
  readonly #unlisted = new Set<Variable>();
  /** A call stores a variable only after making it, so these are sorted when it ends. */
  readonly #unsorted = new Set<Variable | Owner>();
  /** The layers that it calls and no property holds. They follow when it is frozen. */
  readonly callees = new Set<Owner>();

  constructor(readonly module: Owner) {
    this.origin = Origin.ofNew("layer", module.constructor);
  }

  note(variable: Variable): void {
    if (this.#heldOtherwise.has(variable) || this.#unlisted.has(variable) || this.#unsorted.has(variable)) return;
    this.#unsorted.add(variable);
    const { latest } = this.trainability;
    if (latest && !membersOf(this.#call?.input).has(variable)) variable.trainability.catchUp(latest);
  }

  unlisted(): UnlistedVariable[] {
    if (!this.#call) this.#sort();
    if (this.#unlisted.size + this.#unsorted.size === 0) return [];
    const owner = this.origin;
    const unsorted = this.#notPassedIn().filter((member) => member instanceof Variable);
    const found = [...this.#unlisted, ...unsorted].flatMap((variable) => {
      const { origin } = variable;
      if (!origin || isGone(variable)) return [];
      const address = origin.addressFrom(owner);
      return [{ variable, path: pathAt(address), address, origin, owner }];
    });
    return found.sort(inOrderOfConstruction);
  }

  /** Runs a layer's `forward`. */
  during<T>(input: unknown, training: boolean, forward: () => T): T {
    const current = currentInterpreter();
    const interpreter = current instanceof UseWatcher ? current : new UseWatcher(current);
    // A traced function must come here again if it is called from a layer that differs in this.
    inheritedTrainable.get();
    const outer = innermostCall();
    if (outer) this.#join(outer);
    const call = new Call(this, input, training, current.kind === "tracing");
    const [earlierCall, earlierNumber] = [this.#call, this.origin.call];
    this.#call = call;
    this.origin.call ||= ++calls;
    try {
      return requireSynchronous(withAmbient({ interpreter, layerCall: call, enclosingCall: call }, forward), "forward");
    } finally {
      this.#sort();
      this.#call = earlierCall;
      this.origin.call = earlierNumber;
    }
  }

  /** A layer that is kept out of sight becomes known to its caller, and learns whether that is frozen. */
  #join({ ownership: caller, input }: Call): void {
    const { module } = this;
    const isKnown = caller.#heldOtherwise.has(module) || caller.callees.has(module);
    if (!isKnown && !this.origin.isFresh) caller.#unsorted.add(module);
    const { latest } = caller.trainability;
    if (!latest || !this.trainability.isBehind(latest) || membersOf(input).has(module)) return;
    for (const trainability of trainabilitiesIn(module)) trainability.catchUp(latest);
  }

  #notPassedIn(): (Variable | Owner)[] {
    const passedIn = membersOf(this.#call?.input);
    return [...this.#unsorted].filter((member) => !passedIn.has(member));
  }

  #sort(): void {
    if (this.#unsorted.size === 0) return;
    const noted = this.#notPassedIn();
    this.#unsorted.clear();
    if (noted.length === 0) return;
    for (const variable of this.#unlisted) if (isGone(variable)) this.#unlisted.delete(variable);
    const members = membersOf(this.module);
    for (const member of noted) {
      if (members.has(member)) this.#heldOtherwise.add(member);
      else if (member instanceof Variable) this.#unlisted.add(member);
      else this.callees.add(member);
    }
  }
}

/** The method by which a module gives its `Ownership`. */
export const getOwnership = Symbol("getOwnership");

interface Owner {
  [getOwnership](): Ownership;
}

/** Of a module, of all that is within it, and of the layers that those call. */
export function trainabilitiesIn(module: Owner): Set<Trainability> {
  const found = new Set<Trainability>();
  const roots = new Set([module]);
  for (const root of roots) {
    for (const member of membersOf(root).keys() as Iterable<Variable | Owner>) {
      const part = member instanceof Variable ? member : member[getOwnership]();
      found.add(part.trainability);
      if (part instanceof Ownership) for (const callee of part.callees) roots.add(callee);
    }
  }
  return found;
}
