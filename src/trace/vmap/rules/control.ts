// Calls, branches and loops: their graphs are mapped in turn.
//
// Where the examples take different ways, each way runs for all of them, and each keeps the results of its own. One
// that does not take the way goes along as a copy of one that does. So shapes stay fixed, and no op meets a value that
// the condition was there to keep from it, which would raise an error, or put NaN in a gradient.

import { registryVersion } from "../../../autodiff/registry.ts";
import { getOrCreate, range } from "../../../core/arrays.ts";
import { toIntegers, toTensor } from "../../../core/convert.ts";
import { call, currentInterpreter } from "../../../core/dispatch.ts";
import { holdsObjects } from "../../../core/dtype.ts";
import { graphsOf, type OpGraph } from "../../../core/graph.ts";
import { Key, KeyedCache } from "../../../core/keyed-cache.ts";
import type { TensorType } from "../../../core/op.ts";
import { isKnown, shapesAgree, showShape } from "../../../core/shape.ts";
import type { Tensor } from "../../../core/tensor.ts";
import { choose, dimsOf, gatherAlong, reshapeLike } from "../../../ops/gradient-support.ts";
import { typeKey } from "../../../ops/lists/contents.ts";
import { lastingTypeOf } from "../../../runtime/resource.ts";
import { attrsOfCall } from "../../call.ts";
import { loop, runChosenBranch } from "../../control/flow.ts";
import type { BranchingOp } from "../../control/selectors.ts";
import { invariantsOf } from "../../control/subgraphs.ts";
import { replay } from "../../replay.ts";
import { GraphTracer, type Trace, traceCallback } from "../../tracer.ts";
import { exampleDims, joinPackings, MappedBatch, packingKey, withRowRank } from "../batch.ts";
import { forEachExample } from "../each-example.ts";
import { asRows, type ExampleValues, isMapped, type Packing } from "../mapped.ts";
import { type BatchingRules, type MappedCall, sameRule } from "../rule.ts";

const MOST_MAPPED_GRAPHS = 32;

function runMapped({ batch, within }: MappedCall, graph: OpGraph, inputs: readonly ExampleValues[]): ExampleValues[] {
  const own = graph.parameters.map(({ type }, at) => batch.tensorFor(batch.declared(inputs[at], type.shape), type));
  return within(batch, () => replay(graph, own)).map((result) => batch.examplesOf(result));
}

/** How the results of `run` are packed. Its ops go into a graph that is dropped. */
function packingsFrom(run: () => readonly ExampleValues[]): Packing[] {
  let packings: Packing[] = [];
  traceCallback("vmap", [], () => {
    packings = run().map(({ packing }) => packing);
    return [];
  });
  return packings;
}

/** Tapes know tensors by identity, so an op's output cannot be its input. */
const fresh = ({ tensor, packing }: ExampleValues): ExampleValues => ({ tensor: call("Identity", [tensor]), packing });

interface MappedGraph extends Trace {
  readonly packings: readonly Packing[];
}

const mappedGraphs = new WeakMap<OpGraph, KeyedCache<MappedGraph>>();

function traceMapped(mapped: MappedCall, graph: OpGraph, types: readonly TensorType[]): MappedGraph {
  const tracer = new GraphTracer(`${graph.name}_mapped`);
  const inputs = graph.parameters.map(({ name, stable }, at) => ({
    tensor: tracer.parameter(types[at], name, stable),
    packing: mapped.inputs[at].packing,
  }));
  const { axis, size } = mapped.batch;
  const count = typeof size === "number" ? size : tracer.parameter(size.type);
  let results: ExampleValues[] = [];
  const trace = tracer.trace(() => {
    results = runMapped({ ...mapped, batch: new MappedBatch(axis, count) }, graph, inputs);
    return results.map(({ tensor }) => tensor);
  });
  return { ...trace, packings: results.map(({ packing }) => packing) };
}

/** It stays one call, of a graph that is traced once, so that it is compiled whole. */
function callMapped(mapped: MappedCall): ExampleValues[] {
  const { batch, op, attrs, inputs } = mapped;
  const f = attrs.f as OpGraph;
  // The sizes that the graph leaves open stay so, and one mapped graph serves them all.
  const types = inputs.map(({ tensor, packing }, at) => ({
    ...lastingTypeOf(tensor),
    shape: batch.shapeFor(packing, f.parameters[at].type.shape) ?? tensor.dims,
  }));
  const counts = typeof batch.size === "number" ? [] : [batch.size];
  const key = new Key();
  key.addNumbers([registryVersion(), counts.length > 0 ? -1 : (batch.size as number)]);
  for (const [at, { packing }] of inputs.entries()) key.add(packingKey(packing) + typeKey(types[at]));
  const known = getOrCreate(mappedGraphs, f, () => new KeyedCache<MappedGraph>(MOST_MAPPED_GRAPHS));
  const { graph, captures, packings } = known.get(key) ?? known.set(key, traceMapped(mapped, f, types));
  const operands = [...inputs.map(({ tensor }) => tensor), ...counts, ...captures];
  const outputs = currentInterpreter().execute(op, operands, attrsOfCall(graph));
  return outputs.map((tensor, at) => ({ tensor, packing: packings[at] }));
}

/** Whether results of this type can be chosen row by row. */
const isSelectable = ({ dtype, shape }: TensorType): boolean => !holdsObjects(dtype) && shape !== null;

const hasRowsOrIsShared = ({ tensor, packing }: ExampleValues): boolean =>
  packing === "shared" || (packing === "rows" && tensor.dtype !== "variant" && tensor.dims !== null);

function chooseRows(takesPart: Tensor, ifSo: Tensor, otherwise: Tensor): Tensor {
  return choose(withRowRank(takesPart, dimsOf(ifSo).length - 1), ifSo, otherwise);
}

/** The inputs, in which each example that does not take part is a copy, with no gradient, of the last that does. */
function withStandIns(batch: MappedBatch, takesPart: Tensor, inputs: readonly ExampleValues[]): ExampleValues[] {
  const last = choose(takesPart, batch.numbers(0), 0).max();
  const standIn = (rows: Tensor): Tensor => gatherAlong(call("StopGradient", [rows]), last);
  return inputs.map((x) => (isMapped(x) ? asRows(chooseRows(takesPart, x.tensor, standIn(x.tensor))) : x));
}

/** For each branch, which examples take it. */
function takersOf(op: BranchingOp, selector: Tensor, count: number): Tensor[] {
  if (op === "If") return [selector, call("LogicalNot", [selector])];
  const index = choose(selector.less(0), count - 1, selector.minimum(count - 1));
  return range(0, count).map((branch) => index.equal(branch));
}

function branchApart(mapped: MappedCall, op: BranchingOp, branches: readonly OpGraph[]): Tensor[] | undefined {
  const { batch, types } = mapped;
  const [selector, ...inputs] = mapped.inputs;
  const agree = (a: OpGraph): boolean =>
    branches.every((b) => a.results.every(({ type }, at) => shapesAgree(type.shape, b.results[at].type.shape)));
  const isPlain = exampleDims(selector)?.length === 0 && (op === "Case" || selector.tensor.dtype === "bool");
  if (!isPlain || !types.every(isSelectable) || !inputs.every(hasRowsOrIsShared) || !branches.every(agree)) {
    return undefined;
  }
  if (mapped.op.stateUse(mapped.attrs) === "writes") return undefined;
  // A size that only a branch can tell starts as 1, and is broadcast.
  const blanks = types.map(({ dtype, shape }) => {
    const sizes = (shape ?? []).map((size) => (isKnown(size) ? size : 1));
    return call("Fill", [toIntegers([batch.size, ...sizes]), toTensor(0).cast(dtype)]);
  });
  return takersOf(op, selector.tensor, branches.length).reduce((earlier, takers, at) => {
    const run = (): Tensor[] =>
      runMapped(mapped, branches[at], withStandIns(batch, takers, inputs)).map((result, output) =>
        chooseRows(takers, batch.rows(result), earlier[output]),
      );
    return runChosenBranch("If", takers.any(), [run, () => earlier]);
  }, blanks);
}

function branch(mapped: MappedCall, op: BranchingOp): (Tensor | ExampleValues)[] | undefined {
  const branches = graphsOf(mapped);
  const [selector, ...inputs] = mapped.inputs;
  if (isMapped(selector)) return branchApart(mapped, op, branches);
  const packings = branches
    .map((graph) => packingsFrom(() => runMapped(mapped, graph, inputs)))
    .reduce((a, b) => a.map((packing, at) => joinPackings(packing, b[at])));
  const runs = branches.map(
    (graph) => (): Tensor[] => runMapped(mapped, graph, inputs).map((x, at) => mapped.batch.packed(x, packings[at])),
  );
  return runChosenBranch(op, selector.tensor, runs).map((tensor, at) => fresh({ tensor, packing: packings[at] }));
}

/** A While, of which only the variables that its body changes go round. */
class MappedLoop {
  private readonly cond: OpGraph;
  private readonly body: OpGraph;
  private readonly changing: readonly number[];

  constructor(private readonly mapped: MappedCall) {
    [this.cond, this.body] = graphsOf(mapped);
    this.changing = invariantsOf(this.body).flatMap((isInvariant, at) => (isInvariant ? [] : [at]));
  }

  run(): ExampleValues[] {
    const packings = this.settledPackings();
    const [test] = packingsFrom(() =>
      runMapped(this.mapped, this.cond, this.variables(this.initial(packings), packings)),
    );
    if (test === "shared") return this.variables(this.runTogether(packings), packings).map(fresh);
    const last = this.canMask() ? this.runMasked() : forEachExample(this.mapped, [...this.changing]);
    return this.variables(last).map(fresh);
  }

  /** All the variables, given those that change. Without `packings`, those have rows. */
  private variables(tensors: readonly Tensor[], packings?: readonly Packing[]): ExampleValues[] {
    const all = [...this.mapped.inputs];
    for (const [item, at] of this.changing.entries()) {
      all[at] = { tensor: tensors[item], packing: packings?.[item] ?? "rows" };
    }
    return all;
  }

  private initial(packings?: readonly Packing[]): Tensor[] {
    const { batch, inputs } = this.mapped;
    return this.changing.map((at, item) => batch.packed(inputs[at], packings?.[item] ?? "rows"));
  }

  private step(variables: readonly ExampleValues[]): ExampleValues[] {
    const next = runMapped(this.mapped, this.body, variables);
    return this.changing.map((at) => next[at]);
  }

  /** A variable is mapped from the start if any iteration would make it so. */
  private settledPackings(): Packing[] {
    for (let packings = this.changing.map((at) => this.mapped.inputs[at].packing); ; ) {
      const after = packingsFrom(() => this.step(this.variables(this.initial(packings), packings)));
      const joined = packings.map((packing, item) => joinPackings(packing, after[item]));
      if (packingKey(joined) === packingKey(packings)) return packings;
      packings = joined;
    }
  }

  private runTogether(packings: readonly Packing[]): readonly Tensor[] {
    const { mapped } = this;
    return loop(
      (now) => runMapped(mapped, this.cond, this.variables(now, packings))[0].tensor,
      (now) => this.step(this.variables(now, packings)).map((x, item) => mapped.batch.packed(x, packings[item])),
      this.initial(packings),
    );
  }

  /** Examples that have ended must keep their values beside those that go on, so no variable may change its shape. */
  private canMask(): boolean {
    const { op, attrs, inputs, types } = this.mapped;
    const keepsShape = (at: number): boolean => showShape(exampleDims(inputs[at])) === showShape(types[at].shape);
    return (
      op.stateUse(attrs) !== "writes" &&
      typeKey(this.cond.results[0].type) === typeKey({ dtype: "bool", shape: [] }) &&
      inputs.every(hasRowsOrIsShared) &&
      this.changing.every((at) => isSelectable(types[at]) && keepsShape(at))
    );
  }

  private runMasked(): readonly Tensor[] {
    const { mapped } = this;
    const { batch } = mapped;
    const goesOn = (now: readonly Tensor[]): Tensor => batch.rows(runMapped(mapped, this.cond, this.variables(now))[0]);
    const advance = ([isActive, ...now]: readonly Tensor[]): Tensor[] => {
      const next = this.step(withStandIns(batch, isActive, this.variables(now))).map((x, item) =>
        chooseRows(isActive, reshapeLike(batch.rows(x), now[item]), now[item]),
      );
      return [call("LogicalAnd", [isActive, goesOn(next)]), ...next];
    };
    const first = this.initial();
    return loop(([isActive]) => isActive.any(), advance, [goesOn(first), ...first]).slice(1);
  }
}

export const controlRules = (): BatchingRules => ({
  ...sameRule("PartitionedCall StatefulPartitionedCall", callMapped),
  ...sameRule("If StatelessIf", (mapped) => branch(mapped, "If")),
  ...sameRule("Case StatelessCase", (mapped) => branch(mapped, "Case")),
  ...sameRule("While StatelessWhile", (mapped) => new MappedLoop(mapped).run()),
});
