// The Levenshtein distance between sequences that lie along the last axis of two sparse tensors.

import { getOrCreate } from "../../core/arrays.ts";
import { ALL_DTYPES, isComplex, isHandle } from "../../core/dtype.ts";
import { byteKey } from "../../core/elements.ts";
import { invalidArgument } from "../../core/errors.ts";
import { levenshtein } from "../../core/levenshtein.ts";
import type { Operand } from "../../core/op.ts";
import { checkConcreteShape, checkSizes, elementCount, type Shape, showShape } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import type { HostTensor } from "../../runtime/host.ts";
import { requireShape } from "../shape-support.ts";
import { flatPosition } from "../sparse/coordinates.ts";
import { ANY } from "./support.ts";

function denseShape(name: string, indices: Operand, values: Operand, shape: Operand, rank = ANY): Shape {
  const [count] = requireShape(`${name}_values`, values, [ANY]);
  const [length] = requireShape(`${name}_shape`, shape, [rank]);
  requireShape(`${name}_indices`, indices, [count, length]);
  if (length < 2) throw invalidArgument(`${name} must have rank 2 or more, but has rank ${length}.`);
  return checkSizes(shape.partialValues);
}

/** The elements, in a form that `===` compares. */
function tokensOf(values: HostTensor): ArrayLike<unknown> {
  if (values.dtype === "string") return values.strings.map(byteKey);
  const { data } = values;
  if (!isComplex(values.dtype)) return data;
  return Array.from({ length: values.size }, (_, at) => `${data[2 * at]} ${data[2 * at + 1]}`);
}

/** The sequences by their position in the output. */
function sequencesOf(name: string, indices: HostTensor, values: HostTensor, shape: Shape): Map<number, unknown[]> {
  const sequences = new Map<number, unknown[]>();
  const [tokens, rank] = [tokensOf(values), shape.length + 1];
  for (let entry = 0; entry < tokens.length; entry++) {
    const coordinates = indices.values.slice(entry * rank, (entry + 1) * rank - 1);
    if (coordinates.some((coordinate, axis) => coordinate < 0 || coordinate >= shape[axis])) {
      throw invalidArgument(`${name}_indices[${entry}] starts [${coordinates}], which is outside ${showShape(shape)}.`);
    }
    getOrCreate(sequences, flatPosition(coordinates, shape), () => []).push(tokens[entry]);
  }
  return sequences;
}

defineOp("EditDistance", {
  inputs: {
    hypothesis_indices: "int64",
    hypothesis_values: "T",
    hypothesis_shape: "int64",
    truth_indices: "int64",
    truth_values: "T",
    truth_shape: "int64",
  },
  outputs: { output: "float32" },
  attrs: {
    normalize: attr.bool(true),
    T: attr.type(ALL_DTYPES.filter((dtype) => !isHandle(dtype))),
  },
  hostInputs: ["hypothesis_shape", "truth_shape"],
  shape: (x) => {
    const hypothesis = denseShape("hypothesis", x.hypothesis_indices, x.hypothesis_values, x.hypothesis_shape);
    const truth = denseShape("truth", x.truth_indices, x.truth_values, x.truth_shape, hypothesis.length);
    return hypothesis.slice(0, -1).map((size, axis) => Math.max(size, truth[axis]));
  },
  host: (x, { normalize }, { shapes: [shape] }) => {
    const data = new Float32Array(elementCount(checkConcreteShape(shape)));
    const hypotheses = sequencesOf("hypothesis", x.hypothesis_indices, x.hypothesis_values, shape);
    const truths = sequencesOf("truth", x.truth_indices, x.truth_values, shape);
    for (const position of new Set([...hypotheses.keys(), ...truths.keys()])) {
      const truth = truths.get(position) ?? [];
      data[position] = levenshtein(hypotheses.get(position) ?? [], truth) / (normalize ? truth.length : 1);
    }
    return { shape, data };
  },
  grad: null,
});
