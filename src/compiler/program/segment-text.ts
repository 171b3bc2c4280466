// A segment as text. Segments with equal texts compile to equal programs, whichever process made them.

import { getOrCreate } from "../../core/arrays.ts";
import { isHandle } from "../../core/dtype.ts";
import { copyOfStored } from "../../core/elements.ts";
import { constantOf, type Edge } from "../../core/graph.ts";
import { type Attrs, OWN_GRADIENT } from "../../core/op.ts";
import { contentsKey } from "../ir/primitive.ts";
import type { Segment } from "./plan.ts";

class SegmentWriter {
  isWhole = true;
  private readonly numbers = new Map<Edge, number>();
  private readonly attrTexts = new Map<Attrs, string>();

  write({ nodes, inputs, outputs, hostPositions, stablePositions }: Segment): string {
    for (const input of inputs) this.numbers.set(input, this.numbers.size);
    const lines = [JSON.stringify([inputs.map(({ type }) => type), hostPositions, stablePositions])];
    for (const node of nodes) {
      const attrs = getOrCreate(this.attrTexts, node.attrs, () => this.attrs(node.attrs));
      lines.push(`${node.op.name} ${JSON.stringify(node.name)} ${attrs} ${this.edges(node.inputs)}`);
      for (const output of node.outputs) this.numbers.set(output, this.numbers.size);
    }
    return [...lines, this.edges(outputs)].join("\n");
  }

  private edges(edges: readonly Edge[]): string {
    return edges.map((edge) => this.numbers.get(edge) ?? this.constant(edge)).join();
  }

  private constant({ node }: Edge): string {
    const constant = constantOf(node);
    if (!constant || isHandle(constant.dtype)) return this.giveUp();
    const { dtype, sizes, storage } = constant;
    return `${dtype}[${sizes}]${contentsKey(copyOfStored(storage, dtype))}`;
  }

  /** No lowering reads a node's own gradient. */
  private attrs(attrs: Attrs): string {
    return this.value(Object.entries(attrs).filter(([name]) => name !== OWN_GRADIENT));
  }

  private value(value: unknown): string {
    if (Array.isArray(value)) return `[${value.map((item) => this.value(item))}]`;
    if (typeof value === "string") return JSON.stringify(value);
    if (value instanceof Object) return this.giveUp();
    return Object.is(value, -0) ? "-0" : String(value);
  }

  private giveUp(): string {
    this.isWhole = false;
    return "";
  }
}

/** Undefined if it holds an object that has no text. */
export function textOfSegment(segment: Segment): string | undefined {
  const writer = new SegmentWriter();
  const text = writer.write(segment);
  return writer.isWhole ? text : undefined;
}
