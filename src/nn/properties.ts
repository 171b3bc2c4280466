// An assignment to a property of a built-in layer takes effect, in traced functions too, or is refused. A read-only
// property would not do, since code that is not in strict mode fails to assign to it without a word.

import { invalidArgument } from "../core/errors.ts";
import { describe } from "../core/options.ts";
import { Setting } from "../core/setting.ts";
import { Variable } from "../core/variable.ts";

function refuseChange(layer: object, name: string): never {
  throw invalidArgument(`${layer.constructor.name}: ${name} cannot be changed. Construct a new layer instead.`);
}

/** Refuses assignments to these properties, and to these options, which a user may take for properties. */
export function fixProperties(layer: object, names: readonly string[]): void {
  for (const name of names) {
    const value: unknown = Reflect.get(layer, name);
    Object.defineProperty(layer, name, { configurable: true, get: () => value, set: () => refuseChange(layer, name) });
  }
}

/** A view of an array that refuses changes. */
export function fixedList<T>(layer: object, name: string, items: readonly T[]): readonly T[] {
  const refuse = (): never => refuseChange(layer, name);
  return new Proxy(items, { set: refuse, deleteProperty: refuse });
}

/** Makes the traces that have read a property follow it. `check` gives the value to keep, or throws. */
export function followProperty(layer: object, name: string, check: (value: unknown) => unknown): void {
  const setting = new Setting<unknown>(Reflect.get(layer, name));
  Object.defineProperty(layer, name, { get: () => setting.get(), set: (value) => setting.set(check(value)) });
}

/** Properties that take a variable, such as one to share with another layer. Those that are false take none. */
export function holdVariables(layer: object, isUsedByName: Readonly<Record<string, boolean>>): void {
  for (const [name, isUsed] of Object.entries(isUsedByName)) {
    followProperty(layer, name, (value) => {
      const caller = layer.constructor.name;
      if (!isUsed) throw invalidArgument(`${caller}: this layer was constructed to have no ${name}.`);
      if (value instanceof Variable) return value;
      throw invalidArgument(
        `${caller}: ${name} must be a variable, but got ${describe(value)}. To change its values, use ${name}.assign.`,
      );
    });
  }
}
