import assert from "node:assert/strict";
import * as tf from "millrace";
import { shapesAgree, showShape } from "../../../src/core/shape.ts";
import type { Runner } from "./check-case.ts";

/** Ops whose gradient takes one form for tall matrices and another for wide ones, so that tracing needs the sizes. */
export const GRADIENT_NEEDS_SIZES = new Set(["MatrixSolveLs", "Qr", "Svd"]);

/**
 * Traces `run` knowing only the ranks of the inputs that `isArgument` chooses; the others are constants. Whatever is
 * inferred of the results' shapes must turn out true.
 */
export function withoutSizes(run: Runner, isArgument: (at: number) => boolean = () => true): Runner {
  return (...inputs) => {
    const open = [...inputs.keys()].filter(isArgument);
    const inputSignature = open.map((at) => ({ dtype: inputs[at].dtype, shape: inputs[at].shape.map(() => null) }));
    let inferred: (tf.Shape | null)[] = [];
    const body: Runner = (...args) => {
      const results = run(...inputs.map((input, at) => args[open.indexOf(at)] ?? input));
      inferred = results.map(({ dims }) => dims);
      return results;
    };
    const results = tf.function(body, { inputSignature })(...open.map((at) => inputs[at]));
    results.forEach(({ sizes }, at) => {
      const message = `result ${at} was inferred to be ${showShape(inferred[at])}, but is ${showShape(sizes)}`;
      assert.ok(shapesAgree(inferred[at], sizes), message);
    });
    return results;
  };
}
