// Runs the steps of a graph, or of one call of a function, and keeps each node's outputs.

import { invalidArgument, locate, MillraceError, resourceExhausted } from "../../core/errors.ts";
import { isCallOp, MAX_GRAPH_NODES } from "../../core/graph.ts";
import { resourceOf } from "../../runtime/resource.ts";
import { type AttrProtos, withBoundAttrs } from "./attrs.ts";
import type { Body, Node, Source } from "./body.ts";
import { handlerFor } from "./handlers.ts";
import type { GraphImporter } from "./importer.ts";
import { MOST_NESTED_CALLS } from "./library.ts";
import { roleOf } from "./regions.ts";
import type { Block, Conditional, Loop, Step } from "./steps.ts";
import { type FunctionReference, handleOf, type NodeHandlers, readAll, type Value } from "./values.ts";

/** Each function may nest branches of its own, so the limit on calls does not spare the stack. */
const MOST_NESTED_BLOCKS = 200;
/** An import that gets this far looks ahead, so that one that must pass the limit does not first fill the memory. */
const NODES_BEFORE_LOOKING_AHEAD = 10_000;

function checkSize(nodes: number): void {
  if (nodes <= MAX_GRAPH_NODES) return;
  throw resourceExhausted(`the graph has over ${MAX_GRAPH_NODES} nodes once its calls are inlined.`);
}

export class UnsupportedOpError extends MillraceError {
  /** @param node The first one that was met. */
  constructor(
    readonly ops: readonly string[],
    readonly node: string,
  ) {
    const subject = ops.length === 1 ? `the op ${ops[0]} is` : `the ops ${ops.join(", ")} are`;
    super("UNIMPLEMENTED", `${subject} not supported (first met at node "${node}").`);
  }
}

/** What one import shares among its calls. */
export interface Session {
  readonly importer: GraphImporter;
  readonly handlers: NodeHandlers;
  nodesRun: number;
  openBlocks: number;
}

interface Setting {
  readonly skipsUnsupported: boolean;
  /** The functions whose calls it lies in. */
  readonly callers?: readonly string[];
  readonly attrs?: AttrProtos;
}

export class Activation {
  /** An error stands for the outputs of a node that was skipped. */
  private readonly outputs = new Map<string, readonly Value[] | MillraceError>();
  /** For nodes that have several named outputs, where each starts. */
  readonly outputStarts = new Map<string, ReadonlyMap<string, number>>();

  constructor(
    readonly session: Session,
    readonly body: Body,
    private readonly given: ReadonlyMap<string, Value>,
    private readonly setting: Setting,
  ) {}

  get importer(): GraphImporter {
    return this.session.importer;
  }

  runBlock({ steps, results }: Block, skipsUnsupported = this.setting.skipsUnsupported): Value[] {
    try {
      if (++this.session.openBlocks > MOST_NESTED_BLOCKS) {
        throw resourceExhausted(`calls, branches and loops together nest over ${MOST_NESTED_BLOCKS} deep.`);
      }
      for (let at = 0; at < steps.length; at++) {
        const step = steps[at];
        if (skipsUnsupported && "op" in step) this.runOrSkip(step);
        else this.runStep(step);
      }
    } finally {
      this.session.openBlocks--;
    }
    return results.map((source) => this.valueOf(source));
  }

  /** Inlines a call. A branch or a loop's body is skipped whole or not at all, so there `isNested` is set. */
  call({ name, attr }: FunctionReference, args: readonly Value[], isNested = false): Value[] {
    const { callers = [] } = this.setting;
    if (callers.includes(name)) throw invalidArgument(`function ${name} calls itself, which is not supported.`);
    if (callers.length >= MOST_NESTED_CALLS) throw resourceExhausted(`calls nest over ${MOST_NESTED_CALLS} deep.`);
    const { library } = this.importer;
    if (this.session.nodesRun > NODES_BEFORE_LOOKING_AHEAD) {
      for (const caller of callers) checkSize(library.fewestNodesOfCall(caller));
    }
    const { parameters, body, block } = library.function(name);
    if (args.length !== parameters.length) {
      throw invalidArgument(`function ${name} takes ${parameters.length} arguments, but is given ${args.length}.`);
    }
    const given = new Map(parameters.map((key, at) => [key, args[at]]));
    const skipsUnsupported = this.setting.skipsUnsupported && !isNested;
    const setting = { skipsUnsupported, callers: [...callers, name], attrs: attr };
    return new Activation(this.session, body, given, setting).runBlock(block);
  }

  private valueOf(source: Source): Value {
    const given = this.given.get(source.key);
    if (given) return given;
    const outputs = this.outputs.get(source.node);
    if (outputs instanceof MillraceError) throw outputs;
    const starts = source.output === undefined ? undefined : this.outputStarts.get(source.node);
    const start = starts ? starts.get(source.output ?? "") : 0;
    const value = start === undefined ? undefined : outputs?.[start + source.index];
    if (!value) throw invalidArgument(`${this.body.label} has no tensor "${source.key}".`);
    return value;
  }

  private runStep(step: Step): void {
    checkSize(++this.session.nodesRun);
    if ("op" in step) this.outputs.set(step.name, this.runNode(step));
    else if ("predicate" in step) this.runConditional(step);
    else this.runLoop(step);
  }

  runNode(node: Node): readonly Value[] {
    const { op } = node;
    const role = roleOf(node);
    if (role && node.inputs.length > 0) {
      // The steps already say where these nodes lead, so all that is left of one is its first input.
      const value = this.valueOf(node.inputs[0]);
      return role === "Switch" ? [value, value] : [value];
    }
    const { handlers, importer } = this.session;
    const handler = Object.hasOwn(handlers, op) ? handlers[op] : handlerFor(op, importer.library);
    if (!handler) throw new UnsupportedOpError([op], node.name);
    const inputs = node.inputs.map((source) => this.valueOf(source));
    try {
      return handler({ node, def: withBoundAttrs(node.def, this.setting.attrs ?? {}), inputs, within: this });
    } catch (error) {
      // A call adds nothing to the name of the node that failed inside it.
      throw isCallOp(op) ? error : locate(error, `node "${node.name}"`);
    }
  }

  private runOrSkip(node: Node): void {
    try {
      this.runStep(node);
    } catch (error) {
      if (!(error instanceof MillraceError) || error.code !== "UNIMPLEMENTED") throw error;
      this.outputs.set(node.name, error);
      for (const source of node.inputs) {
        if (this.outputs.get(source.node) instanceof MillraceError) continue;
        const handle = handleOf(this.valueOf(source));
        const resource = handle.isSymbolic ? undefined : resourceOf(handle);
        if (resource) this.importer.unprepared.set(resource, error);
      }
    }
  }

  private runConditional({ name, predicate, ifTrue, ifFalse, merges }: Conditional): void {
    const branch = (block: Block) => () => readAll(this.runBlock(block, false));
    const { constructs } = this.importer.options;
    const results = constructs.cond(this.valueOf(predicate).read(), branch(ifTrue), branch(ifFalse), name);
    for (const [at, merge] of merges.entries()) this.outputs.set(merge.name, [results[at]]);
  }

  private runLoop({ name, variables, test, body }: Loop): void {
    const runWith = (block: Block, values: readonly Value[]): Value[] => {
      for (const [at, { merge }] of variables.entries()) this.outputs.set(merge.name, [values[at]]);
      return this.runBlock(block, false);
    };
    const results = this.importer.options.constructs.whileLoop(
      (values) => runWith(test, values)[0].read(),
      (values) => readAll(runWith(body, values)),
      variables.map(({ initial }) => this.valueOf(initial).read()),
      name,
    );
    for (const [at, { exits }] of variables.entries()) {
      for (const exit of exits) this.outputs.set(exit.name, [results[at]]);
    }
  }
}
