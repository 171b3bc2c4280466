// Ways to compute an expanded op over columns of values: in scalar arithmetic of each kind, and on each machine.

import assert from "node:assert/strict";
import { nativeTargets, openNativeMachine } from "#native";
import type { Machine } from "../../../src/backends/cpu/machine.ts";
import { openWasmMachine } from "../../../src/backends/cpu/wasm/machine.ts";
import { isBasic } from "../../../src/compiler/expand/basic.ts";
import { expandAlu } from "../../../src/compiler/expand/expand.ts";
import { scalarFunction } from "../../../src/compiler/ir/alu.ts";
import { read } from "../../../src/compiler/ir/build.ts";
import { type Expr, is64Bit, type ScalarType } from "../../../src/compiler/ir/expr.ts";
import { Index, newCounter } from "../../../src/compiler/ir/indexing.ts";
import type { Primitive } from "../../../src/compiler/ir/primitive.ts";
import { Rewriter, subexpressions } from "../../../src/compiler/ir/walk.ts";
import { type Vector, VectorBuilder } from "../../../src/compiler/vector/builder.ts";
import { emitBasic, emitConstant } from "../../../src/compiler/vector/emit-alu.ts";
import { storageOf } from "../../support/check-kernel.ts";
import { loadCode } from "../../support/load-code.ts";

export type Value = number | bigint;

/** An expression before and after expansion, over inputs that stand for columns. */
export interface Program {
  readonly inputs: readonly Expr[];
  readonly original: Expr;
  readonly expanded: Expr;
}

export interface Runner {
  readonly name: string;
  readonly flushesSubnormals: boolean;
  run(program: Program, rows: readonly Value[][]): Value[];
}

export function programOf(types: readonly ScalarType[], build: (...inputs: Expr[]) => Expr): Program {
  const inputs = types.map((type) => read({ type, size: 2 } as Primitive, Index.of(newCounter(2))));
  const original = build(...inputs);
  const expanded = new Rewriter({
    read: (input) => input,
    expr: (expr) => (expr.kind === "alu" ? expandAlu(expr) : expr),
  }).expr(original);
  for (const node of subexpressions([expanded])) assert.ok(node.kind !== "alu" || isBasic(node), `${node.op} remains`);
  return { inputs, original, expanded };
}

export function isSubnormal(value: Value, type: ScalarType): boolean {
  const smallestNormal = { float32: 2 ** -126, float64: 2 ** -1022 }[type];
  return smallestNormal !== undefined && value !== 0 && Math.abs(value as number) < smallestNormal;
}

const BITWISE = new Set(["bitcast", "select", "abs", "neg"]);

/** `scalarFunction` fuses a float32 "fma" and keeps subnormal numbers. The options give what other targets do. */
function arithmeticOf(node, { roundsTwice = false, flushesSubnormals = false }) {
  const from = node.operands.at(-1).type;
  const isSplit = roundsTwice && node.op === "fma" && from === "float32";
  const compute = isSplit ? (a, b, c) => Math.fround(Math.fround(a * b) + c) : scalarFunction(node.op, from, node.type);
  if (!flushesSubnormals || BITWISE.has(node.op)) return compute;
  const flush = (value, type) => (isSubnormal(value, type) ? value * 0 : value);
  return (a, b, c) => flush(compute(flush(a, from), flush(b, from), flush(c, from)), node.type);
}

export function evaluate(root: Expr, inputs: readonly Expr[], rows: readonly Value[][], options = {}): Value[] {
  const columns = new Map(inputs.map((input, at) => [input, rows.map((row) => row[at])]));
  for (const node of subexpressions([root])) {
    if (node.kind === "constant") columns.set(node, new Array(rows.length).fill(node.value));
    if (node.kind !== "alu") continue;
    const compute = arithmeticOf(node, options);
    const [a, b, c] = node.operands.map((operand) => columns.get(operand));
    columns.set(
      node,
      a.map((value, at) => compute(value, b?.[at], c?.[at])),
    );
  }
  return columns.get(root);
}

function scalarRunner(name: string, options: { roundsTwice: boolean; flushesSubnormals: boolean }): Runner {
  return { name, ...options, run: ({ expanded, inputs }, rows) => evaluate(expanded, inputs, rows, options) };
}

const ARRAYS = {
  float32: Float32Array,
  float64: Float64Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
  bool: Int32Array,
};

/** A loop over columns, whose addresses are the arguments, with the result last. Bools lie in memory as masks. */
export function kernelOf({ expanded, inputs }: Program, vectorBytes: number, length: number) {
  const nodes = subexpressions([...inputs, expanded]);
  const v = new VectorBuilder(vectorBytes / (nodes.some((node) => is64Bit(node.type)) ? 8 : 4));
  v.loop(0, length, v.lanes, (position) => {
    const place = ({ type }: Expr, column: number) =>
      [is64Bit(type) ? "b64" : "b32", v.pointer(v.argument(column), [[position, is64Bit(type) ? 8 : 4]])] as const;
    const vectors = new Map<Expr, Vector>(inputs.map((input, column) => [input, v.load(...place(input, column))]));
    for (const node of nodes) {
      if (node.kind === "constant") vectors.set(node, emitConstant(v, node));
      if (node.kind !== "alu") continue;
      const operands = node.operands.map((operand) => vectors.get(operand));
      vectors.set(node, emitBasic(v, node, operands));
    }
    v.store(...place(expanded, inputs.length), vectors.get(expanded));
  });
  return v.finish();
}

function runOnMachine(machine: Machine, program: Program, rows: readonly Value[][]): Value[] {
  const length = Math.ceil(rows.length / 16) * 16;
  const { type } = program.expanded;
  const columns = [...program.inputs, program.expanded].map((expr) => new ARRAYS[expr.type](length));
  program.inputs.forEach((input, at) => {
    columns[at].set(rows.map((row) => (input.type === "bool" ? -row[at] : row[at])));
  });
  const slots = columns.map((column) => storageOf(machine, column));
  const [kernel] = loadCode(machine, [kernelOf(program, machine.target.vectorBytes, length)]);
  const launch = { kernel, arguments: slots.map((_, slot) => ({ slot, byteOffset: 0 })), tiles: 1, nanoseconds: 1 };
  const uses = slots.map((_, slot) => ({ read: slot < slots.length - 1, written: slot === slots.length - 1 }));
  machine.link([launch], uses).run(slots);
  kernel.dispose();
  const results = [...new ARRAYS[type](slots.at(-1).bytes().slice().buffer, 0, rows.length)];
  return type === "bool" ? results.map((mask) => 0 - mask) : results;
}

function machineRunner(machine: Machine, flushesSubnormals: boolean): Runner {
  return { name: machine.target.name, flushesSubnormals, run: (program, rows) => runOnMachine(machine, program, rows) };
}

export const RUNNERS: readonly Runner[] = [
  scalarRunner("scalar", { roundsTwice: false, flushesSubnormals: false }),
  scalarRunner("scalar, flushing and unfused", { roundsTwice: true, flushesSubnormals: true }),
  machineRunner(openWasmMachine(), false),
  ...nativeTargets().names.map((name) => machineRunner(openNativeMachine(name, 1), true)),
];
