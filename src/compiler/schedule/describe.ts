// The text of a kernel, with counters and buffers named by their order. It is how a program holds its kernels, and
// `parse.ts` reads it. People can read it too, and kernels with the same text share their code.

import { getOrCreate } from "../../core/arrays.ts";
import { internal } from "../../core/errors.ts";
import { isOpen, isSurelyAtMost, isSurelyBelow, leastOf, mostOf, typicalOf } from "../../core/size.ts";
import type { Constant, Expr } from "../ir/expr.ts";
import type { Atom, Counter, Index } from "../ir/indexing.ts";
import type { Primitive } from "../ir/primitive.ts";
import { evenStride, indexOf } from "../ir/walk.ts";
import { exprsIn, type Kernel } from "./kernel.ts";

/** An argument of a kernel. It points at element `start`, so that slices of different places share code. */
export interface KernelBuffer {
  readonly primitive: Primitive;
  readonly start: number;
}

interface UsedBuffer extends KernelBuffer {
  readonly name: string;
  isRead: boolean;
  isWritten: boolean;
}

interface KernelDescription {
  readonly text: string;
  readonly buffers: readonly UsedBuffer[];
  /** The only loop of an elementwise kernel, whose length is an argument and not part of the text. */
  readonly openLoop: Counter | undefined;
  /** The open sizes that the text calls s0, s1 and so on. */
  readonly sizes: readonly number[];
  readonly movesObjects: boolean;
}

/** The sign and the payload of a NaN can be seen through a bitcast. */
const bitsOfNan = (nan: number): string => new BigUint64Array(Float64Array.of(nan).buffer)[0].toString(16);

export const nanOfBits = (bits: string): number => new Float64Array(BigUint64Array.of(BigInt(`0x${bits}`)).buffer)[0];

function showConstant({ type, value }: Constant): string {
  if (type === "object") return `[${value}]`;
  if (Number.isNaN(value)) return `NaN.${bitsOfNan(value as number)}`;
  return Object.is(value, -0) ? "-0" : String(value);
}

/** Code is shaped for the range of an open extent. */
function showRange(extent: number): string {
  return isOpen(extent) ? ` from ${Math.max(leastOf(extent), 1)} to ${mostOf(extent)} near ${typicalOf(extent)}` : "";
}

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
  const exprs = exprsIn(kernel.writes);
  const openLoop = openLoopOf(kernel, exprs);
  const counterNames = new Map<Counter, string>();
  const exprNames = new Map<Expr, string>();
  const buffers = new Map<Primitive, UsedBuffer>();

  const counterName = (counter: Counter): string => getOrCreate(counterNames, counter, () => `i${counterNames.size}`);
  const sizeNames = new Map<number, string>();
  const showSize = (size: number): string =>
    isOpen(size) ? getOrCreate(sizeNames, size, () => `s${sizeNames.size}`) : String(size);
  const showLoop = (loop: Counter): string => {
    const extent = loop === openLoop ? "n" : showSize(loop.extent) + showRange(loop.extent);
    return `${counterName(loop)} < ${extent}${kernel.ordered.includes(loop) ? " ordered" : ""}`;
  };
  const showLoops = (loops: readonly Counter[]): string => loops.map(showLoop).join(", ");
  const showAtom = (atom: Atom): string => {
    if (atom.kind === "counter") return counterName(atom);
    if (atom.kind === "data")
      return `data(${exprNames.get(atom.expr)}, ${showSize(atom.lowest)}, ${showSize(atom.highest)})`;
    if (atom.kind === "argument") throw internal("a kernel was described after its code was begun.");
    if ("dividend" in atom) return `${atom.kind}(${showIndex(atom.dividend)}, ${showSize(atom.divisor)})`;
    return `${atom.kind}(${showIndex(atom.a)}, ${showIndex(atom.b)})`;
  };
  const showIndex = ({ terms, offset }: Index): string => {
    const parts = terms
      .map(({ atom, factor }) => (factor === 1 ? showAtom(atom) : `${showAtom(atom)}*${showSize(factor)}`))
      .sort();
    return (offset === 0 && parts.length > 0 ? parts : [...parts, showSize(offset)]).join(" + ");
  };
  const showElement = (primitive: Primitive, position: Index, use: "isRead" | "isWritten"): string => {
    const buffer = getOrCreate(buffers, primitive, () => {
      const { offset } = position;
      const start = isSurelyAtMost(0, offset) && isSurelyBelow(offset, primitive.size) ? offset : 0;
      return { primitive, start, name: `b${buffers.size}`, isRead: false, isWritten: false };
    });
    buffer[use] = true;
    return `${buffer.name}.${primitive.type}[${showIndex(position.sub(buffer.start))}]`;
  };
  const showExpr = (expr: Expr): string => {
    switch (expr.kind) {
      case "constant":
        return `constant ${showConstant(expr)}`;
      case "index":
        return `index ${showIndex(expr.index)}`;
      case "read":
        return `read ${showElement(expr.source, expr.position, "isRead")}`;
      case "alu":
        return `${expr.op}(${expr.operands.map((operand) => exprNames.get(operand)).join(", ")})`;
      case "reduce": {
        const tiling = expr === kernel.product?.sum ? `, tiled: ${kernel.product.tileRows} rows` : "";
        return `${expr.op} of ${exprNames.get(expr.body)} over ${showLoops(expr.loops)}${tiling}`;
      }
      case "complex":
        return "complex";
    }
  };

  const lines = [`for ${showLoops(kernel.loops)}:`];
  // Named as they were first read, counters would be numbered by the order of terms, and equal kernels could differ.
  for (const expr of exprs) if (expr.kind === "reduce") expr.loops.forEach(counterName);
  for (const expr of exprs) {
    const name = `v${exprNames.size}`;
    lines.push(`  ${name}: ${expr.type} = ${showExpr(expr)}`);
    exprNames.set(expr, name);
  }
  for (const { target, position, value } of kernel.writes) {
    lines.push(`  write ${showElement(target, position, "isWritten")} = ${exprNames.get(value)}`);
  }
  const movesObjects = exprs.some(({ type }) => type === "object");
  return {
    text: lines.join("\n"),
    buffers: [...buffers.values()],
    openLoop,
    sizes: [...sizeNames.keys()],
    movesObjects,
  };
}
