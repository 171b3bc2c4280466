// Prints a graph as a module of MLIR's `tf` dialect: one public function, and a private one for each graph that it
// calls. Operations are in the generic form. They keep the order of the graph, which in this dialect orders effects.

import { getOrCreate } from "../../core/arrays.ts";
import type { DType } from "../../core/dtype.ts";
import { locating, resourceExhausted } from "../../core/errors.ts";
import type { Edge, OpGraph, OpNode } from "../../core/graph.ts";
import { type ArgDef, type Attrs, OWN_GRADIENT } from "../../core/op.ts";
import { dtypesOf } from "../../core/signature.ts";
import type { Tensor } from "../../core/tensor.ts";
import { isLoop, mapGraphs } from "../../graphdef/export/control-flow.ts";
import { GRAPH_VERSIONS, UNSAVED_GRADIENT } from "../../graphdef/export/library.ts";
import { SavedNames } from "../../graphdef/export/names.ts";
import { printAttr, printSymbol, printType } from "./print-values.ts";
import { CONTROL_FLOW, ELEMENT_TYPES, PARAMETER_NAME, quote } from "./syntax.ts";

/** Each byte takes two characters, and a string of JavaScript holds about 2^29. */
const MOST_CONSTANT_BYTES = 2 ** 27;

/** The dialect wants a new list's type to name its elements. Their shape is left open, since it may be any. */
function printEdgeType({ node, type }: Edge): string {
  if (node?.op.name !== "EmptyTensorList" && node?.op.name !== "TensorListReserve") return printType(type);
  return `tensor<${ELEMENT_TYPES.variant}<${printType({ dtype: node.attrs.element_dtype as DType, shape: null })}>>`;
}

const printTypes = (edges: readonly Edge[]): string => edges.map(printEdgeType).join(", ");

function printResultTypes(edges: readonly Edge[]): string {
  return edges.length === 1 ? printTypes(edges) : `(${printTypes(edges)})`;
}

/** Where lists may differ in length, the dialect wants to be told how many tensors each input or output has. */
function segmentSizes(key: string, args: readonly ArgDef[], attrs: Attrs): string[] {
  const lengths = new Set(args.filter((arg) => arg.isList).map((arg) => arg.lengthAttr ?? arg.type));
  return lengths.size > 1
    ? [`${key} = array<i32: ${args.map((arg) => dtypesOf([arg], attrs).length).join(", ")}>`]
    : [];
}

class ModulePrinter {
  readonly functions: string[] = [];
  private readonly names = new SavedNames();
  private readonly callees = new Map<OpGraph, string>();
  private constantBytes = 0;

  constructor(private readonly mainName: string) {}

  addFunction(graph: OpGraph, heading: string): void {
    const slot = this.functions.push("") - 1;
    const values = new Map<Edge, string>(graph.parameters.map((edge) => [edge, `%arg${edge.index}`]));
    const list = (edges: readonly Edge[]): string => edges.map((edge) => values.get(edge)).join(", ");
    const lines = graph.nodes.map((node, at) => {
      const { outputs } = node;
      for (const edge of outputs) values.set(edge, outputs.length > 1 ? `%${at}#${edge.index}` : `%${at}`);
      const results = outputs.length > 1 ? `%${at}:${outputs.length} = ` : `%${at} = `.repeat(outputs.length);
      return results + locating(node.op.name, () => this.printOperation(node, list(node.inputs)));
    });
    const parameters = graph.parameters.map(
      (edge) => `${values.get(edge)}: ${printType(edge.type)} {${PARAMETER_NAME} = ${quote(edge.name)}}`,
    );
    lines.push(`"func.return"(${list(graph.results)}) : (${printTypes(graph.results)}) -> ()`);
    this.functions[slot] = [
      `  func.func ${heading}(${parameters.join(", ")}) -> ${printResultTypes(graph.results)} {`,
      ...lines.map((line) => `    ${line}`),
      "  }",
    ].join("\n");
  }

  private addCallee(graph: OpGraph): string {
    return getOrCreate(this.callees, graph, () => {
      const name = `${this.mainName}_${this.names.take(graph.name)}`;
      this.addFunction(graph, `private ${printSymbol(name)}`);
      return name;
    });
  }

  private countConstant({ op, attrs }: OpNode): void {
    if (op.name !== "Const") return;
    const { dtype, storage } = attrs.value as Tensor;
    // A bool is written as a word, which takes as much room as four other bytes.
    this.constantBytes += storage.byteLength * (dtype === "bool" ? 4 : 1);
    if (this.constantBytes <= MOST_CONSTANT_BYTES) return;
    throw resourceExhausted(
      `MLIR's text can hold ${MOST_CONSTANT_BYTES} bytes of constants. Keep weights in variables.`,
    );
  }

  private printOperation(node: OpNode, operands: string): string {
    const { op, inputs, outputs } = node;
    this.countConstant(node);
    const attrs = mapGraphs(node, (graph) => this.addCallee(graph));
    const printed = Object.entries(op.attrs).map(([key, def]) => `${key} = ${printAttr(attrs[key], def)}`);
    const flow = CONTROL_FLOW.find((name) => op.name === name || op.name === `Stateless${name}`);
    if (flow) printed.push(`is_stateless = ${op.name !== flow}`);
    // It says that a variable's type is the body's, which may know less than the operand's.
    if (isLoop(op)) printed.push("shape_invariant");
    printed.push(...segmentSizes("operandSegmentSizes", op.inputs, attrs));
    printed.push(...segmentSizes("resultSegmentSizes", op.outputs, attrs));
    if (attrs[OWN_GRADIENT]) printed.push(`_gradient_op_type = ${quote(UNSAVED_GRADIENT)}`);
    const dictionary = printed.length > 0 ? ` {${printed.join(", ")}}` : "";
    const type = `(${printTypes(inputs)}) -> ${printResultTypes(outputs)}`;
    return `"tf.${flow ?? op.name}"(${operands})${dictionary} : ${type} loc(${quote(node.name)})`;
  }
}

export function printModule(graph: OpGraph): string {
  const printer = new ModulePrinter(graph.name);
  printer.addFunction(graph, printSymbol(graph.name));
  // TensorFlow's shape inference skips a module that does not say which version of the ops it has.
  const heading = `module attributes {tf.versions = {producer = ${GRAPH_VERSIONS.producer} : i32}} {`;
  return `${[heading, ...printer.functions, "}"].join("\n")}\n`;
}
