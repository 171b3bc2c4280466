// Einsum equations. A term is a list of labels, among which may be one ellipsis.

import { times } from "../../core/arrays.ts";
import { call } from "../../core/dispatch.ts";
import { invalidArgument } from "../../core/errors.ts";
import { type Shape, showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";

export const ELLIPSIS = "...";

export type Subscripts = readonly string[];

export interface Equation {
  readonly inputs: readonly Subscripts[];
  readonly output: Subscripts;
}

export const distinct = (labels: Subscripts): string[] => [...new Set(labels)];
export const namedLabels = (term: Subscripts): string[] => term.filter((label) => label !== ELLIPSIS);

export function parseTerm(text: string): Subscripts {
  const term: Subscripts = text.match(/\.\.\.|./gsu) ?? [];
  if (term.includes(".") || term.indexOf(ELLIPSIS) !== term.lastIndexOf(ELLIPSIS)) {
    throw invalidArgument(`"${text}" has dots that are not one ellipsis.`);
  }
  return term;
}

export function parseEquation(equation: string, operands: number): Equation {
  const sides = equation.split("->");
  if (sides.length !== 2) throw invalidArgument(`the equation "${equation}" must have exactly one "->".`);
  const [inputs, output] = [sides[0].split(",").map(parseTerm), parseTerm(sides[1])];
  if (inputs.length !== operands) {
    throw invalidArgument(`the equation "${equation}" has ${inputs.length} inputs, but got ${operands} tensors.`);
  }
  const stray = namedLabels(output).find((label) => !inputs.some((term) => term.includes(label)));
  if (stray) throw invalidArgument(`label "${stray}" is in the output of "${equation}", but in no input.`);
  return { inputs, output };
}

export function callEinsum(operands: readonly Tensor[], inputs: readonly Subscripts[], output: Subscripts): Tensor {
  const equation = `${inputs.map((term) => term.join("")).join(",")}->${output.join("")}`;
  return call("Einsum", operands, { equation });
}

/** How many axes of the shape the term's ellipsis stands for. */
export function ellipsisRank(term: Subscripts, shape: Shape): number {
  const spare = shape.length - namedLabels(term).length;
  if (spare === 0 || (spare > 0 && term.includes(ELLIPSIS))) return spare;
  throw invalidArgument(`"${term.join("")}" does not name the axes of shape ${showShape(shape)}.`);
}

export function replaceEllipsis(term: Subscripts, labels: Subscripts): Subscripts {
  return term.flatMap((label) => (label === ELLIPSIS ? labels : [label]));
}

/** Labels that are not among `used`; letters, for as long as those last. */
export function freshLabels(count: number, used: Subscripts = []): string[] {
  const candidates = times(count + used.length, (at) => String.fromCodePoint(0x41 + at + (at < 26 ? 0 : 6)));
  return candidates.filter((label) => !used.includes(label)).slice(0, count);
}
