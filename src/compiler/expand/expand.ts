// Rewrites any ALU op in basic ones. Each definition may use ops that have definitions of their own.
//
// Definitions have no branches but shortcuts, and hold whether "fma" rounds once or twice and whether or not subnormal numbers
// count as zero. Those of 32-bit ops use no 64-bit type, which would halve a kernel's lanes; the exception is integer
// division by a variable.

import { getOrCreate } from "../../core/arrays.ts";
import { internal } from "../../core/errors.ts";
import { alu } from "../ir/build.ts";
import { type Alu, type AluOp, type Expr, isFloatType } from "../ir/expr.ts";
import { isBasic } from "./basic.ts";
import { defineCast } from "./casts.ts";
import { erf, erfc } from "./error-function.ts";
import { exp, expm1, tanh } from "./exponential.ts";
import { fromBfloat16, fromFloat16, toBfloat16, toFloat16 } from "./halves.ts";
import { BOOL_DEFINITIONS, type Definitions, INTEGER_DEFINITIONS } from "./integers.ts";
import { log, log1p } from "./logarithm.ts";
import { pow } from "./power.ts";
import { floatRemainder } from "./remainder.ts";
import { atan, cos, sin } from "./trigonometric.ts";

const FLOAT_DEFINITIONS: Definitions = {
  exp,
  expm1,
  log,
  log1p,
  tanh,
  sin,
  cos,
  atan,
  erf,
  erfc,
  pow,
  rem: floatRemainder,
};

const HALF_DEFINITIONS: Definitions = { fromFloat16, toFloat16, fromBfloat16, toBfloat16 };

function define(op: AluOp, [a, b]: readonly Expr[]): Expr {
  const byType = isFloatType(a.type) ? FLOAT_DEFINITIONS : a.type === "bool" ? BOOL_DEFINITIONS : INTEGER_DEFINITIONS;
  const definition = HALF_DEFINITIONS[op] ?? byType[op];
  if (!definition) throw internal(`there is no ${op} of ${a.type}.`);
  return definition(a, b);
}

/**
 * An equivalent expression over the same operands, whose new nodes are constants and basic ops.
 * Undefined if generated code cannot compute it.
 */
export function expandAlu(expr: Alu): Expr | undefined {
  if (isBasic(expr)) return expr;
  if ([expr, ...expr.operands].some(({ type }) => type === "object")) return undefined;

  const expanded = new Map(expr.operands.map((operand) => [operand, operand]));
  const expandNode = (node: Alu): Expr => {
    const operands = node.operands.map(visit);
    const isSame = operands.every((operand, at) => operand === node.operands[at]);
    if (!isSame) return visit(alu(node.op, operands, node.type));
    if (isBasic(node)) return node;
    return visit(node.op === "cast" ? defineCast(operands[0], node.type) : define(node.op, operands));
  };
  const visit = (node: Expr): Expr =>
    node.kind === "alu" ? getOrCreate(expanded, node, () => expandNode(node)) : node;
  return visit(expr);
}
