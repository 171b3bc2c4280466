// A chain of layers.

import { isTensorSource, type TensorLike, toTensor } from "../../core/convert.ts";
import { invalidArgument } from "../../core/errors.ts";
import { isPlainObject } from "../../core/nest.ts";
import { checkNoSurplus } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import type { Tensor } from "../../core/tensor.ts";
import { partTakers } from "../../formats/model.ts";
import { type CallOptions, Layer } from "../module.ts";
import { fixedList, fixProperties } from "../properties.ts";

/** A layer or a function. One whose parameter has no type takes a tensor. */
export type SequentialStage = Layer<unknown, unknown> | ((x: Tensor) => unknown) | CallableFunction;

/** What the first stage takes. */
type InputOf<Stages> = Stages extends readonly [Layer<infer Input, unknown>, ...unknown[]]
  ? Input
  : Stages extends readonly [(x: infer Input) => unknown, ...unknown[]]
    ? unknown extends Input
      ? Tensor
      : Input
    : Tensor;

/** What the last stage gives. */
type OutputOf<Stages> = Stages extends readonly [...unknown[], Layer<unknown, infer Output>]
  ? Output
  : Stages extends readonly [...unknown[], (x: never) => infer Output]
    ? Output
    : Tensor;

const isStage = (stage: unknown): boolean => stage instanceof Layer || typeof stage === "function";
const STAGES = is.satisfying("an array of layers and functions", (list) => Array.isArray(list) && list.every(isStage));

/** An array of plain values is one tensor. */
const isSeveral = (input: unknown): boolean =>
  isPlainObject(input) || (Array.isArray(input) && (isTensorSource(input[0]) || isSeveral(input[0])));

/** Applies layers, and plain functions, one after the other. The first may take several inputs, and the last give several. */
export class Sequential<
  const Stages extends readonly SequentialStage[] = readonly (Layer | ((x: Tensor) => Tensor))[],
  Input = InputOf<Stages>,
  Output = OutputOf<Stages>,
> extends Layer<Input, Output> {
  /** In the order in which they are applied. */
  declare readonly layers: Stages;
  readonly #stages: readonly (Layer<unknown, unknown> | ((x: unknown) => unknown))[];

  constructor(layers: Stages | readonly SequentialStage[], ...surplus: []) {
    super();
    checkNoSurplus("Sequential", surplus);
    if (Array.isArray(layers) && layers.some((stage) => partTakers.has(stage))) {
      throw invalidArgument("Sequential: a loaded model is not a layer. Make one of it with new nn.Loaded(model).");
    }
    check("Sequential: layers", layers, STAGES);
    this.#stages = [...layers] as Layer<unknown, unknown>[];
    const functions = this.#stages.filter((stage) => typeof stage === "function");
    const { name } = functions.find((stage) => stage.prototype instanceof Layer) ?? {};
    if (name) throw invalidArgument(`Sequential: ${name} is a class. Make a layer of it with new ${name}(...).`);
    fixProperties(this, { layers: fixedList(this, "layers", this.#stages) });
  }

  protected forward(input: Input, options: CallOptions): Output {
    let x: unknown = isSeveral(input) ? input : toTensor(input as TensorLike);
    for (const stage of this.#stages) x = stage instanceof Layer ? stage.call(x, options) : stage(x);
    return x as Output;
  }
}
