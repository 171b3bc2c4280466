// A model's layers, shapes and sizes as a table.

import { product } from "../core/arrays.ts";
import { isTensorSource } from "../core/convert.ts";
import { classNameOf } from "../core/describe.ts";
import { bytesPerElement } from "../core/dtype.ts";
import { leavesOf } from "../core/nest.ts";
import { checkNoSurplus } from "../core/options.ts";
import { check } from "../core/rules.ts";
import { showShape } from "../core/shape.ts";
import { Tensor } from "../core/tensor.ts";
import type { TensorInput } from "../core/tensor-input.ts";
import type { Variable } from "../core/variable.ts";
import { traceFunction, tracesOf } from "../trace/function.ts";
import type { NestedSpecs } from "../trace/input-signature.ts";
import { membersOf } from "./members.ts";
import { Layer } from "./module.ts";
import { observingCalls } from "./observer.ts";
import { MODEL } from "./training/evaluate.ts";

type AnyLayer = Layer<unknown, unknown>;

/** Traces a call without running it. A layer that is called several times may give several shapes. */
function outputShapes(model: AnyLayer, input: unknown): Map<object, Set<string>> {
  const shapes = new Map<object, Set<string>>();
  const note = (layer: object, output: unknown): void => {
    const tensors = leavesOf(output).filter((leaf) => leaf instanceof Tensor);
    const shown = tensors.map(({ dims }) => showShape(dims)).join(", ");
    shapes.set(layer, (shapes.get(layer) ?? new Set<string>()).add(shown));
  };
  const isExample = leavesOf(input).some(isTensorSource);
  const body = (x: unknown): void => void observingCalls(note, () => model.call(x));
  const traced = traceFunction(body, {
    name: "summary",
    ...(!isExample && { inputSignature: [input as NestedSpecs] }),
  });
  tracesOf(traced)?.exampleFor(isExample ? [input] : undefined);
  return shapes;
}

const elementsOf = ({ shape }: Variable): number => product(shape);
const bytesOf = (variable: Variable): number => elementsOf(variable) * bytesPerElement(variable.dtype);
const total = (variables: readonly Variable[], measure = elementsOf): number =>
  variables.reduce((sum, variable) => sum + measure(variable), 0);
const showCount = (count: number): string => count.toLocaleString("en-US");

function showTable(rows: readonly (readonly string[])[]): string[] {
  const widths = rows[0].map((_, column) => rows.reduce((most, row) => Math.max(most, row[column].length), 0));
  const isText = (column: number): boolean => column < 3;
  const showCell = (cell: string, at: number): string =>
    isText(at) ? cell.padEnd(widths[at]) : cell.padStart(widths[at]);
  return rows.map((row) => row.map(showCell).join("  "));
}

/**
 * A table of the model's layers, with the shapes that they give and the numbers that they hold, those within them included.
 * The model makes its variables, but computes nothing.
 * @param input An example, or specs such as `{ dtype: "float32", shape: [null, 4] }`.
 */
export function summary<Input>(
  model: Layer<Input, unknown>,
  input: NoInfer<TensorInput<Input>> | NestedSpecs,
  ...surplus: []
): string {
  checkNoSurplus("summary", surplus);
  const shapes = outputShapes(check("summary: the model", model, MODEL), input);
  const paths = membersOf(model);
  const layers = new Set([...paths.keys(), ...shapes.keys()].filter((member) => member instanceof Layer));
  layers.delete(model);
  const rows = [...layers, model].map((layer) => [
    layer === model ? "(all)" : (paths.get(layer)?.join("/") ?? "(private)"),
    classNameOf(layer),
    [...(shapes.get(layer) ?? ["not called"])].join(" and "),
    showCount(total(layer.variables)),
    showCount(total(layer.trainableVariables)),
  ]);
  const kilobytes = Math.ceil(total(model.variables, bytesOf) / 1000);
  const table = showTable([["Layer", "Class", "Output", "Parameters", "Trainable"], ...rows]);
  return [...table, `They take ${showCount(kilobytes)} KB.`].join("\n");
}
