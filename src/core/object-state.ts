// What any object holds, as far as JavaScript lets it be seen. Nests are copied; other objects can only be looked into.

import { getOrCreate, reachableFrom } from "./arrays.ts";

/** Appends the state of an object, one level deep. Equal lists mean an unchanged object. */
export type StateReader = (state: { push(value: unknown): void }) => void;

/** A module's, which are `Setting`s. A trace follows those by itself, and only if it has read them. */
const SETTINGS = ["trainable", "learningRate"];

/** Layers, optimizers and models, which keep what changes in variables. */
export const listsVariables = (value: unknown): boolean => "variables" in Object(value);

const assignableNames = new WeakMap<object, readonly string[]>();

/** The properties that a class and its bases let users assign through accessors. */
function accessorsOf(prototype: object | null): readonly string[] {
  if (prototype === null || Object.getPrototypeOf(prototype) === null) return [];
  return getOrCreate(assignableNames, prototype, () => {
    const own = Object.entries(Object.getOwnPropertyDescriptors(prototype)).filter(([, { get, set }]) => get && set);
    return [...own.map(([name]) => name), ...accessorsOf(Object.getPrototypeOf(prototype))];
  });
}

/** A getter may refuse to be read, as before a layer is built. */
function valueIfAny(object: Record<PropertyKey, unknown>, name: PropertyKey): unknown {
  try {
    return object[name];
  } catch {
    return undefined;
  }
}

function readerOfProperties(object: Record<PropertyKey, unknown>): StateReader {
  const unlisted = Reflect.ownKeys(object).filter(
    (name) => typeof name === "symbol" || !Object.prototype.propertyIsEnumerable.call(object, name),
  );
  const isFollowed = (name: string): boolean => SETTINGS.includes(name) && listsVariables(object);
  const accessors = accessorsOf(Object.getPrototypeOf(object)).filter((name) => !isFollowed(name));
  const others = typeof object === "function" ? [] : [...unlisted, ...accessors];
  return (state) => {
    // V8 reads properties several times faster in this kind of loop than by a list of names.
    for (const name in object) {
      state.push(name);
      state.push(object[name]);
    }
    for (const name of others) state.push(valueIfAny(object, name));
  };
}

/** The elements of buffers are left out, since `bytesOf` gives them at less cost. */
export function readerOf(object: object): StateReader {
  if (bytesOf(object)) return () => {};
  if (object instanceof Date) return (state) => state.push(object.getTime());
  if (Array.isArray(object)) {
    return (state) => {
      state.push(object.length);
      for (const item of object) state.push(item);
    };
  }
  const readProperties = readerOfProperties(object as Record<PropertyKey, unknown>);
  if (!(object instanceof Map || object instanceof Set)) return readProperties;
  return (state) => {
    readProperties(state);
    state.push(object.size);
    for (const [key, item] of object.entries()) {
      state.push(key);
      state.push(item);
    }
  };
}

/** The memory of a buffer or of a view. */
export function bytesOf(object: object): Uint8Array | undefined {
  const isBuffer =
    object instanceof ArrayBuffer || object.constructor === (globalThis.SharedArrayBuffer ?? ArrayBuffer);
  if (!isBuffer && !ArrayBuffer.isView(object)) return undefined;
  // A buffer that was transferred is empty, and refuses to be viewed.
  if ((object as ArrayBuffer).byteLength === 0) return new Uint8Array();
  if (ArrayBuffer.isView(object)) return new Uint8Array(object.buffer, object.byteOffset, object.byteLength);
  return new Uint8Array(object as ArrayBuffer);
}

/** A function counts if it has been given properties. */
export const isObject = (value: unknown): value is object =>
  typeof value === "function" ? Object.keys(value).length > 0 : typeof value === "object" && value !== null;

/** The objects among `roots` and all that those hold, each once. Those that are closed are not looked into. */
export function objectsWithin(roots: readonly unknown[], isClosed: (object: object) => boolean): object[] {
  const heldBy = (object: object): object[] => {
    const state: unknown[] = [];
    if (!isClosed(object)) readerOf(object)(state);
    return state.filter(isObject);
  };
  return [...reachableFrom(roots.filter(isObject), heldBy)];
}

export function sameValues(a: ArrayLike<unknown>, b: ArrayLike<unknown>): boolean {
  if (a.length !== b.length) return false;
  for (let at = 0; at < a.length; at++) if (!Object.is(a[at], b[at])) return false;
  return true;
}
