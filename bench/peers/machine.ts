// The machine's limits, as the time that the bare work of a task takes: its multiply-adds from registers alone, or its
// reads and writes with next to no arithmetic.

import { nativeTargets, openNativeMachine } from "#native";
import { VectorBuilder } from "../../src/compiler/vector/builder.ts";
import { product, times } from "../../src/core/arrays.ts";
import { multiplyAddsOf } from "../cases.ts";
import { request, serve } from "./serve.ts";

const TILES = 64;
const SUMS = 12;
const VECTORS_PER_PASS = 4;

const { task, threads } = request;
const machine = openNativeMachine(process.env.MILLRACE_TARGET ?? nativeTargets().names[0], threads);
const v = new VectorBuilder(machine.target.vectorBytes / 4);
const elements = product(task.input.shape);

function writeMultiplyAdds(count: number): void {
  const factor = v.load("b32", v.pointer(v.argument(0)));
  const sums = times(SUMS, () => v.accumulator(factor));
  v.loop(0, Math.round(count / (v.lanes * SUMS * TILES)), 1, () => {
    for (const sum of sums) v.update(sum, "f32.fma", factor, factor, sum);
  });
  for (const sum of sums) v.store("b32", v.pointer(v.scratch(64)), sum);
}

function writeStream(): void {
  const start = v.scalar("mul", v.tile(), elements / TILES);
  const sums = times(VECTORS_PER_PASS, () => v.accumulator(v.constant([0])));
  v.loop(start, v.scalar("add", start, elements / TILES), VECTORS_PER_PASS * v.lanes, (at) => {
    sums.forEach((sum, vector) => {
      const place = (buffer: number) => v.pointer(v.argument(buffer), [[at, 4]], 4 * vector * v.lanes);
      if (task.kind === "sum") v.update(sum, "i32.or", sum, v.load("b32", place(0)));
      else v.store("b32", place(2), v.apply("i32.or", v.load("b32", place(0)), v.load("b32", place(1))));
    });
  });
  for (const sum of sums) v.store("b32", v.pointer(v.scratch(64)), sum);
}

const multiplyAdds = multiplyAddsOf(task);
if (multiplyAdds) writeMultiplyAdds(multiplyAdds);
else writeStream();

const slots = times(3, () => machine.memory.allocate(4 * elements));
for (const slot of slots) slot.bytes().fill(0x3c);
const [kernel] = machine.load([machine.assemble(v.finish())]);
const launch = { kernel, arguments: slots.map((_, slot) => ({ slot, byteOffset: 0 })), tiles: TILES, nanoseconds: 1e7 };
const list = machine.link(
  [launch],
  slots.map(() => ({ read: true, written: true })),
);
await serve({ run: () => list.run(slots) });
