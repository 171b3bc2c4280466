// Passes a tensor on, unless it holds a NaN or an infinity.

import type { Expr } from "../../compiler/ir/expr.ts";
import { elementwise } from "../../compiler/ir/map.ts";
import { add, cast, equal, isNan, mul } from "../../compiler/ir/math.ts";
import { reduce } from "../../compiler/ir/reduce.ts";
import type { Value } from "../../compiler/ir/value.ts";
import { ELEMENT, saying } from "../../compiler/schedule/check.ts";
import { call } from "../../core/dispatch.ts";
import { FLOATS } from "../../core/dtype.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { isInfinite } from "./real-functions.ts";

const FINDINGS = ["", "NaN", "Inf", "Inf and NaN"];

/** The position in `FINDINGS` of what `x` holds. */
function survey(x: Value): Value {
  const flat = x.reshape([x.size]);
  const hasAny = (test: (element: Expr) => Expr): Value => reduce("max", [], flat.shape, (_, at) => test(flat.at(at)));
  return elementwise([hasAny(isNan), hasAny(isInfinite)], (hasNan, hasInfinity) =>
    add(cast(hasNan, "int32"), mul(cast(hasInfinity, "int32"), 2)),
  );
}

for (const name of ["CheckNumerics", "CheckNumericsV2"]) {
  defineOp(name, {
    inputs: { tensor: "T" },
    outputs: { output: "T" },
    attrs: { T: attr.type(FLOATS), message: attr.string() },
    // So that the check is made even if nothing uses the result.
    state: "writes",
    takesOpenSizes: true,
    shape: ({ tensor }) => tensor.shape,
    lower: ({ tensor }, { message }, lowerer) => {
      lowerer.require(
        survey(tensor),
        (finding) => equal(finding, 0),
        saying`${message} : Tensor had ${{ ...ELEMENT, names: FINDINGS }} values`,
      );
      return tensor;
    },
    grad: (dy, _, { attrs }) => ({ tensor: call(name, [dy], { message: `in the gradient of: ${attrs.message}` }) }),
  });
}
