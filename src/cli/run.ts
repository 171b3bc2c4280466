// `millrace run`: one call of a signature.

import type { Tensor } from "../core/tensor.ts";
import { saveNpy, saveNpz, saveSafetensors } from "../formats/arrays/api.ts";
import * as io from "../io/index.ts";
import { extensionOf, readInputs } from "./inputs.ts";
import { stringifyJson, tensorsToJson } from "./json.ts";
import { chooseSignature, openModel, type SignatureOptions, showSpec } from "./model.ts";
import { counted, printJson, printLines, quoteAll, table, UsageError } from "./text.ts";

interface RunOptions extends SignatureOptions {
  readonly output?: string;
}

type Outputs = Record<string, Tensor>;
type Writer = (path: string, outputs: Outputs) => Promise<void>;

function saveOnlyOutput(path: string, outputs: Outputs): Promise<void> {
  const names = Object.keys(outputs);
  if (names.length === 1) return saveNpy(path, outputs[names[0]]);
  throw new UsageError(`a .npy file holds one array, but the outputs are: ${quoteAll(names)}. Use .npz.`);
}

const WRITERS = new Map<string, Writer>([
  ["npy", saveOnlyOutput],
  ["npz", saveNpz],
  ["safetensors", saveSafetensors],
  [
    "json",
    async (path, outputs) =>
      io.replaceFile(await io.withoutLinks(path), `${stringifyJson(await tensorsToJson(outputs))}\n`),
  ],
]);

async function printOutputs(outputs: Outputs, json: boolean | undefined): Promise<void> {
  if (json) return printLines([stringifyJson(await tensorsToJson(outputs))]);
  const blocks = Object.entries(outputs).map(([name, tensor]) => {
    const [heading, ...rows] = String(tensor).split("\n");
    return [`${name}: ${heading.replace(/^Tensor /, "")}`, ...rows];
  });
  printLines(blocks.length === 0 ? ["No outputs"] : blocks.flatMap((lines, at) => (at > 0 ? ["", ...lines] : lines)));
}

function printReceipt(path: string, outputs: Outputs, json: boolean | undefined): void {
  const specs = Object.entries(outputs).map(([name, { dtype, shape }]) => [name, { dtype, shape }] as const);
  const rows = specs.map(([name, spec]) => [name, showSpec(spec)]);
  if (json) printJson(Object.fromEntries(specs));
  else printLines([`Saved ${counted(specs.length, "output")} to ${io.displayPath(path)}`, ...table(rows)]);
}

export async function run(path: string, options: RunOptions): Promise<void> {
  const { input = [], output, json } = options;
  const write = output && WRITERS.get(extensionOf(output));
  if (output !== undefined && !write) {
    throw new UsageError(`--output "${output}" must end in .npz, .safetensors, .json or .npy.`);
  }
  const signature = chooseSignature(await openModel(path, options), options.signature);
  const outputs = await signature.callAsync(Object.fromEntries(await readInputs(input, signature.inputs)));
  if (!write) return printOutputs(outputs, json);
  await write(output, outputs);
  printReceipt(output, outputs, json);
}
