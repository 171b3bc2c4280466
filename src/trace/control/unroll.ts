// Runs a counted loop many iterations at a time. They become one graph, and so one native call. What does not change
// between them is computed once, and the products of their inputs with fixed weights become one taller product.

import { getOrCreate, times } from "../../core/arrays.ts";
import { toIntegers } from "../../core/convert.ts";
import { call, dispatch } from "../../core/dispatch.ts";
import { locating } from "../../core/errors.ts";
import { whenReadable } from "../../core/fetch.ts";
import { constantOf, type Edge, labelOf, type OpGraph, type OpNode } from "../../core/graph.ts";
import type { Task } from "../../core/task.ts";
import type { Tensor } from "../../core/tensor.ts";
import { sizeOf } from "../../ops/gradient-support.ts";
import { scalarIn, shapeIn } from "../../ops/lists/elements.ts";
import { TensorList } from "../../ops/lists/tensor-list.ts";
import { heldByVariant } from "../../ops/lists/variant.ts";
import type { Runner } from "../../runtime/implementation.ts";
import { executeNode } from "../replay.ts";
import { GraphTracer, type Trace } from "../tracer.ts";
import { type CountedLoop, recogniseCountedLoop } from "./counted-loop.ts";
import { originOf } from "./subgraphs.ts";

/** Few sizes, so that loops of every length share their programs. */
const CHUNK_LENGTHS = [20, 4];
const MOST_CHUNK_NODES = 2000;

/** The tensor that each edge of the body has in one iteration. */
type Iteration = Map<Edge, Tensor>;

function define(iteration: Iteration, node: OpNode, outputs: readonly Tensor[]): void {
  for (const edge of node.outputs) iteration.set(edge, outputs[edge.index]);
}

const inputsIn = (iteration: Iteration, node: OpNode): Tensor[] =>
  node.inputs.map((edge) => iteration.get(edge) as Tensor);

/** A MatMul of each iteration's rows by the same matrix. */
function multiplyTogether(node: OpNode, iterations: readonly Iteration[]): Tensor[] {
  const blocks = iterations.map((iteration) => inputsIn(iteration, node)[0]);
  const [product] = executeNode(node, [call("ConcatV2", [...blocks, toIntegers(0)]), inputsIn(iterations[0], node)[1]]);
  const heights = toIntegers(blocks.map((block) => sizeOf(block, 0)));
  return dispatch("SplitV", [product, heights, toIntegers(0)], { num_split: blocks.length });
}

/** Calls the ops that do not wait for an earlier iteration, for all iterations. Returns the other nodes. */
function runAhead({ body, isInvariant, reads }: CountedLoop, iterations: readonly Iteration[]): OpNode[] {
  const fixed = new Set<Edge>(body.parameters.filter((_, at) => isInvariant[at]));
  const ready = new Set([...fixed, ...reads.flatMap((read) => read.outputs)]);
  return body.nodes.filter((node) => {
    if (reads.includes(node)) return false;
    const isRepeatable = !node.op.stateUse(node.attrs) || (node.op.shares === "variable" && body.stateUse !== "writes");
    if (!isRepeatable || !node.inputs.every((edge) => ready.has(edge))) return true;

    const isFixed = node.inputs.every((edge) => fixed.has(edge));
    const isProduct =
      node.op.name === "MatMul" && !node.attrs.transpose_a && fixed.has(node.inputs[1]) && node.inputs[0].type.shape;
    const shared = isFixed ? executeNode(node, inputsIn(iterations[0], node)) : undefined;
    const products = !isFixed && isProduct ? multiplyTogether(node, iterations) : undefined;
    iterations.forEach((iteration, step) => {
      const outputs = shared ?? products?.slice(step, step + 1) ?? executeNode(node, inputsIn(iteration, node));
      define(iteration, node, outputs);
    });
    for (const edge of node.outputs) {
      ready.add(edge);
      if (isFixed) fixed.add(edge);
    }
    return false;
  });
}

/**
 * The graph takes the variables and then, for each read, its element in each iteration. It gives the variables,
 * with the written lists as they were, and then for each iteration the elements to write.
 */
function traceChunk(loop: CountedLoop, length: number): Trace {
  const { body, reads, writes } = loop;
  const tracer = new GraphTracer(body.name);
  let variables = body.parameters.map(({ type, name }, at) => tracer.parameter(type, name, loop.isInvariant[at]));
  const iterations = times(length, (): Iteration => new Map(body.parameters.map((edge, at) => [edge, variables[at]])));
  for (const read of reads) {
    for (const iteration of iterations) define(iteration, read, [tracer.parameter(read.outputs[0].type)]);
  }
  return tracer.trace(() => {
    const dependent = runAhead(loop, iterations);
    const writers = [...writes.values()];
    const items: Tensor[] = [];
    for (const iteration of iterations) {
      for (const edge of body.parameters) iteration.set(edge, variables[edge.index]);
      for (const node of dependent) {
        const inputs = inputsIn(iteration, node);
        define(iteration, node, writers.includes(node) ? inputs : executeNode(node, inputs));
      }
      items.push(...writers.map((node) => inputsIn(iteration, node)[node.inputs.length - 1]));
      variables = body.results.map((edge) => iteration.get(edge) as Tensor);
    }
    return [...variables, ...items];
  });
}

export class UnrolledLoop {
  private readonly chunks = new Map<number, Trace>();

  private constructor(private readonly loop: CountedLoop) {}

  /** Undefined if the loop is not a counted one. */
  static of(cond: OpGraph, body: OpGraph): UnrolledLoop | undefined {
    const byBody = getOrCreate(known, cond, () => new WeakMap());
    return getOrCreate(byBody, body, () => {
      const loop = recogniseCountedLoop(cond, body);
      return { unrolled: loop && new UnrolledLoop(loop) };
    }).unrolled;
  }

  /** How many iterations to run at once from here, or undefined if too few remain. */
  chunkLength(variables: readonly Tensor[]): number | undefined {
    const { bounds, body } = this.loop;
    const left = bounds.map(
      ({ counter, limit }) =>
        scalarIn("limit", fixedTensor(limit, variables)) - scalarIn("counter", variables[counter]),
    );
    // Beyond 2^53 the difference is not exact, and a limit that high is as good as none.
    const isExact = bounds.every(({ counter }) => Number.isSafeInteger(2 * scalarIn("counter", variables[counter])));
    const remaining = isExact ? Math.min(...left) : 0;
    return CHUNK_LENGTHS.find((length) => length <= remaining && length * body.nodes.length <= MOST_CHUNK_NODES);
  }

  /** Borrows the variables, and gives those after `length` iterations. */
  *run(length: number, variables: readonly Tensor[], runner: Runner): Task<Tensor[]> {
    const { reads, writes } = this.loop;
    const { graph, captures } = getOrCreate(this.chunks, length, () => traceChunk(this.loop, length));
    const elements = yield* whenReadable(() => reads.flatMap((node) => this.read(node, variables, length)));
    const results = yield* runner.runGraph(graph, [...variables, ...elements, ...captures]);
    const next = results.slice(0, variables.length);
    for (const [which, [variable, node]] of [...writes].entries()) {
      const items = times(length, (step) => results[variables.length + step * writes.size + which]);
      next[variable].dispose();
      next[variable] = yield* whenReadable(() => this.written(node, variables, items).toTensor());
      for (const item of items) item.dispose();
    }
    return next;
  }

  private indices(edge: Edge, variables: readonly Tensor[], length: number): number[] {
    const origin = originOf(edge);
    const first = scalarIn("index", fixedTensor(origin, variables));
    const increment = !origin.node && this.loop.isCounter[origin.index] ? 1 : 0;
    return times(length, (step) => first + step * increment);
  }

  private read(node: OpNode, variables: readonly Tensor[], length: number): Tensor[] {
    return locating(labelOf(node), () => {
      const list = TensorList.in(fixedTensor(node.inputs[0], variables), node.outputs[0].type.dtype);
      const shape = shapeIn(fixedTensor(node.inputs[2], variables));
      return this.indices(node.inputs[1], variables, length).map((index) => list.get(index, shape));
    });
  }

  private written(node: OpNode, variables: readonly Tensor[], items: readonly Tensor[]): TensorList {
    return locating(labelOf(node), () => {
      const list = TensorList.in(fixedTensor(node.inputs[0], variables));
      const held = items.map((item) => heldByVariant(item));
      if (node.op.name === "TensorListPushBack") return held.reduce((longer, item) => longer.pushed(item), list);
      return list.withAll(held, this.indices(node.inputs[1], variables, items.length));
    });
  }
}

const known = new WeakMap<OpGraph, WeakMap<OpGraph, { readonly unrolled: UnrolledLoop | undefined }>>();

/** A constant, or a variable as it is when a chunk starts. */
function fixedTensor(edge: Edge, variables: readonly Tensor[]): Tensor {
  const origin = originOf(edge);
  return constantOf(origin.node) ?? variables[origin.index];
}
