// `millrace show`: what a model takes, gives and holds, and whether Millrace can run it.

import { total } from "../core/arrays.ts";
import { bytesPerElement } from "../core/dtype.ts";
import { MillraceError } from "../core/errors.ts";
import { elementCount, type PartialShape, type Shape, showShape } from "../core/shape.ts";
import { type SignatureSummary, summarizeSignatures } from "../formats/graph-model.ts";
import type { LoadedModel } from "../formats/model.ts";
import { chooseSignature, type ModelOptions, openModel, type Specs } from "./model.ts";
import { counted, printJson, printLines, quoteAll, table, UsageError, wrapList } from "./text.ts";

interface ShowOptions extends ModelOptions {
  /** The text to look for, or true for every tensor. */
  readonly tensors?: string | true;
  readonly all?: boolean;
}

interface SignatureReport {
  readonly name: string;
  readonly inputs: Specs;
  readonly outputs: Specs;
  readonly ops: Readonly<Record<string, number>>;
  readonly unsupportedOps: readonly string[];
  /** Why its inputs or outputs cannot be described. */
  readonly error?: string;
}

function reportOn(model: LoadedModel, { name, ops, unsupportedOps }: SignatureSummary): SignatureReport {
  const usage = { ops: Object.fromEntries(ops), unsupportedOps };
  try {
    const { inputs, outputs } = model.signatures[name];
    return { name, inputs, outputs, ...usage };
  } catch (error) {
    if (!(error instanceof MillraceError)) throw error;
    return { name, inputs: {}, outputs: {}, ...usage, error: error.message };
  }
}

const shapeText = (shape: PartialShape | null | undefined): string => (shape ? showShape(shape) : "any shape");

function signatureLines({ name, inputs, outputs, error }: SignatureReport): string[] {
  const rows = (role: string, specs: Specs): string[][] =>
    Object.entries(specs).map(([key, { dtype, shape }]) => [role, key, dtype, shapeText(shape)]);
  const body = error ? [`  cannot be called: ${error}`] : table([...rows("input", inputs), ...rows("output", outputs)]);
  return [`Signature ${name}`, ...body, ""];
}

function showBytes(bytes: number): string {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${Number((bytes / 1000 ** power).toFixed(1))} ${["B", "kB", "MB", "GB"][power]}`;
}

function variableLines({ variables }: LoadedModel): string[] {
  if (variables.length === 0) return ["No variables"];
  const counts = variables.map(({ shape }) => elementCount(shape as Shape));
  const bytes = total(variables.map(({ dtype }, at) => counts[at] * bytesPerElement(dtype)));
  const rows = variables.map((one) => [one.name, one.dtype, showShape(one.shape), one.trainable ? "trainable" : ""]);
  const size = `${counted(total(counts), "value")}, ${showBytes(bytes)}`;
  return [`${counted(variables.length, "variable")} (${size})`, ...table(rows)];
}

function supportLines(signatures: readonly SignatureReport[], unsupportedOps: readonly string[]): string[] {
  if (unsupportedOps.length === 0) return ["Every op is supported."];
  const usersOf = (op: string): string[] =>
    signatures.filter((signature) => signature.unsupportedOps.includes(op)).map(({ name }) => name);
  const rows = unsupportedOps.map((op) => [op, `needed by ${quoteAll(usersOf(op))}`]);
  return [counted(unsupportedOps.length, "unsupported op"), ...table(rows)];
}

const sortedSet = (names: readonly string[]): string[] => [...new Set(names)].sort();

function showTensors(model: LoadedModel, { tensors: text, all, json, ...options }: ShowOptions): void {
  const signature = chooseSignature(model, options.signature);
  const wanted = typeof text === "string" ? text.toLowerCase() : "";
  const tensors = signature
    .tensors({ all })
    .filter(({ name, op }) => [name, op].some((field) => field.toLowerCase().includes(wanted)));
  if (json) {
    printJson({ signature: signature.name, tensors });
    return;
  }
  const heading = `${counted(tensors.length, "tensor")} in ${signature.name}${wanted && ` with "${text}"`}`;
  const rows = tensors.map(({ layer = "", name, op, dtype, shape }) => [layer, name, op, dtype, shapeText(shape)]);
  printLines([heading, ...(rows.length > 0 ? table([["layer", "name", "op", "dtype", "shape"], ...rows]) : [])]);
  const lacking = summarizeSignatures(model).find(({ name }) => name === signature.name)?.unsupportedOps ?? [];
  if (lacking.length > 0) printLines(["", `What needs an unsupported op is left out: ${lacking.join(", ")}.`]);
}

export async function show(path: string, options: ShowOptions): Promise<void> {
  const listsTensors = options.tensors !== undefined;
  if (options.all && !listsTensors) throw new UsageError("--all is only for --tensors.");
  if (listsTensors && options.fetch) throw new UsageError("--tensors lists what --fetch can name. Give one of them.");
  if (options.signature !== undefined && !listsTensors && !options.fetch) {
    throw new UsageError("--signature is only for --tensors and --fetch.");
  }
  const model = await openModel(path, options);
  if (listsTensors) return showTensors(model, options);
  if (options.signature !== undefined) chooseSignature(model, options.signature);
  const signatures = summarizeSignatures(model).map((summary) => reportOn(model, summary));
  const ops = sortedSet(signatures.flatMap((signature) => Object.keys(signature.ops)));
  const unsupportedOps = sortedSet(signatures.flatMap((signature) => signature.unsupportedOps));
  if (options.json) {
    const variables = model.variables.map(({ name, dtype, shape, trainable }) => ({ name, dtype, shape, trainable }));
    return printJson({ signatures, variables, ops, unsupportedOps });
  }
  if (signatures.length === 0) return printLines(["The model has no signatures."]);
  printLines([
    ...signatures.flatMap(signatureLines),
    ...variableLines(model),
    "",
    counted(ops.length, "op"),
    ...wrapList(ops),
    "",
    ...supportLines(signatures, unsupportedOps),
  ]);
}
