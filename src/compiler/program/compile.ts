// The compiler: a segment and the types of its inputs in, a program out. It allocates no storage, loads no code, and
// gives equal programs for equal arguments.

import { MillraceError } from "../../core/errors.ts";
import { mapSliced, type Sliced, slicedWith } from "../../core/sliced.ts";
import { Compilation } from "../ir/compilation.ts";
import { ownerOf, type Primitive } from "../ir/primitive.ts";
import { NeedsFixedSizes, SizeSpace } from "../ir/size-space.ts";
import type { Value } from "../ir/value.ts";
import { type Computation, layOut } from "../schedule/lay-out.ts";
import { withSizesNumbered } from "./bind.ts";
import { type ComputeOnTarget, Lowering } from "./lowering.ts";
import type { Segment } from "./plan.ts";
import type { CompileOptions, ConcreteType, InputType, OpenProgram, Program } from "./program.ts";
import type { SizeChoice } from "./size-choice.ts";

const primitivesOf = (values: readonly Value[]): Primitive[] => values.map((value) => value.primitive);

const typeOf = ({ dtype, shape }: Value): ConcreteType => ({ dtype, shape });

function* programOf(
  segment: Segment,
  types: readonly InputType[],
  options: CompileOptions,
  computeOnTarget: ComputeOnTarget,
): Sliced<Program> {
  const lowering = new Lowering(segment.inputs, types, options.foldsConstants, computeOnTarget);
  yield* mapSliced(segment.nodes, (node) => lowering.lower(node));
  const { inputs, randomDraws, checks } = lowering;
  const outputs = segment.outputs.map((edge) => lowering.valueFor(edge));
  const uses = [...lowering.variables];
  const reads = uses.flatMap(([position, { initial, current }]) => (initial ? [{ position, initial, current }] : []));
  const writes = uses.flatMap(([position, { initial, current }]) =>
    current && current !== initial ? [{ position, initial, current }] : [],
  );
  const unchanged = reads.filter(({ initial, current }) => current === initial).map(({ initial }) => initial);
  const stable = segment.stablePositions && [...unchanged, ...segment.stablePositions.map((at) => inputs[at])];
  const replacements = writes.flatMap(({ initial, current }) =>
    initial ? [[ownerOf(current.primitive), initial.primitive] as const] : [],
  );
  const computation: Computation = {
    inputs: primitivesOf([...inputs, ...reads.map(({ initial }) => initial), ...randomDraws]),
    outputs: primitivesOf([...outputs, ...writes.map(({ current }) => current)]),
    stableInputs: stable && options.foldsConstants ? new Set(primitivesOf(stable)) : undefined,
    unfused: options.fusesOps ? undefined : lowering.results(),
    replaces: new Map(replacements),
    checks,
  };
  return {
    schedule: yield* layOut(computation, options.capabilities),
    inputs: inputs.map(typeOf),
    outputs: outputs.map(typeOf),
    reads: reads.map(({ position }) => position),
    assignments: writes.map(({ position, current }) => ({ position, shape: current.shape })),
    randomDraws: randomDraws.length,
  };
}

export function compile(
  segment: Segment,
  inputs: readonly InputType[],
  options: CompileOptions,
  computeOnTarget: ComputeOnTarget,
  sizeSpace?: SizeSpace,
): Sliced<Program> {
  const compilation = new Compilation(options.capabilities, sizeSpace);
  return slicedWith({ compilation }, programOf(segment, inputs, options, computeOnTarget));
}

export function* compileOpen(segment: Segment, choice: SizeChoice, options: CompileOptions): Sliced<OpenProgram> {
  const space = new SizeSpace(choice.ranges);
  const fixAll = (): never => {
    throw space.needForAllFixed();
  };
  try {
    const program = yield* compile(segment, choice.typesWith(space.given), options, fixAll, space);
    return { program: withSizesNumbered(program), formulas: space.formulas() };
  } catch (error) {
    if (!(error instanceof NeedsFixedSizes || error instanceof MillraceError)) throw error;
    // With all sizes fixed, an error comes again if it was not for their being open, and its message has their values.
    return { refusal: error instanceof NeedsFixedSizes ? error : space.needForAllFixed(), formulas: space.formulas() };
  }
}
