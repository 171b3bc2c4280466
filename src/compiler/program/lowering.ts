// Lowers the nodes of a segment to primitives, for the shapes of one call, in which some sizes may be open.

import { getOrCreate, range } from "../../core/arrays.ts";
import { type DType, holdsObjects } from "../../core/dtype.ts";
import { copyOfStored } from "../../core/elements.ts";
import { internal, invalidArgument, locating } from "../../core/errors.ts";
import { constantOf, type Edge, labelOf, type OpNode } from "../../core/graph.ts";
import { Key, KeyedCache } from "../../core/keyed-cache.ts";
import { checkConcreteShape, coordinatesOf, type Shape } from "../../core/shape.ts";
import { argOfEach } from "../../core/signature.ts";
import { fixed, isBelow, isOpen } from "../../core/size.ts";
import { fromIndex } from "../ir/build.ts";
import { currentCompilation } from "../ir/compilation.ts";
import { flattenIndex, Index } from "../ir/indexing.ts";
import { castTo, map, ofSizes, stored, toIndex } from "../ir/map.ts";
import { select } from "../ir/math.ts";
import { contentsKey, ownerOf, type Primitive, type StoredElements } from "../ir/primitive.ts";
import { reduce } from "../ir/reduce.ts";
import { NeedsFixedSizes } from "../ir/size-space.ts";
import { Value } from "../ir/value.ts";
import { type Check, NO_FAILURE } from "../schedule/check.ts";
import { evaluatePortably } from "./constants.ts";
import { type Lowerer, lowerable, outputTypesOf } from "./lowerer.ts";
import type { InputType } from "./program.ts";

/** Results up to this size are computed while compiling, if they can be. */
const MOST_FOLDED_ELEMENTS = 256;
const MOST_REMEMBERED_FOLDS = 256;

/**
 * Computes a result that depends only on literals, as the target would. It is asked only for a size or an axis that rests
 * on bits which differ between targets, or on a large result.
 */
export type ComputeOnTarget = (result: Primitive) => StoredElements;

interface VariableUse {
  readonly name: string;
  readonly dtype: DType;
  /** Absent if it has no value when the segment starts. */
  readonly initial: Value | undefined;
  current: Value | undefined;
}

const sizesIn = ({ primitive }: Value): readonly number[] | undefined =>
  primitive.kind === "map" ? primitive.sizes : undefined;

const isLiteral = (value: Value): boolean => value.primitive.kind === "literal" || sizesIn(value) !== undefined;

const isSmall = ({ size }: Value): boolean => !isOpen(size) && size <= MOST_FOLDED_ELEMENTS;

/** A uniform result is better left as it is, since its readers then need no memory for it. */
const isWorthFolding = (value: Value): boolean =>
  isSmall(value) &&
  !holdsObjects(value.dtype) &&
  (value.size === 1 || value.primitive.kind !== "map" || value.primitive.body.kind !== "constant");

/** Undefined if running it might give other bits. */
const portableLiteralOf = (value: Value): Value | undefined => (isLiteral(value) ? value : evaluatePortably(value));

/** What cannot be folded while a size is open, such as its square root, is left to the kernels. */
function folded(value: Value): Value {
  try {
    return (isWorthFolding(value) && portableLiteralOf(value)) || value;
  } catch (error) {
    if (error instanceof NeedsFixedSizes && error.reason === "use") return value;
    throw error;
  }
}

/** Sizes of 0 and 1 mean something of their own to most ops, so an open size is never either. */
function fixIfTiny(shape: Shape): void {
  for (const size of shape) if (isOpen(size) && isBelow(size, 2)) fixed(size);
}

function fixSizesOf(value: Value): void {
  for (const size of [...value.shape, ...(value.contents?.shape ?? []), ...(sizesIn(value) ?? [])]) fixed(size);
}

function valueOfInput({ dtype, shape, elements, sizes }: InputType): Value | undefined {
  if (sizes?.some(isOpen)) return ofSizes(dtype, shape, sizes);
  return elements && Value.literal(dtype, shape, elements);
}

export class Lowering {
  readonly inputs: readonly Value[];
  readonly checks: Check<Primitive>[] = [];
  /** By the position of the first input that is a handle of each. */
  readonly variables = new Map<number, VariableUse>();
  readonly randomDraws: Value[] = [];
  private readonly values = new Map<Edge, Value>();
  private readonly folds = new KeyedCache<readonly Value[]>(MOST_REMEMBERED_FOLDS);
  private readonly handles = new Map<Primitive, InputType>();

  constructor(
    edges: readonly Edge[],
    types: readonly InputType[],
    private readonly foldsConstants: boolean,
    private readonly computeOnTarget: ComputeOnTarget,
  ) {
    this.inputs = types.map(({ dtype, shape, contents }) => Value.input(dtype, shape, contents));
    types.forEach((type, at) => {
      const value = valueOfInput(type) ?? this.inputs[at];
      this.values.set(edges[at], value);
      if (type.dtype === "resource") this.handles.set(value.primitive, type);
    });
  }

  valueFor(edge: Edge): Value {
    return getOrCreate(this.values, edge, () => {
      const constant = constantOf(edge.node);
      if (!constant) throw internal("a node was lowered before its input.");
      return Value.literal(constant.dtype, constant.sizes, copyOfStored(constant.storage, constant.dtype));
    });
  }

  /** What the nodes so far take and give. */
  results(): Set<Primitive> {
    return new Set([...this.values.values()].map(({ primitive }) => ownerOf(primitive)));
  }

  lower(node: OpNode): void {
    const label = labelOf(node);
    currentCompilation().origin = label;
    const results = locating(label, () => this.lowerNode(node, label));
    for (const edge of node.outputs) this.values.set(edge, results[edge.index]);
  }

  private lowerNode(node: OpNode, label: string): readonly Value[] {
    const { op, attrs } = node;
    const args = argOfEach(op.inputs, attrs);
    const inputs = node.inputs.map((edge, at) => {
      if (op.hostInputs.includes(args[at].name)) this.values.set(edge, this.evaluate(this.valueFor(edge)));
      return this.withCurrentContents(this.valueFor(edge));
    });
    if (!op.takesOpenSizes && currentCompilation().sizeSpace) inputs.forEach(fixSizesOf);
    const isKnown = (input: Value, at: number): boolean =>
      op.shapeInputs.includes(args[at].name) || (isLiteral(input) && isSmall(input));
    const isFoldable = this.foldsConstants && !op.stateUse(attrs) && inputs.every(isKnown);
    return isFoldable ? this.fold(node, inputs, label) : this.lowerOp(node, inputs, label);
  }

  /** The blocks of a model repeat their arithmetic on sizes, so each result is computed only once. */
  private fold(node: OpNode, inputs: readonly Value[], label: string): readonly Value[] {
    const key = new Key();
    key.add(node.op.name);
    key.add(node.attrs);
    for (const input of inputs) {
      const { dtype, shape, primitive } = input;
      key.add(dtype);
      key.add(String(shape));
      // Of a larger one, or one that is no literal, only the shape is used.
      const isRead = primitive.kind === "literal" && isSmall(input);
      key.add(isRead ? contentsKey(primitive.elements) : sizesIn(input)?.join());
    }
    const known = this.folds.get(key);
    if (known) return known;
    const results = this.lowerOp(node, inputs, label).map(folded);
    return results.every(isLiteral) ? this.folds.set(key, results) : results;
  }

  private lowerOp({ op, attrs }: OpNode, inputs: readonly Value[], label: string): Value[] {
    const inferred = op.infer(inputs, attrs);
    const types = outputTypesOf(inferred);
    for (const shape of types.shapes) fixIfTiny(checkConcreteShape(shape));
    const lowerer: Lowerer = {
      ...types,
      require: (...check) => this.require(label, ...check),
      variable: (handle) => {
        const { name, dtype, current } = this.variable(handle);
        return { name, dtype, value: current };
      },
      assign: (handle, value) => {
        const use = this.variable(handle);
        use.current = castTo(value, use.dtype);
      },
      nextRandomDraw: () => {
        const draw = Value.input("uint32", [4]);
        this.randomDraws.push(draw);
        return draw;
      },
    };
    const lowered = lowerable(op).lower?.(inputs, attrs, lowerer) ?? [];
    return inferred.map(({ dtype, shape }, at) => castTo(lowered[at], dtype).reshape(shape ?? lowered[at].shape));
  }

  /** An earlier node of the segment may have given a variable another shape. */
  private withCurrentContents(value: Value): Value {
    const variable = this.handles.get(value.primitive)?.variable;
    const current = variable && this.variables.get(variable.first)?.current;
    return current
      ? new Value(value.dtype, value.shape, value.primitive, { dtype: current.dtype, shape: current.shape })
      : value;
  }

  /** Computes a value that depends only on literals. */
  private evaluate(value: Value): Value {
    return portableLiteralOf(value) ?? Value.literal(value.dtype, value.shape, this.computeOnTarget(value.primitive));
  }

  private variable(handle: Value): VariableUse {
    const input = this.handles.get(handle.primitive);
    if (!input) throw invalidArgument("the variable's handle must be passed as it is, not computed from others.");
    const { variable, resourceName: name, contents } = input;
    if (!variable || name === undefined) {
      throw invalidArgument(`the handle refers to ${name === undefined ? "nothing" : `"${name}"`}, not to a variable.`);
    }
    return getOrCreate(this.variables, variable.first, () => {
      const initial = contents?.shape ? Value.input(variable.dtype, contents.shape) : undefined;
      return { name, dtype: variable.dtype, initial, current: initial };
    });
  }

  private require(
    label: string,
    ...[x, holds, message, code = "INVALID_ARGUMENT"]: Parameters<Lowerer["require"]>
  ): void {
    const { dtype, shape } = x;
    const isKnownToHold = (position: number): boolean => {
      const index = coordinatesOf(position, shape).map(Index.of);
      const verdict = holds(x.at(index), index);
      return verdict.kind === "constant" && verdict.value === 1;
    };
    if (isSmall(x) && range(0, x.size).every(isKnownToHold)) return;
    const search = reduce("min", [], shape, (_, index) =>
      select(holds(x.at(index), index), NO_FAILURE, fromIndex(flattenIndex(index, shape))),
    );
    const firstFailure = stored(search);
    const culprit = map([], () => x.reshape([x.size]).at([toIndex(firstFailure.at([]), x.size)]), dtype);
    const [position, element] = [firstFailure.primitive, culprit.primitive];
    this.checks.push({ position, element, dtype, shape, code, message: [`${label}: `, ...message] });
  }
}
