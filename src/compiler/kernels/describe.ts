// The text of a kernel, with counters and buffers named by their order. People can read it, and kernels with the same
// text share their code.

import { getOrCreate } from "../../core/arrays.ts";
import { type Expr, storedBytes } from "../ir/expr.ts";
import type { Atom, Counter, Index } from "../ir/indexing.ts";
import type { Primitive } from "../ir/primitive.ts";
import { evenStride, indexOf, subexpressions } from "../ir/walk.ts";
import { type Kernel, rootsOf } from "../schedule/kernel.ts";

/** An argument of a kernel. It points at element `start`, so that slices of different places share code. */
export interface KernelBuffer {
  readonly primitive: Primitive;
  readonly start: number;
}

export interface KernelDescription {
  readonly text: string;
  readonly buffers: readonly KernelBuffer[];
  /** The only loop of an elementwise kernel, whose length is an argument and not part of the text. */
  readonly openLoop: Counter | undefined;
}

export const byteOffsetOf = ({ primitive, start }: KernelBuffer): number => start * storedBytes(primitive.type);

function openLoopOf(kernel: Kernel, exprs: readonly Expr[]): Counter | undefined {
  const [loop] = kernel.loops;
  if (kernel.loops.length !== 1 || kernel.ordered.length > 0) return undefined;
  const isPlain = (expr: Expr): boolean => {
    const index = indexOf(expr);
    return expr.kind !== "reduce" && (!index || evenStride(index, loop) !== undefined);
  };
  return exprs.every(isPlain) && kernel.writes.every(({ position }) => evenStride(position, loop) === 1)
    ? loop
    : undefined;
}

export function describeKernel(kernel: Kernel): KernelDescription {
  const exprs = subexpressions(rootsOf(kernel.writes));
  const openLoop = openLoopOf(kernel, exprs);
  const counterNames = new Map<Counter, string>();
  const exprNames = new Map<Expr, string>();
  const buffers = new Map<Primitive, KernelBuffer & { readonly name: string }>();

  const counterName = (counter: Counter): string => getOrCreate(counterNames, counter, () => `i${counterNames.size}`);
  const showLoops = (loops: readonly Counter[]): string =>
    loops
      .map(
        (loop) =>
          `${counterName(loop)} < ${loop === openLoop ? "n" : loop.extent}${kernel.ordered.includes(loop) ? " in order" : ""}`,
      )
      .join(", ");
  const showAtom = (atom: Atom): string => {
    if (atom.kind === "counter") return counterName(atom);
    if (atom.kind === "data") return `(${exprNames.get(atom.expr)} in ${atom.lowest}..${atom.highest})`;
    if ("dividend" in atom) return `${atom.kind}(${showIndex(atom.dividend)}, ${atom.divisor})`;
    return `${atom.kind}(${showIndex(atom.a)}, ${showIndex(atom.b)})`;
  };
  const showIndex = ({ terms, offset }: Index): string => {
    const parts = terms
      .map(({ atom, factor }) => (factor === 1 ? showAtom(atom) : `${showAtom(atom)}*${factor}`))
      .sort();
    return (offset === 0 && parts.length > 0 ? parts : [...parts, offset]).join(" + ");
  };
  const showElement = (primitive: Primitive, position: Index): string => {
    const { name, start } = getOrCreate(buffers, primitive, () => {
      const isInside = position.offset >= 0 && position.offset < primitive.size;
      return { primitive, start: isInside ? position.offset : 0, name: `b${buffers.size}` };
    });
    return `${name}.${primitive.type}[${showIndex(position.add(-start))}]`;
  };
  const showExpr = (expr: Expr): string => {
    switch (expr.kind) {
      case "constant":
        return Object.is(expr.value, -0) ? "-0" : String(expr.value);
      case "index":
        return showIndex(expr.index);
      case "read":
        return showElement(expr.source, expr.position);
      case "alu":
        return `${expr.op}(${expr.operands.map((operand) => exprNames.get(operand)).join(", ")})`;
      case "reduce":
        return `${expr.op} of ${exprNames.get(expr.body)} over ${showLoops(expr.loops)}`;
      case "complex":
        return "complex";
    }
  };

  const lines = [
    `for ${showLoops(kernel.loops)}${kernel.product ? ` in tiles of ${kernel.product.tileRows} rows` : ""}:`,
  ];
  for (const expr of exprs) {
    const name = `v${exprNames.size}`;
    lines.push(`  ${name}: ${expr.type} = ${showExpr(expr)}`);
    exprNames.set(expr, name);
  }
  for (const { target, position, value } of kernel.writes) {
    lines.push(`  ${showElement(target, position)} = ${exprNames.get(value)}`);
  }
  return { text: lines.join("\n"), buffers: [...buffers.values()], openLoop };
}
