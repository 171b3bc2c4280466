// Reads the features of tf.train.Example messages, with the op that a SavedModel would use.

import { isTensorSource, toTensor } from "../../core/convert.ts";
import { describe } from "../../core/describe.ts";
import { dispatch } from "../../core/dispatch.ts";
import { invalidArgument, locating } from "../../core/errors.ts";
import { fromLiteral, type Literal } from "../../core/literal.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import { scope } from "../../core/scope.ts";
import { type PartialShape, UNKNOWN } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { FEATURE_DTYPES } from "../../ops/parsing/features.ts";
import { isShape } from "../batch.ts";

/** How `parseExample` reads one feature. */
export interface ExampleFeature {
  /** For a list of floats, of integers or of byte strings. */
  dtype: "float32" | "int64" | "string";
  /** [] by default, for one value. With null as the first size, a list may have any length, and is padded to the longest. */
  shape?: PartialShape;
  /** What a record that lacks the feature gets; without it, that is an error. For a list of any length, the padding. */
  default?: Literal;
}

const DTYPE = is.oneOf(FEATURE_DTYPES);
const FEATURE_RULES = { dtype: DTYPE, shape: is.satisfying("a shape", isShape), default: is.checkedInUse };

/** An empty one makes the feature required. */
function defaultOf({ dtype, shape, default: given }: ExampleFeature): Tensor {
  if (given !== undefined) return fromLiteral(given, dtype);
  const padding = dtype === "string" ? "" : 0;
  return fromLiteral(shape?.[0] === null ? padding : [], dtype);
}

/**
 * A tensor for each of `features`, from a tf.train.Example. Given several records, as an array or a string vector, each has a
 * first axis for them. It can be traced.
 */
export function parseExample<Name extends string>(
  records: Uint8Array | readonly Uint8Array[] | Tensor,
  features: Readonly<Record<Name, ExampleFeature>>,
  ...surplus: []
): Record<Name, Tensor> {
  checkNoSurplus("parseExample", surplus);
  const entries = Object.entries<ExampleFeature>(check("parseExample: the features", features, is.plainObject));
  if (entries.length === 0)
    throw invalidArgument('parseExample: name the features, as in { label: { dtype: "int64" } }.');
  const outputs = scope(() => {
    const defaults = entries.map(([name, feature]) =>
      locating(`parseExample: feature ${describe(name)}`, () => {
        check("its dtype", checkOptions("its description", feature, FEATURE_RULES).dtype, DTYPE);
        return defaultOf(feature);
      }),
    );
    const serialized = locating("parseExample", () =>
      isTensorSource(records) ? toTensor(records) : fromLiteral(records, "string"),
    );
    const [none, keys] = [[], entries.map(([name]) => name)].map((names) => fromLiteral(names, "string"));
    return dispatch("ParseExampleV2", [serialized, none, none, keys, none, ...defaults], {
      Tdense: entries.map(([, { dtype }]) => dtype),
      dense_shapes: entries.map(([, { shape = [] }]) => shape.map((size) => size ?? UNKNOWN)),
      num_sparse: 0,
      sparse_types: [],
      ragged_value_types: [],
      ragged_split_types: [],
    });
  });
  return Object.fromEntries(entries.map(([name], at) => [name, outputs[at]])) as Record<Name, Tensor>;
}
