// Kernels that cover each kind of instruction, other than the lane-wise ops.

import { ELEMENT_BYTES, MAX_ARGUMENTS, MAX_SCRATCH_BYTES } from "../../src/compiler/vector/code.ts";
import { type KernelCase, noise, seededIntegers, type Width } from "./check-kernel.ts";

const ROW_BYTES = 72;
const INTEGERS = [0, 1, -1, 2, 3, 7, 127, 128, -128, -129, 1000, 32767, -40000];

const range = (length, first = 0) => Array.from({ length }, (_, at) => first + at);
const wholeLane = (element) => (element === "b64" ? "b64" : "b32");

/**
 * A case whose `write` gets `emit(vector, element, count)`, then its arguments. Each vector goes to a row of its own
 * in a buffer of noise, which shows a store that writes too much.
 */
function emitting(label: string, width: Width, rows: number, values, write): KernelCase {
  return {
    label,
    width,
    arguments: [noise(rows * ROW_BYTES + 8, 2), ...values],
    write(v, out, ...rest) {
      let row = 0;
      const emit = (vector, element = "b32", count = v.lanes) =>
        v.store(element, v.pointer(out, [], 1 + ROW_BYTES * row++), vector, count);
      write(v, emit, ...rest);
    },
  };
}

function memoryCases(width: Width, lanes: number): KernelCase[] {
  const elements = Object.keys(ELEMENT_BYTES).filter((element) => width === "wide" || element !== "b64");
  const counts = range(lanes, 1);
  const below = seededIntegers(3);
  // The lanes beyond the count point far outside the buffer, so a gather that reads them faults.
  const indices = Int32Array.from(
    counts.flatMap((count) => range(lanes).map((lane) => (lane < count ? below(60) - 30 : 0x1e000000))),
  );
  return elements.flatMap((element) => [
    emitting(`load ${element}`, width, lanes, [noise(128)], (v, emit, input) => {
      for (const count of counts) emit(v.load(element, v.pointer(input, [], count), count), wholeLane(element), count);
    }),
    emitting(`store ${element}`, width, lanes + 1, [noise(128)], (v, emit, input) => {
      const vector = v.load(wholeLane(element), v.pointer(input));
      for (const count of counts) emit(vector, element, count);
      emit(vector, wholeLane(element));
    }),
    emitting(`broadcast ${element}`, width, 16, [noise(128)], (v, emit, input) => {
      for (const offset of range(16)) emit(v.broadcast(element, v.pointer(input, [], offset)), wholeLane(element));
    }),
    emitting(`gather ${element}`, width, 2 * lanes, [noise(1024), indices, -3], (v, emit, input, table, shift) => {
      for (const count of counts) {
        const offsets = v.load("b32", v.pointer(table, [], (count - 1) * lanes * 4));
        const terms = count % 2 === 0 ? [] : [[shift, 4]];
        emit(v.gather(element, v.pointer(input, terms, 512), offsets, count), wholeLane(element), count);
        if (count % 3 === 0) emit(offsets);
      }
    }),
  ]);
}

function addressCase(width: Width): KernelCase {
  const displacements = [
    0,
    1,
    -1,
    4,
    64,
    -64,
    127,
    128,
    -128,
    -129,
    512,
    8128,
    8192,
    -8192,
    -8256,
    2 ** 30,
    -(2 ** 30),
  ];
  const rows = displacements.length * 18;
  return emitting("address forms", width, rows, [noise(512), 5, -7], (v, emit, input, positive, negative) => {
    const termLists = [[], ...[1, 2, 4, 8].flatMap((scale) => [[[positive, scale]], [[negative, scale]]])];
    for (const displacement of displacements) {
      // The base alone may lie outside the buffer, and even outside memory.
      const base = v.scalar("add", input, 200 - displacement);
      for (const terms of termLists) {
        const pointer = v.pointer(base, terms, displacement);
        v.prefetch(pointer);
        emit(v.load("b32", pointer));
        emit(v.broadcast("b32", pointer));
      }
    }
    v.prefetch(v.pointer(v.integer(0), [[negative, 8]], 2 ** 30));
  });
}

function registerCases(width: Width, lanes: number): KernelCase[] {
  const sizes = width === "wide" ? [32, 64] : [32];
  const whole = `b${sizes.at(-1)}`;
  const words = (lanes * sizes.at(-1)) / 32;
  const powersBelow = (limit) => [1, 2, 4, 8, 16].filter((power) => power < limit);
  return [
    emitting("constants and splats", width, 16, [-5], (v, emit, scalar) => {
      const patterns = powersBelow(words + 1).map((length) => range(length, 0x89abcdef));
      for (const pattern of [[0], [0xffffffff], [0x80000000], [0, 0xffffffff], [1, 0], [7, 7], ...patterns]) {
        emit(v.constant(pattern), whole);
      }
      emit(v.splat(scalar), whole);
      emit(v.splat(v.integer(77)), whole);
    }),
    ...sizes.map((bits) =>
      emitting(`shifts and swaps of ${bits} bits`, width, 3 * bits + 4, [noise(64)], (v, emit, input) => {
        const vector = v.load(`b${bits}`, v.pointer(input));
        for (const name of ["shiftLeft", "shiftRight", ...(bits === 32 ? ["shiftRightSigned"] : [])]) {
          for (const count of range(bits)) emit(v.shift(`i${bits}.${name}`, vector, count), `b${bits}`);
        }
        for (const distance of powersBelow(lanes)) emit(v.swapLanes(vector, bits, distance), `b${bits}`);
      }),
    ),
    ...sizes.map((bits) =>
      emitting(`shuffles of ${bits} bits`, width, 8, [noise(64), noise(64)], (v, emit, ...inputs) => {
        const [a, b] = inputs.map((input) => v.load(`b${bits}`, v.pointer(input)));
        for (const step of range(4)) {
          const picks = range(lanes).map((lane) => [(lane >> step) & 1, (lane * (step + 1) + step) % lanes]);
          emit(v.shuffle(a, b, bits, picks), `b${bits}`);
          emit(v.shuffle(b, b, bits, picks), `b${bits}`);
        }
      }),
    ),
    emitting("firstLane keeps the sign", width, 3, [Int32Array.from(range(16, -9)), noise(64)], (v, emit, a, input) => {
      const first = v.firstLane(v.load("b32", v.pointer(a)));
      emit(v.splat(first));
      emit(v.splat(v.scalar("less", first, 0)));
      emit(v.broadcast("u8", v.pointer(input, [[first, 2]], 40)));
    }),
  ];
}

function scalarCases(width: Width): KernelCase[] {
  const dividends = [0, 1, 6, 7, 8, 999, 65535, 65536, 123456789, 2 ** 31 - 2, 2 ** 31 - 1];
  const divisors = [2, 3, 5, 6, 7, 10, 16, 49, 641, 1000, 65537, 2 ** 30, 2 ** 30 + 1, 2 ** 31 - 1];
  const binary = ["add", "sub", "mul", "min", "max", "less"].map((op) =>
    emitting(`scalar ${op}`, width, 2 * INTEGERS.length ** 2, INTEGERS, (v, emit, ...scalars) => {
      for (const a of scalars) {
        for (const b of [...scalars, ...INTEGERS]) emit(v.splat(v.scalar(op, a, b)));
      }
    }),
  );
  const many = range(MAX_ARGUMENTS - 1, -100);
  return [
    ...binary,
    emitting("scalar div", width, dividends.length * divisors.length, dividends, (v, emit, ...scalars) => {
      for (const a of scalars) {
        for (const divisor of divisors) emit(v.splat(v.scalar("div", a, divisor)));
      }
    }),
    emitting("scalar div by a register", width, dividends.length * divisors.length, divisors, (v, emit, ...scalars) => {
      for (const b of scalars) {
        for (const dividend of dividends) emit(v.splat(v.scalar("div", v.integer(dividend), b)));
      }
    }),
    emitting("integers", width, INTEGERS.length + 2, [], (v, emit) => {
      for (const value of [...INTEGERS, 2 ** 31 - 1, -(2 ** 31)]) emit(v.splat(v.integer(value)));
    }),
    emitting("the most arguments", width, many.length, many, (v, emit, ...scalars) => {
      for (const scalar of scalars) emit(v.splat(scalar));
    }),
  ];
}

function loopCases(width: Width): KernelCase[] {
  const bounds = [-7, 0, 1, 6, 200];
  const mixIn = (v, hash, scalar) =>
    v.update(hash, "i32.add", v.apply("i32.mul", hash, v.constant([31])), v.splat(scalar));
  const stepped = [1, 3, 130].map((step) =>
    emitting(`loops with step ${step}`, width, 100, bounds, (v, emit, ...scalars) => {
      for (const start of [...scalars, ...bounds]) {
        for (const end of [...scalars, ...bounds]) {
          const hash = v.accumulator(v.constant([1]));
          v.loop(start, end, step, (counter) => mixIn(v, hash, counter));
          emit(hash);
        }
      }
    }),
  );
  return [
    ...stepped,
    emitting("loops nested twenty deep", width, 1, [], (v, emit) => {
      const hash = v.accumulator(v.constant([1]));
      const nest = (depth, start) =>
        v.loop(start, v.scalar("add", start, depth % 4 === 0 ? 2 : 1), 1, (counter) => {
          if (depth < 20) nest(depth + 1, counter);
          mixIn(v, hash, counter);
        });
      nest(1, v.integer(0));
      emit(hash);
    }),
    emitting("a copy keeps the value that an accumulator had", width, 2, [], (v, emit) => {
      const [older, newer] = [1, 1].map((first) => v.accumulator(v.constant([first])));
      v.loop(0, 30, 1, () => {
        const saved = v.accumulator(newer);
        v.update(newer, "i32.add", older, newer);
        v.assign(older, saved);
      });
      emit(older);
      emit(newer);
    }),
  ];
}

function tileCases(width: Width, lanes: number): KernelCase[] {
  const tiles = 37;
  return [
    {
      label: "tiles have scratch of their own",
      width,
      tiles,
      arguments: [new Int32Array(tiles * lanes), noise(64)],
      write(v, out, input) {
        const scratch = v.scratch(MAX_SCRATCH_BYTES);
        const stride = MAX_SCRATCH_BYTES / 32;
        const cell = (at) => v.pointer(scratch, [[at, stride]], stride - 4 * lanes);
        const seed = v.apply("i32.mul", v.load("b32", v.pointer(input)), v.splat(v.tile()));
        v.loop(0, 32, 1, (at) => v.store("b32", cell(at), v.apply("i32.xor", seed, v.splat(at))));
        const sum = v.accumulator(v.apply("i32.and", v.splat(scratch), v.constant([63])));
        v.loop(0, 32, 1, (at) => v.update(sum, "i32.add", sum, v.load("b32", v.volatile(cell(at)))));
        v.store("b32", v.pointer(out, [[v.tile(), 4 * lanes]]), sum);
      },
    },
    emitting("a load is not moved past a store", width, 2, [noise(64)], (v, emit, cell) => {
      const pointer = v.volatile(v.pointer(cell));
      const [before, first] = [v.load("b32", pointer), v.broadcast("b32", pointer)];
      v.store("b32", pointer, v.constant([9]));
      emit(v.apply("i32.add", v.constant([1]), before));
      emit(v.apply("i32.add", v.load("b32", pointer), first));
    }),
  ];
}

/** Scalars beyond 32 bits, as offsets into a large tensor are. */
export function longScalarCase(): KernelCase {
  const values = [2 ** 31, -(2 ** 31) - 1, 2 ** 32 + 5, 2 ** 45 + 3, -(2 ** 40)];
  return emitting("64-bit scalars", "narrow", 105, values, (v, emit, ...scalars) => {
    for (const a of scalars) {
      emit(v.splat(v.scalar("less", v.scalar("mul", a, 3), a)));
      for (const b of values) {
        for (const op of ["add", "sub", "min", "max"]) emit(v.splat(v.scalar("less", v.scalar(op, a, b), 2 ** 32)));
      }
    }
  });
}

/** Cases by the name of what they cover. */
export const INSTRUCTION_CASES: Record<string, (width: Width, lanes: number) => KernelCase[]> = {
  "loads, broadcasts, gathers and stores": memoryCases,
  "address forms": (width) => [addressCase(width)],
  "constants, shifts and lane moves": registerCases,
  "scalar ops": scalarCases,
  "loops and accumulators": loopCases,
  "tiles, scratch and memory order": tileCases,
};
