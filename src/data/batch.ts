// Turns a list of nests into a nest of tensors, and gives each leaf the options that were meant for it.

import { describe } from "../core/describe.ts";
import type { DType } from "../core/dtype.ts";
import { invalidArgument, locating } from "../core/errors.ts";
import type { Literal } from "../core/literal.ts";
import { checkNestDepth, isArrayOrPlainObject } from "../core/nest.ts";
import type { OptionRules } from "../core/options.ts";
import { is, type Rule } from "../core/rules.ts";
import type { PartialShape } from "../core/shape.ts";
import type { Tensor } from "../core/tensor.ts";
import type { Variable } from "../core/variable.ts";
import { isElsewhere, onHost } from "./host-copies.ts";
import { isPrimitive, stack } from "./stack.ts";

/** What `batch` makes of an element: the same objects and tuples, with a tensor for each value or array of values. */
export type Batched<T> = T extends
  | Tensor
  | Variable
  | Exclude<Literal, readonly Literal[]>
  | readonly number[]
  | readonly string[]
  | readonly boolean[]
  | readonly bigint[]
  | readonly (readonly (number | string | boolean | bigint)[])[]
  | readonly (readonly (readonly Literal[])[])[]
  ? Tensor
  : { -readonly [Key in keyof T]: Batched<T[Key]> };

/** One setting for all of an element, or an object or an array that has settings for some of its parts. */
export type PerPart<Setting> =
  Setting | readonly (PerPart<Setting> | undefined)[] | { readonly [key: string]: PerPart<Setting> | undefined };

/** For `Dataset.batch`. */
export interface DatasetBatchOptions {
  /** Whether to leave out a last batch that is short. */
  dropRemainder?: boolean;
  /** Such as `{ y: "int32" }`. By default they are those that `tf.tensor` would choose, so float32 for numbers. */
  dtypes?: PerPart<DType>;
}

/** For `Dataset.paddedBatch`. */
export interface PaddedBatchOptions extends DatasetBatchOptions {
  /** What to pad with. Zero, false or the empty string by default. */
  padValues?: PerPart<number | string | boolean | bigint>;
  /** The shapes to pad an element's parts to. Null, like a shape that is left out, stands for the batch's largest size. */
  shapes?: PerPart<PartialShape>;
}

export const isShape = (value: unknown): value is PartialShape =>
  Array.isArray(value) && value.every((size) => size === null || is.integer(0).accepts(size));

type Nest = Record<string, unknown>;

const isNest = (value: unknown): value is Nest => isArrayOrPlainObject(value);

function perPart(wanted: string, isSetting: Rule["accepts"]): Rule {
  const accepts = (value: unknown, depth = 0): boolean => {
    checkNestDepth(depth);
    if (value === undefined || isSetting(value)) return true;
    return isNest(value) && Object.values(value).every((part) => accepts(part, depth + 1));
  };
  return is.satisfying(`${wanted}, or an object or array of those`, accepts);
}

export const BATCH_RULES: OptionRules<DatasetBatchOptions> = {
  dropRemainder: is.flag,
  dtypes: perPart("a dtype", is.dtype.accepts),
};

export const PADDED_BATCH_RULES: OptionRules<PaddedBatchOptions> = {
  ...BATCH_RULES,
  padValues: perPart("a number, a string, a boolean or a bigint", isPrimitive),
  shapes: perPart("a shape", isShape),
};

/** What all the items of an array are, with a bracket for each level of arrays. Undefined if they are not of one kind. */
function kindOfValues(value: unknown, depth = 0): string | undefined {
  if (!Array.isArray(value)) return isPrimitive(value) ? typeof value : undefined;
  checkNestDepth(depth);
  const kind = value.length === 0 ? "" : kindOfValues(value[0], depth + 1);
  const isUniform = kind !== undefined && value.every((item) => kindOfValues(item, depth + 1) === kind);
  return isUniform ? `[${kind}` : undefined;
}

/** The parts of a nest are batched one by one, but an array of values becomes one tensor. */
const hasParts = (value: unknown): value is Nest => isNest(value) && kindOfValues(value) === undefined;

/** The options `dtypes`, `padValues` and `shapes`, as far as they concern one part. */
type Settings = Readonly<Record<"dtypes" | "padValues" | "shapes", unknown>>;

const isForParts = (setting: unknown): setting is Nest => isNest(setting) && !isShape(setting);

function requireKnownParts(settings: Settings, parts: readonly string[]): void {
  for (const [option, setting] of Object.entries(settings)) {
    if (!isForParts(setting)) continue;
    if (parts.length === 0)
      throw invalidArgument(`it becomes one tensor, but ${option} has ${describe(setting)} for it.`);
    const stray = Object.keys(setting).find((key) => !parts.includes(key));
    if (stray === undefined) continue;
    throw invalidArgument(`${option} names the part "${stray}", but its parts are ${parts.join(", ")}.`);
  }
}

function settingsOf({ dtypes, padValues, shapes }: Settings, key: string): Settings {
  const within = (setting: unknown): unknown => {
    if (!isForParts(setting)) return setting;
    return Object.hasOwn(setting, key) ? setting[key] : undefined;
  };
  return { dtypes: within(dtypes), padValues: within(padValues), shapes: within(shapes) };
}

function requireSameParts(values: readonly unknown[], keys: readonly string[]): void {
  const isAlike = (value: unknown): boolean =>
    isNest(value) && Object.keys(value).length === keys.length && keys.every((key) => Object.hasOwn(value, key));
  const other = values.findIndex((value) => !isAlike(value));
  if (other < 0) return;
  throw invalidArgument(
    `the batch's first is ${describe(values[0])}, but its number ${other} is ${describe(values[other])}.`,
  );
}

export function makeBatch(elements: readonly unknown[], options: PaddedBatchOptions, pads: boolean): Promise<unknown> {
  async function combine(
    values: readonly unknown[],
    settings: Settings,
    path: string,
    depth: number,
  ): Promise<unknown> {
    checkNestDepth(depth);
    const [first] = values;
    const place = `${pads ? "paddedBatch" : "batch"}: ${path}`;
    if (!hasParts(first)) {
      const present = values.some(isElsewhere) ? await Promise.all(values.map(onHost)) : values;
      return locating(place, () => {
        requireKnownParts(settings, []);
        const padding = { value: settings.padValues, shape: settings.shapes as PartialShape | undefined };
        return stack(present, settings.dtypes as DType | undefined, pads ? padding : undefined);
      });
    }
    const keys = Object.keys(first);
    locating(place, () => {
      requireKnownParts(settings, keys);
      requireSameParts(values, keys);
    });
    const parts: unknown[] = [];
    for (const key of keys) {
      const column = values.map((value) => (value as Nest)[key]);
      const step = Array.isArray(first) ? `[${key}]` : `.${key}`;
      parts.push(await combine(column, settingsOf(settings, key), path + step, depth + 1));
    }
    return Array.isArray(first) ? parts : Object.fromEntries(keys.map((key, at) => [key, parts[at]]));
  }
  const { dtypes, padValues, shapes } = options;
  return combine(elements, { dtypes, padValues, shapes }, "element", 0);
}
