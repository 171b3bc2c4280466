// Array files: .npy, .npz and safetensors. The code of each format is imported on first use.

import { type TensorLike, toTensor } from "../../core/convert.ts";
import { describe } from "../../core/describe.ts";
import { invalidArgument, locate, locating } from "../../core/errors.ts";
import { isPlainObject } from "../../core/nest.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import type { Tensor } from "../../core/tensor.ts";
import * as io from "../../io/index.ts";
import { boundsOf, CANCELLABLE, TEXT_RECORD } from "../options.ts";
import { afterEarlierSaves } from "../save-queue.ts";
import { readFrom } from "./range-reader.ts";

/** For loading and saving `.npy`, `.npz` and safetensors files. */
export interface ArrayFileOptions {
  /** Stops the work with CANCELLED, or with DEADLINE_EXCEEDED if it came from `AbortSignal.timeout`. */
  signal?: AbortSignal;
}

/** For `loadNpz`. */
export interface LoadNpzOptions extends ArrayFileOptions {
  /** How much memory the arrays may take. By default 256 MiB more than 100 times the size of the file. */
  maxBytes?: number;
}

/** For `saveNpz`. */
export interface SaveNpzOptions extends ArrayFileOptions {
  /** Deflates the arrays, as `numpy.savez_compressed` does. */
  compress?: boolean;
}

/** For `saveSafetensors`. */
export interface SaveSafetensorsOptions extends ArrayFileOptions {
  /** Text to keep in the file's header. */
  metadata?: Readonly<Record<string, string>>;
}

type NamedValues = Readonly<Record<string, TensorLike>>;

/** Takes the values before it first waits, so that a later assignment or `dispose` does not change what is saved. */
async function save(
  path: io.PathLike,
  values: NamedValues,
  options: ArrayFileOptions,
  encode: (tensors: ReadonlyMap<string, Tensor>) => Promise<io.Content>,
): Promise<void> {
  const { signal } = boundsOf(options);
  const tensors = new Map<string, Tensor>();
  let named = path;
  try {
    if (!isPlainObject(values)) throw invalidArgument(`expected an object of tensors, but got ${describe(values)}.`);
    for (const [name, value] of Object.entries(values)) {
      locating(`"${name}"`, () => tensors.set(name, toTensor(value).alias()));
    }
    await afterEarlierSaves(io.toPath(path), async () => {
      await Promise.all([...tensors.values()].map(({ storage }) => storage.fetch?.()));
      const content = await encode(tensors);
      named = await io.withoutLinks(path);
      await io.replaceFile(named, content, { signal });
    });
  } catch (error) {
    throw locate(error, io.displayPath(named));
  } finally {
    for (const tensor of tensors.values()) tensor.dispose();
  }
}

/** Reads the array of a file that `numpy.save` wrote. */
export async function loadNpy(path: string | URL, options: ArrayFileOptions = {}, ...surplus: []): Promise<Tensor> {
  checkNoSurplus("loadNpy", surplus);
  checkOptions("loadNpy", options, CANCELLABLE);
  return readFrom(path, boundsOf(options), (await import("./npy.ts")).readNpy);
}

/** Writes a file that `numpy.load` reads. It replaces an existing file in one step. */
export async function saveNpy(
  path: string | URL,
  value: TensorLike,
  options: ArrayFileOptions = {},
  ...surplus: []
): Promise<void> {
  checkNoSurplus("saveNpy", surplus);
  checkOptions("saveNpy", options, CANCELLABLE);
  return save(path, { value }, options, async ([[, tensor]]) => (await import("./npy.ts")).encodeNpy(tensor));
}

/** Reads the arrays, by name, of a file that `numpy.savez` or `numpy.savez_compressed` wrote. */
export async function loadNpz(
  path: string | URL,
  options: LoadNpzOptions = {},
  ...surplus: []
): Promise<Record<string, Tensor>> {
  checkNoSurplus("loadNpz", surplus);
  const { maxBytes } = checkOptions("loadNpz", options, {
    maxBytes: is.number({ least: 0, most: Infinity }),
    ...CANCELLABLE,
  });
  const bounds = boundsOf(options);
  const { readNpz } = await import("./npz.ts");
  return readFrom(path, bounds, (reader) => readNpz(reader, maxBytes, bounds.limits?.budget));
}

/** Writes named arrays to a file that `numpy.load` reads. It replaces an existing file in one step. */
export async function saveNpz(
  path: string | URL,
  tensors: NamedValues,
  options: SaveNpzOptions = {},
  ...surplus: []
): Promise<void> {
  checkNoSurplus("saveNpz", surplus);
  const { compress = false } = checkOptions("saveNpz", options, { compress: is.flag, ...CANCELLABLE });
  return save(path, tensors, options, async (held) => (await import("./npz.ts")).encodeNpz(held, compress));
}

/** Reads the tensors of a safetensors file, by name. */
export async function loadSafetensors(
  path: string | URL,
  options: ArrayFileOptions = {},
  ...surplus: []
): Promise<Record<string, Tensor>> {
  checkNoSurplus("loadSafetensors", surplus);
  checkOptions("loadSafetensors", options, CANCELLABLE);
  return readFrom(path, boundsOf(options), (await import("./safetensors.ts")).readSafetensors);
}

/** Reads the metadata of a safetensors file, and none of its tensors. */
export async function loadSafetensorsMetadata(
  path: string | URL,
  options: ArrayFileOptions = {},
  ...surplus: []
): Promise<Record<string, string>> {
  checkNoSurplus("loadSafetensorsMetadata", surplus);
  const { signal } = boundsOf(checkOptions("loadSafetensorsMetadata", options, CANCELLABLE));
  return (await readFrom(path, { signal }, (await import("./safetensors.ts")).readHeader)).metadata;
}

/** Writes named tensors to a safetensors file. It replaces an existing file in one step. */
export async function saveSafetensors(
  path: string | URL,
  tensors: NamedValues,
  options: SaveSafetensorsOptions = {},
  ...surplus: []
): Promise<void> {
  checkNoSurplus("saveSafetensors", surplus);
  const { metadata } = checkOptions("saveSafetensors", options, { metadata: TEXT_RECORD, ...CANCELLABLE });
  return save(path, tensors, options, async (held) =>
    (await import("./safetensors.ts")).encodeSafetensors(held, metadata),
  );
}
