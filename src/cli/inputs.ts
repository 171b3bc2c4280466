// Turns the arguments of --input into tensors of the dtypes that a signature takes.

import { buffer } from "node:stream/consumers";
import { type DType, holdsObjects, isComplex } from "../core/dtype.ts";
import { encodeText } from "../core/elements.ts";
import { invalidArgument, locatingAsync } from "../core/errors.ts";
import { fromLiteral } from "../core/literal.ts";
import { Tensor } from "../core/tensor.ts";
import { loadNpy, loadNpz, loadSafetensors } from "../formats/arrays/api.ts";
import * as io from "../io/index.ts";
import { holdsNamedArrays, parseJson, tensorFromJson } from "./json.ts";
import type { Specs } from "./model.ts";
import { quoteAll, UsageError } from "./text.ts";

/** Each gives a tensor, JSON values, or an object of either. */
const READERS = new Map<string, (path: string) => Promise<unknown>>([
  ["npy", loadNpy],
  ["npz", loadNpz],
  ["safetensors", loadSafetensors],
  ["json", async (path) => parseJson(await io.readFile(path))],
]);

const STARTS_AS_JSON = /^\s*([[{"]|(-?\d[\d.eE+-]*|-?Infinity|true|false|NaN)$)/;

export const extensionOf = (path: string): string => /\.(\w+)$/.exec(io.basename(path))?.[1].toLowerCase() ?? "";

export function checkInputName(name: string, specs: Specs): void {
  if (Object.hasOwn(specs, name)) return;
  throw new UsageError(`the signature has no input "${name}". Its inputs are: ${quoteAll(Object.keys(specs))}.`);
}

/** A path, a URL or JSON may hold an equals sign too, but only after a character that names do not have. */
function splitArgument(argument: string, specs: Specs): { name?: string; origin: string } {
  const known = Object.keys(specs).find((name) => argument.startsWith(`${name}=`));
  const name = known ?? /^([^/\\[{"=]*)=/.exec(argument)?.[1];
  if (name !== undefined) checkInputName(name, specs);
  const origin = name === undefined ? argument : argument.slice(name.length + 1);
  if (origin === "") throw new UsageError(`--input "${argument}" lacks a file or values.`);
  return { name, origin };
}

async function readOrigin(origin: string): Promise<{ contents: unknown; place: string; key?: string }> {
  const [, path = origin, key] = /^([^[{"].*?\.(?:npz|safetensors|json))\[(.*)\]$/i.exec(origin) ?? [];
  const readFile = READERS.get(extensionOf(path));
  if (!readFile && origin !== "-" && !STARTS_AS_JSON.test(origin)) {
    throw new UsageError(
      `--input: "${origin}" is neither a .npy, .npz, .safetensors or .json file, nor JSON such as [1, 2] or ["text"].`,
    );
  }
  const typedPlace = origin === "-" ? "standard input" : "--input";
  const place = readFile ? io.displayPath(path) : typedPlace;
  return locatingAsync(place, async () => {
    if (readFile) return { contents: await readFile(path), place, key };
    return { contents: parseJson(origin === "-" ? await buffer(process.stdin) : encodeText(origin)), place };
  });
}

function pick(arrays: Record<string, unknown>, key: string | undefined, name: string): unknown {
  const keys = Object.keys(arrays);
  const chosen = key ?? (keys.length === 1 ? keys[0] : name);
  if (keys.includes(chosen)) return arrays[chosen];
  throw invalidArgument(`there is no array "${chosen}". Choose among ${quoteAll(keys)} with ${name}=FILE[KEY].`);
}

function onlyInputOf(specs: Specs): string {
  const names = Object.keys(specs);
  if (names.length === 1) return names[0];
  throw new UsageError(`give --input as NAME=FILE. The signature's inputs are: ${quoteAll(names)}.`);
}

/** The arrays of one argument, each with the input that it is for. */
function assign(contents: unknown, specs: Specs, name?: string, key?: string): [string, unknown][] {
  if (!holdsNamedArrays(contents)) {
    if (key !== undefined) throw invalidArgument(`there is no array "${key}", only one without a name.`);
    return [[name ?? onlyInputOf(specs), contents]];
  }
  // NumPy calls an array that was saved without a name arr_0.
  if (name === undefined && key === undefined && Object.keys(contents).join() !== "arr_0") {
    return Object.entries(contents);
  }
  const input = name ?? onlyInputOf(specs);
  return [[input, pick(contents, key, input)]];
}

/** NumPy makes float64 and int64 unasked, so numbers are converted as literals are: floats round, integers must fit. */
async function convert(array: unknown, dtype: DType): Promise<Tensor> {
  if (!(array instanceof Tensor)) return tensorFromJson(array, dtype);
  if (array.dtype === dtype) return array;
  if (holdsObjects(dtype) || holdsObjects(array.dtype) || isComplex(dtype) !== isComplex(array.dtype)) {
    throw invalidArgument(`expected ${dtype}, but got ${array.dtype}.`);
  }
  return fromLiteral(await array.data(), dtype, array.sizes);
}

export async function readInputs(args: readonly string[], specs: Specs): Promise<Map<string, Tensor>> {
  const inputs = new Map<string, Tensor>();
  for (const argument of args) {
    const { name, origin } = splitArgument(argument, specs);
    const { contents, place, key } = await readOrigin(origin);
    await locatingAsync(place, async () => {
      for (const [input, array] of assign(contents, specs, name, key)) {
        checkInputName(input, specs);
        if (inputs.has(input)) throw new UsageError(`input "${input}" is given twice.`);
        inputs.set(input, await locatingAsync(`input "${input}"`, () => convert(array, specs[input].dtype)));
      }
    });
  }
  return inputs;
}
