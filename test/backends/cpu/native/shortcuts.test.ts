// Patterns for which a selector takes a shortcut, each beside cases in which it must not.

import { test } from "node:test";
import { openNativeMachine } from "#native";
import { range, times } from "../../../../src/core/arrays.ts";
import { checkKernel } from "../../../support/check-kernel.ts";
import { guardedStorage } from "../../../support/guarded-memory.ts";
import { TARGET_NAMES } from "./kernels.ts";

const FLOATS = {
  narrow: { float: "f32", integer: "i32", element: "b32", bytes: 4, Numbers: Float32Array },
  wide: { float: "f64", integer: "i64", element: "b64", bytes: 8, Numbers: Float64Array },
};
const ROW_BYTES = 64;

/** `write` gets the builder, a pointer to each of the numbers, and a function that stores a result. */
function check(machine, label, width, numbers, write) {
  const { float, element, bytes, Numbers } = FLOATS[width];
  checkKernel(machine, {
    label,
    width,
    compareAs: float,
    arguments: [new Uint8Array(64 * ROW_BYTES), Numbers.from(numbers)],
    write(v, out, input) {
      let row = 0;
      const at = (position) => v.volatile(v.pointer(input, [], bytes * position));
      write(v, at, (vector) => v.store(element, v.pointer(out, [], ROW_BYTES * row++), vector));
    },
  });
}

/** The machine, with every buffer flush against an inaccessible page. */
function guarded(machine, side) {
  const memory = { allocate: (byteLength) => guardedStorage(byteLength, side) };
  return Object.create(machine, { memory: { value: memory } });
}

function checkFactors(machine, width) {
  const { float, element } = FLOATS[width];
  const orders = [...range(1, 8).map((count) => range(0, count)), [3, 2, 1, 0], [1, 0, 3, 2, 4], [0, 2, 3], [0, 0, 1]];
  for (const order of orders) {
    check(machine, `factors ${order}`, width, range(2, 3 + Math.max(...order)), (v, at, emit) => {
      const ramp = v.apply(`i32.to${float.toUpperCase()}`, v.constant(range(1, v.lanes + 1)));
      const factors = order.map((position) => v.broadcast(element, at(position)));
      for (const factor of factors) {
        emit(v.apply(`${float}.mul`, factor, ramp));
        emit(v.apply(`${float}.fma`, ramp, factor, ramp));
      }
    });
  }
  check(machine, "factors that are also whole vectors, or overwritten", width, range(2, 10), (v, at, emit) => {
    const [a, b, c, d, e] = times(5, (position) => v.broadcast(element, at(position)));
    const before = v.broadcast(element, at(5));
    v.store(element, at(6), e, 1);
    const after = v.broadcast(element, at(6));
    for (const factor of [b, before, after]) emit(v.apply(`${float}.mul`, factor, c));
    emit(v.apply(`${float}.mul`, a, a));
    emit(v.apply(`${float}.fma`, d, c, d));
  });
}

function checkExtrema(machine, width) {
  const { float, integer, element, Numbers } = FLOATS[width];
  const numbers = times(20, (at) => [3, Number.NaN, -2, Number.POSITIVE_INFINITY, 0.5][(at * at + (at >> 1)) % 5]);
  for (const op of [`${float}.min`, `${float}.max`]) {
    check(machine, op, width, numbers, (v, at, emit) => {
      const load = (position) => v.load(element, at(position));
      const join = (one, other) => emit(v.apply(`${integer}.or`, one, other));
      for (const position of range(0, 3)) {
        const [a, b] = [load(position), load(position + 1)];
        join(v.apply(op, a, b), v.apply(op, b, a));
      }
      for (const number of [1, Number.NaN]) {
        const constant = v.constant([...new Uint32Array(Numbers.of(number).buffer)]);
        emit(v.apply(op, constant, load(0)));
        emit(v.apply(op, load(0), constant));
      }
      const [changing, fixed, next] = [v.accumulator(load(0)), load(2), load(4)];
      const early = v.apply(op, changing, fixed);
      v.assign(changing, next);
      join(early, v.apply(op, fixed, changing));
    });
  }
}

for (const name of TARGET_NAMES) {
  const machine = openNativeMachine(name, 1);
  for (const width of Object.keys(FLOATS)) {
    test(`${name}: neighbouring factors, ${width}`, () => {
      for (const side of ["before", "after"]) checkFactors(guarded(machine, side), width);
    });
    test(`${name}: extrema with NaN, ${width}`, () => checkExtrema(machine, width));
  }
}
