// Lowers the nodes of a segment to primitives, for the concrete shapes of one call.

import type { Backend } from "../backends/backend.ts";
import { referenceBackend } from "../backends/reference/backend.ts";
import { fromIndex } from "../compiler/ir/build.ts";
import { flattenIndex, Index } from "../compiler/ir/indexing.ts";
import { castTo, map, stored, toIndex } from "../compiler/ir/map.ts";
import { select } from "../compiler/ir/math.ts";
import { ownerOf, type Primitive, withOrigin } from "../compiler/ir/primitive.ts";
import { forAccelerator, reduce } from "../compiler/ir/reduce.ts";
import { Value } from "../compiler/ir/value.ts";
import { getOrCreate, range } from "../core/arrays.ts";
import { holdsObjects } from "../core/dtype.ts";
import { readElements } from "../core/elements.ts";
import { internal, invalidArgument, locate, MillraceError } from "../core/errors.ts";
import type { Edge, OpNode } from "../core/graph.ts";
import { Key, KeyedCache } from "../core/keyed-cache.ts";
import type { Op } from "../core/op.ts";
import { checkConcreteShape, coordinatesOf, MAX_ELEMENTS } from "../core/shape.ts";
import { argOfEach } from "../core/signature.ts";
import { runTask } from "../core/task.ts";
import type { Tensor } from "../core/tensor.ts";
import { implementationOf, type Lowerer, outputTypesOf } from "./implementation.ts";
import { Program } from "./program.ts";
import type { Check } from "./program-layout.ts";
import { resourceOf, VariableResource, variableOf } from "./resource.ts";
import { untimed } from "./timeline.ts";
import { Workspace } from "./workspace.ts";

/** Results up to this size are computed while compiling, if they can be. */
const MOST_FOLDED_ELEMENTS = 256;
const MOST_REMEMBERED_FOLDS = 256;

export interface VariableUse {
  /** The input of the segment that holds its handle. */
  readonly position: number;
  /** Absent if it has no value when the segment starts. */
  readonly initial: Value | undefined;
  current: Value | undefined;
}

export const constantOf = (node: OpNode | undefined): Tensor | undefined =>
  node?.op.name === "Const" ? (node.attrs.value as Tensor) : undefined;

/** How errors and profiles name a node. An immediate op has no name of its own. */
export function labelOf({ op, name }: { readonly op: Op; readonly name?: string }): string {
  return name ? `${op.name} (node "${name}")` : op.name;
}

export const literalOf = (tensor: Tensor): Value => Value.literal(tensor.dtype, tensor.sizes, tensor.storage);

const isLiteral = ({ primitive }: Value): boolean => primitive.kind === "literal";

/** A uniform result is better left as it is, since its readers then need no memory for it. */
const isWorthFolding = ({ size, primitive, dtype }: Value): boolean =>
  size <= MOST_FOLDED_ELEMENTS &&
  !holdsObjects(dtype) &&
  (size === 1 || primitive.kind !== "map" || primitive.body.kind !== "constant");

function computeOn(backend: Backend, { dtype, shape, primitive }: Value): Value {
  const program = new Program({ inputs: [], outputs: [primitive] }, new Workspace(backend));
  const [storage] = untimed(() => runTask(program.run([])));
  program.dispose();
  return Value.literal(dtype, shape, storage);
}

export class Lowering {
  readonly checks: Check[] = [];
  readonly variables = new Map<VariableResource, VariableUse>();
  readonly randomDraws: Value[] = [];
  private readonly values = new Map<Edge, Value>();
  private readonly folded = new KeyedCache<readonly Value[]>({ entries: MOST_REMEMBERED_FOLDS });
  private readonly handles = new Map<Primitive, { readonly position: number; readonly tensor: Tensor }>();

  constructor(
    private readonly backend: Backend,
    private readonly foldsConstants: boolean,
  ) {}

  bind(edge: Edge, value: Value, tensor: Tensor, position: number): void {
    this.values.set(edge, value);
    if (tensor.dtype === "resource") this.handles.set(value.primitive, { position, tensor });
  }

  valueFor(edge: Edge): Value {
    return getOrCreate(this.values, edge, () => {
      const constant = constantOf(edge.node);
      if (!constant) throw internal("a node was lowered before its input.");
      return literalOf(constant);
    });
  }

  /** What the nodes so far take and give. */
  results(): Set<Primitive> {
    return new Set([...this.values.values()].map(({ primitive }) => ownerOf(primitive)));
  }

  lower(node: OpNode): void {
    const label = labelOf(node);
    try {
      const lower = (): readonly Value[] => withOrigin(label, () => this.lowerNode(node, label));
      const results = this.backend.accelerator ? forAccelerator(lower) : lower();
      node.outputs.forEach((edge) => {
        this.values.set(edge, results[edge.index]);
      });
    } catch (error) {
      throw locate(error, label);
    }
  }

  private lowerNode(node: OpNode, label: string): readonly Value[] {
    const { op, attrs } = node;
    const args = argOfEach(op.inputs, attrs);
    const inputs = node.inputs.map((edge, at) => {
      if (op.hostInputs.includes(args[at].name)) this.values.set(edge, this.evaluate(this.valueFor(edge)));
      return this.withCurrentContents(this.valueFor(edge));
    });
    const isKnown = (input: Value, at: number): boolean =>
      op.shapeInputs.includes(args[at].name) || (isLiteral(input) && input.size <= MOST_FOLDED_ELEMENTS);
    const isFoldable = this.foldsConstants && !op.stateUse(attrs) && inputs.every(isKnown);
    return isFoldable ? this.fold(node, inputs, label) : this.lowerOp(node, inputs, label);
  }

  /** The blocks of a model repeat their arithmetic on sizes, so each result is computed only once. */
  private fold(node: OpNode, inputs: readonly Value[], label: string): readonly Value[] {
    const key = new Key();
    key.add(node.op.name);
    key.add(node.attrs);
    for (const { dtype, shape, primitive } of inputs) {
      key.add(dtype);
      key.addNumbers(shape);
      key.add(primitive.kind === "literal" ? primitive.storage.stamp : undefined);
    }
    const known = this.folded.get(key);
    if (known) return known;
    const results = this.lowerOp(node, inputs, label).map((one) => (isWorthFolding(one) && this.interpret(one)) || one);
    return results.every(isLiteral) ? this.folded.set(key, results) : results;
  }

  private lowerOp({ op, attrs }: OpNode, inputs: readonly Value[], label: string): Value[] {
    const inferred = op.infer(inputs, attrs);
    const types = outputTypesOf(inferred);
    for (const shape of types.shapes) checkConcreteShape(shape);
    const context: Lowerer = {
      ...types,
      require: (...check) => this.require(label, ...check),
      variable: (handle) => {
        const [{ name, dtype }, use] = this.variable(handle);
        return { name, dtype, value: use.current };
      },
      assign: (handle, value) => {
        const [{ dtype }, use] = this.variable(handle);
        use.current = castTo(value, dtype);
      },
      nextRandomDraw: () => this.randomDraws[this.randomDraws.push(Value.input("uint32", [4])) - 1],
    };
    const lowered = implementationOf(op).lower?.(inputs, attrs, context) ?? [];
    return inferred.map(({ dtype, shape }, at) => castTo(lowered[at], dtype).reshape(shape ?? lowered[at].shape));
  }

  /** An earlier node of the segment may have given a variable another shape. */
  private withCurrentContents(value: Value): Value {
    const handle = this.handles.get(value.primitive);
    const resource = handle && resourceOf(handle.tensor);
    const current = resource instanceof VariableResource ? this.variables.get(resource)?.current : undefined;
    return current
      ? new Value(value.dtype, value.shape, value.primitive, { dtype: current.dtype, shape: current.shape })
      : value;
  }

  /** Computes a value that depends only on literals. */
  private evaluate(value: Value): Value {
    const { backend } = this;
    // Compiling cannot wait for an accelerator.
    return this.interpret(value) ?? computeOn(backend.accelerator ? referenceBackend(backend.memory) : backend, value);
  }

  /** The same without generating code, which is far quicker. Undefined if running it might give other bits. */
  private interpret(value: Value): Value | undefined {
    if (isLiteral(value)) return value;
    let isPortable = true;
    const interpreter = referenceBackend(this.backend.memory, () => {
      isPortable = false;
    });
    const result = computeOn(interpreter, value);
    return isPortable ? result : undefined;
  }

  private variable(handle: Value): [VariableResource, VariableUse] {
    const input = this.handles.get(handle.primitive);
    if (!input) throw invalidArgument("the variable's handle must be passed as it is, not computed from others.");
    const resource = variableOf(input.tensor);
    const use = getOrCreate(this.variables, resource, () => {
      const initial = resource.contents && Value.input(resource.dtype, resource.contents.shape);
      return { position: input.position, initial, current: initial };
    });
    return [resource, use];
  }

  private require(label: string, ...[x, holds, describe, code]: Parameters<Lowerer["require"]>): void {
    const { dtype, shape } = x;
    const isKnownToHold = (position: number): boolean => {
      const index = coordinatesOf(position, shape).map(Index.of);
      const verdict = holds(x.at(index), index);
      return verdict.kind === "constant" && verdict.value === 1;
    };
    if (x.size <= MOST_FOLDED_ELEMENTS && range(0, x.size).every(isKnownToHold)) return;
    const search = reduce("min", [], shape, (_, index) =>
      select(holds(x.at(index), index), MAX_ELEMENTS, fromIndex(flattenIndex(index, shape))),
    );
    const firstFailure = stored(search);
    const culprit = map([], () => x.reshape([x.size]).at([toIndex(firstFailure.at([]), x.size)]), dtype);
    this.checks.push({
      results: [firstFailure.primitive, culprit.primitive],
      verify([found, element]) {
        const position = readElements(found, "int32")[0] as number;
        if (position === MAX_ELEMENTS) return;
        const cause = describe(readElements(element, dtype)[0], coordinatesOf(position, shape));
        throw new MillraceError(code ?? "INVALID_ARGUMENT", `${label}: ${cause}`);
      },
    });
  }
}
