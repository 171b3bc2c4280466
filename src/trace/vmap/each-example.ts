// The rule that is right for any op: a loop that runs it once for each example, and stacks the results.

import { currentInterpreter } from "../../core/dispatch.ts";
import { invalidArgument, locating } from "../../core/errors.ts";
import { graphsOf, type OpNode } from "../../core/graph.ts";
import type { Tensor } from "../../core/tensor.ts";
import { countTo } from "../../ops/gradient-support.ts";
import { mapFn } from "../control/scan.ts";
import { asDeclared } from "../control/subgraphs.ts";
import { exampleDims } from "./batch.ts";
import { isMapped } from "./mapped.ts";
import type { MappedCall } from "./rule.ts";

function changesResource({ op, attrs }: Pick<OpNode, "op" | "attrs">): boolean {
  if (op.stateUse(attrs) !== "writes") return false;
  const graphs = graphsOf({ op, attrs });
  if (graphs.length > 0) return graphs.some(({ nodes }) => nodes.some(changesResource));
  return op.inputs.some(({ type }) => type === "resource");
}

/** @param wanted The positions of the outputs to give. By default all. */
export function forEachExample(mapped: MappedCall, wanted = [...mapped.types.keys()]): Tensor[] {
  const { batch, op, attrs, inputs } = mapped;
  if (changesResource(mapped)) {
    throw invalidArgument(
      "inside vmap, a variable or a table cannot be changed by a value, or under a condition, that differs between " +
        "the examples. Return the value, and assign it outside.",
    );
  }
  const sequences = inputs.map((x) => (isMapped(x) ? batch.rows(x) : null));
  const runOne = ([, ...rows]: (Tensor | null)[]): Tensor[] => {
    const own = inputs.map((x, at) => {
      const row = rows[at];
      return row ? asDeclared(row, { dtype: row.dtype, shape: exampleDims(x) }) : x.tensor;
    });
    const outputs = currentInterpreter().execute(op, own, attrs);
    return wanted.map((at) => outputs[at]);
  };
  return locating("in a loop over the examples", () => mapFn(runOne, [countTo(batch.size), ...sequences]));
}
