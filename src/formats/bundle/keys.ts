// TensorFlow 2 makes a value's key from the path to its object, with dots and slashes in names escaped.

export const VARIABLE_VALUE = "VARIABLE_VALUE";

const BEFORE_ATTRIBUTE = "/.ATTRIBUTES/";

/** The property names and indices that lead from the root to an object. */
export type ObjectPath = readonly string[];

function joinNames(path: ObjectPath): string {
  return path.map((name) => name.replaceAll(".", "..").replaceAll("/", ".S")).join("/");
}

export function variableKey(path: ObjectPath, attribute = VARIABLE_VALUE): string {
  return joinNames(path) + BEFORE_ATTRIBUTE + joinNames([attribute]);
}

export function slotKey(variable: ObjectPath, optimizer: ObjectPath, slot: string): string {
  return `${joinNames(variable)}/.OPTIMIZER_SLOT/${joinNames(optimizer)}/${variableKey([slot])}`;
}

/** Undoes `variableKey`. A key of TensorFlow 1 is one name. */
export function parseKey(key: string): { path: ObjectPath; attribute: string } {
  const [names, attribute] = key.split(BEFORE_ATTRIBUTE);
  if (attribute === undefined) return { path: [key], attribute: VARIABLE_VALUE };
  const plain = (name: string): string => name.replace(/\.[.S]/g, (pair) => (pair === ".." ? "." : "/"));
  return { path: names === "" ? [] : names.split("/").map(plain), attribute: plain(attribute) };
}
