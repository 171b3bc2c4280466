// The rules that the options of several formats share.

import { isPlainObject } from "../core/nest.ts";
import { is } from "../core/rules.ts";

const areTexts = (values: readonly unknown[]): boolean => values.every(is.text.accepts);

export const TEXT_LIST = is.satisfying("an array of strings", (value) => Array.isArray(value) && areTexts(value));

export const TEXT_RECORD = is.satisfying(
  "an object of strings",
  (value) => isPlainObject(value) && areTexts(Object.values(value)),
);

export const CANCELLABLE = { signal: is.signal };
