// Lists a signature's inner tensors, and finds the one that a name means.

import { getOrCreate, reachableFrom } from "../../core/arrays.ts";
import { isDifferentiable, isHandle } from "../../core/dtype.ts";
import { invalidArgument, MillraceError, notFound } from "../../core/errors.ts";
import type { Edge, OpGraph } from "../../core/graph.ts";
import { toPartialShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { Trace } from "../../trace/tracer.ts";
import type { InnerTensor } from "../model.ts";
import type { DeclaredSignature } from "../signature.ts";
import { type NodeOutput, onlyMeasures, resultsOfScopes } from "./layers.ts";
import { endsWithName, nearestNames, quoteSome, splitIndex } from "./lookup.ts";
import { lastPartOf, type NamedVisit } from "./names.ts";

const COPYING_OPS = /^(Identity|IdentityN|StopGradient|PlaceholderWithDefault)$/;
/** They lead a tensor into a branch or a loop of TensorFlow 1. */
const BORDER_OPS = /^(Ref)?(Switch|Enter)$/;

/** The edges whose elements depend on those of `inputs`, and bear on those of `results` if these are known. */
function edgesBetween({ nodes }: OpGraph, inputs: readonly Edge[], results: readonly Edge[] | undefined): Set<Edge> {
  const after = new Set(inputs);
  for (const node of nodes) {
    if (onlyMeasures(node.op.name) || !node.inputs.some((edge) => after.has(edge))) continue;
    for (const edge of node.outputs) after.add(edge);
  }
  if (!results) return after;
  const before = reachableFrom(results, ({ node }) => (node && !onlyMeasures(node.op.name) ? node.inputs : []));
  return new Set([...before].filter((edge) => after.has(edge)));
}

const nameOf = ({ node, index }: NodeOutput): string => (index === 0 ? node.name : `${node.name}:${index}`);

const failureAmong = (nodes: readonly NamedVisit[]): MillraceError | undefined =>
  nodes.map(({ visit }) => visit.outputs).find((outputs) => outputs instanceof MillraceError);

export class Catalog {
  private readonly nodes: ReadonlyMap<string, NamedVisit>;
  /** By scope, the tensors that leave it. */
  private readonly layers: ReadonlyMap<string, readonly NodeOutput[]>;
  /** The edges on the way from the inputs to the outputs. */
  private readonly flowing: ReadonlySet<Edge>;

  /**
   * @param trace Its first parameters are the inputs of `declaration`.
   * @param results The signature's own outputs.
   */
  constructor(
    readonly declaration: DeclaredSignature,
    readonly trace: Trace,
    private readonly visits: readonly NamedVisit[],
    private readonly results: readonly Tensor[] | MillraceError,
    private readonly edges: ReadonlyMap<Tensor, Edge>,
  ) {
    const inputs = trace.graph.parameters.slice(0, declaration.inputs.length);
    const ends = results instanceof MillraceError ? undefined : results.map((result) => this.edgeOf(result));
    this.flowing = edgesBetween(trace.graph, inputs, ends);
    this.nodes = new Map(visits.filter(({ confinedTo }) => !confinedTo).map((one) => [one.name, one]));
    const outputs = visits.flatMap((node) => this.outputsOf(node)).filter(({ tensor }) => this.isFlowing(tensor));
    this.layers = resultsOfScopes(visits, outputs, results instanceof MillraceError ? [] : results);
  }

  /** Whether a node has just this name in the file. */
  hasNode(name: string): boolean {
    return this.visits.some(({ visit }) => visit.name === name);
  }

  list(all: boolean): InnerTensor[] {
    const layerNames = this.layerNames();
    const matters = (output: NodeOutput): boolean =>
      layerNames.has(nameOf(output)) || (this.isFlowing(output.tensor) && !COPYING_OPS.test(output.node.visit.op));
    return this.visits
      .flatMap((node) => this.outputsOf(node))
      .filter((output) => all || matters(output))
      .map((output) => {
        const [name, { dtype, shape }] = [nameOf(output), this.edgeOf(output.tensor).type];
        const layer = layerNames.get(name);
        return {
          name,
          ...(layer && { layer }),
          op: output.node.visit.op,
          dtype,
          shape: shape && toPartialShape(shape),
        };
      });
  }

  /** @param name One of the signature's outputs, a layer or a tensor. */
  find(name: string): Edge {
    const declared = this.resultNamed(name);
    if (declared instanceof MillraceError) throw declared;
    if (declared) return this.edgeOf(declared);
    const { stem, index } = splitIndex(name);
    const found = this.fullNameOf(stem);
    const node = this.nodes.get(found);
    if (node) return this.edgeOf(this.outputAt(node, index ?? 0));
    // What is left of such a layer, perhaps its mask, must not pass for its result.
    const failure = failureAmong(this.visits.filter((one) => one.name.startsWith(`${found}/`)));
    if (failure) throw failure;
    const outputs = this.layers.get(found) ?? [];
    const result = index === undefined ? mainOutput(outputs) : undefined;
    if (result) return this.edgeOf(result.tensor);
    const given = quoteSome(outputs.map(nameOf));
    throw invalidArgument(`"${name}" does not say which result of the layer "${found}" it means. It has ${given}.`);
  }

  private resultNamed(key: string): Tensor | MillraceError | undefined {
    const position = this.declaration.outputs.findIndex((port) => port.key === key);
    if (position < 0) return undefined;
    return this.results instanceof MillraceError ? this.results : this.results[position];
  }

  private isFlowing(tensor: Tensor): boolean {
    return this.flowing.has(this.edgeOf(tensor));
  }

  private edgeOf(tensor: Tensor): Edge {
    return this.edges.get(tensor) as Edge;
  }

  private outputsOf(node: NamedVisit): NodeOutput[] {
    const { op, outputs } = node.visit;
    if (outputs instanceof MillraceError || BORDER_OPS.test(op)) return [];
    return outputs.flatMap((tensor, index) => (isHandle(tensor.dtype) ? [] : [{ node, index, tensor }]));
  }

  private outputAt({ name, visit: { op, outputs } }: NamedVisit, index: number): Tensor {
    if (outputs instanceof MillraceError) throw outputs;
    const tensor = outputs[index];
    if (!tensor) {
      throw notFound(`there is no tensor "${name}:${index}": the outputs of that ${op} number ${outputs.length}.`);
    }
    if (isHandle(tensor.dtype)) throw invalidArgument(`"${name}" is a ${tensor.dtype}, which cannot be an output.`);
    return tensor;
  }

  /** For each tensor that is a layer's result, the shortest name of the outermost such layer within the model. */
  private layerNames(): Map<string, string> {
    const scopes = [...this.layers.keys()];
    const namesakes = new Map<string, string[]>();
    for (const scope of scopes) getOrCreate(namesakes, lastPartOf(scope), () => []).push(scope);
    const isModel = (scope: string): boolean => scopes.every((other) => `${other}/`.startsWith(`${scope}/`));
    const names = new Map<string, string>();
    for (const scope of scopes.toSorted((a, b) => b.length - a.length)) {
      const result = mainOutput(this.layers.get(scope) ?? []);
      if (!result || this.nodes.has(scope) || (names.has(nameOf(result)) && isModel(scope))) continue;
      const short = lastPartOf(scope);
      const isTaken = this.nodes.has(short) || (this.resultNamed(short) ?? result.tensor) !== result.tensor;
      const isClear = namesakes.get(short)?.length === 1 && !isTaken;
      names.set(nameOf(result), isClear ? short : scope);
    }
    return names;
  }

  /** A whole name wins over the end of one, and a layer over a node, as the layer "add" must over many an AddV2. */
  private fullNameOf(name: string): string {
    if (this.nodes.has(name) || this.layers.has(name)) return name;
    const groups = [
      [...this.layers.keys()].filter((scope) => endsWithName(scope, name)),
      [...this.nodes.keys()].filter((node) => endsWithName(node, name)),
      [...this.nodes.values()].filter(({ visit }) => visit.name === name).map((node) => node.name),
    ];
    const matches = groups.find((group) => group.length > 0);
    if (!matches) throw this.whyMissing(name);
    if (matches.length > 1) throw invalidArgument(`"${name}" is ambiguous. It may be ${quoteSome(matches)}.`);
    return matches[0];
  }

  private whyMissing(name: string): MillraceError {
    const within = this.visits.filter(
      (node) => `/${node.name}/`.includes(`/${name}/`) || `/${node.visit.name}/`.includes(`/${name}/`),
    );
    const failure = failureAmong(within);
    if (failure) return failure;
    const flow = within.find(({ confinedTo }) => confinedTo)?.confinedTo;
    if (flow) {
      const place = /While|Exit/.test(flow.visit.op)
        ? "a loop, where it has a value for each turn"
        : "a branch, which may not be taken";
      return invalidArgument(`"${name}" lies within ${place}. Name a result of "${flow.name}", or a later tensor.`);
    }
    const keys = this.declaration.outputs.map(({ key }) => key);
    const listed = this.list(false).flatMap((one) => [one.layer ?? [], one.name].flat());
    const nearest = nearestNames(name, [...keys, ...listed]);
    const advice = nearest.length > 0 ? ` The nearest are ${quoteSome(nearest)}.` : "";
    return notFound(`there is no layer or tensor "${name}".${advice} "millrace show --tensors" lists them.`);
  }
}

/** A layer's one result, leaving aside a mask or indices that go with it. */
function mainOutput(outputs: readonly NodeOutput[]): NodeOutput | undefined {
  const candidates = outputs.length > 1 ? outputs.filter(({ tensor }) => isDifferentiable(tensor.dtype)) : outputs;
  return candidates.length === 1 ? candidates[0] : undefined;
}
