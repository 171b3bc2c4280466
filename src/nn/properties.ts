// An assignment to a property of a built-in layer takes effect, in traced functions too, or is refused. A read-only
// property would not do, since code that is not in strict mode fails to assign to it without a word.

import { getOrCreate } from "../core/arrays.ts";
import { describe } from "../core/describe.ts";
import { invalidArgument } from "../core/errors.ts";
import { check, is } from "../core/rules.ts";
import { Setting } from "../core/setting.ts";
import { Variable } from "../core/variable.ts";

interface Property {
  readonly setting: Setting<unknown>;
  /** Gives the value to keep, or throws. */
  admit(value: unknown): unknown;
}

const PROPERTIES = Symbol("properties");

interface Holder {
  [PROPERTIES]?: Record<string, Property>;
}

/** All layers share them. With accessors of its own, V8 would keep a layer as a slow dictionary. */
const accessors = new Map<string, PropertyDescriptor>();

function accessorFor(name: string): PropertyDescriptor {
  return getOrCreate(accessors, name, () => ({
    configurable: true,
    get(this: Required<Holder>) {
      return this[PROPERTIES][name].setting.get();
    },
    set(this: Required<Holder>, value: unknown) {
      const { setting, admit } = this[PROPERTIES][name];
      setting.set(admit(value));
    },
  }));
}

/** Defines a property that traces follow. The class has it under `declare`, since redefining a field is slow too. */
export function defineProperty(
  layer: object,
  name: string,
  value: unknown,
  admit: Property["admit"],
  enumerable = true,
): void {
  if (!(PROPERTIES in layer)) Object.defineProperty(layer, PROPERTIES, { value: {} });
  (layer as Required<Holder>)[PROPERTIES][name] = { setting: new Setting(value), admit };
  Object.defineProperty(layer, name, { ...accessorFor(name), enumerable });
}

function refuseChange(layer: object, name: string): never {
  throw invalidArgument(`${layer.constructor.name}: ${name} cannot be changed. Construct a new layer instead.`);
}

/** Defines properties that refuse assignments, and refuses those to `options`, which a user may take for properties. */
export function fixProperties(
  layer: object,
  values: Readonly<Record<string, unknown>>,
  options: readonly string[] = [],
): void {
  for (const name of new Set([...Object.keys(values), ...options])) {
    const admit = (value: unknown): unknown => (value === values[name] ? value : refuseChange(layer, name));
    defineProperty(layer, name, values[name], admit, name in values);
  }
}

/** As `fixProperties`, for a constructor's arguments that must be positive integers. */
export function fixSizes(layer: object, caller: string, sizes: Record<string, number>, options?: string[]): void {
  for (const [name, size] of Object.entries(sizes)) check(`${caller}: ${name}`, size, is.integer(1));
  fixProperties(layer, sizes, options);
}

/** A view of an array, or of a record, that refuses changes. */
export function fixedList<T extends object>(layer: object, name: string, items: T): Readonly<T> {
  const refuse = (): never => refuseChange(layer, name);
  return new Proxy(items, { set: refuse, deleteProperty: refuse });
}

/** Properties that take a variable, such as one to share with another layer. Those that are false take none. */
export function holdVariables(layer: object, isUsedByName: Readonly<Record<string, boolean>>): void {
  for (const [name, isUsed] of Object.entries(isUsedByName)) {
    defineProperty(layer, name, undefined, (value) => {
      const caller = layer.constructor.name;
      if (!isUsed) throw invalidArgument(`${caller}: this layer was constructed to have no ${name}.`);
      if (value instanceof Variable) return value;
      throw invalidArgument(
        `${caller}: ${name} must be a variable, but got ${describe(value)}. To change its values, use ${name}.assign.`,
      );
    });
  }
}
