// Runs vector code one lane at a time: the oracle for every machine. Lanes that the code leaves unspecified hold
// junk, so that a test which depends on them fails everywhere.

import { ELEMENT_BYTES, type Instruction, type KernelCode } from "../../src/compiler/vector/code.ts";
import { LANE_ARRAYS, type LaneType, laneOps } from "./lane-ops.ts";

export interface Call {
  readonly vectorBytes: number;
  /** Addresses are offsets into this. */
  readonly memory: DataView;
  readonly arguments: readonly number[];
  readonly tile: number;
  readonly scratch: number;
  /** Whether "fma" rounds once. */
  readonly fused: boolean;
}

const JUNK = 0x5bad5bad;
const FUSED_OPS = laneOps(true);
const UNFUSED_OPS = laneOps(false);

const ACCESSORS = { u8: "Uint8", s8: "Int8", u16: "Uint16", s16: "Int16", b32: "Int32", b64: "BigInt64" };

const SCALAR_OPS = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => Math.floor(a / b),
  min: Math.min,
  max: Math.max,
  less: (a, b) => (a < b ? -1 : 0),
};

const WIDE_SHIFTS = {
  "i64.shiftLeft": (a, count) => a << BigInt(count),
  "i64.shiftRight": (a, count) => BigInt.asUintN(64, a) >> BigInt(count),
};

const laneTypeOf = (element): LaneType => (element === "b64" ? "i64" : "i32");

export function interpretCode(code: KernelCode, call: Call): void {
  const { vectorBytes, memory } = call;
  const ops = call.fused ? FUSED_OPS : UNFUSED_OPS;
  const scalars: number[] = [];
  const file = new ArrayBuffer(code.registers.length * vectorBytes);
  const views = Object.fromEntries(Object.entries(LANE_ARRAYS).map(([type, View]) => [type, new View(file)]));
  const words = vectorBytes / 4;
  const results = [];

  const read = (type, register, lane) => views[type][(register * vectorBytes) / views[type].BYTES_PER_ELEMENT + lane];
  const operandValue = (operand) => ("register" in operand ? scalars[operand.register] : operand.immediate);
  const addressOf = ({ base, index, scale, displacement }) =>
    scalars[base] + (index === undefined ? 0 : scalars[index] * scale) + displacement;

  function write(type, register, count, laneValue) {
    for (let lane = 0; lane < count; lane++) results[lane] = laneValue(lane);
    views.i32.fill(JUNK, register * words, (register + 1) * words);
    const first = (register * vectorBytes) / views[type].BYTES_PER_ELEMENT;
    for (let lane = 0; lane < count; lane++) views[type][first + lane] = results[lane];
  }

  function load({ to, element, address }, count, indexOf) {
    const getter = `get${ACCESSORS[element]}`;
    const start = addressOf(address);
    write(laneTypeOf(element), to, count, (lane) =>
      memory[getter](start + indexOf(lane) * ELEMENT_BYTES[element], true),
    );
  }

  const steps = {
    argument: ({ to, position }) => (scalars[to] = call.arguments[position]),
    tile: ({ to }) => (scalars[to] = call.tile),
    scratch: ({ to }) => (scalars[to] = call.scratch),
    integer: ({ to, value }) => (scalars[to] = value),
    scalar: ({ to, op, a, b }) => (scalars[to] = SCALAR_OPS[op](scalars[a], operandValue(b))),
    firstLane: ({ to, from }) => (scalars[to] = read("i32", from, 0)),
    constant: ({ to, words: pattern }) => write("i32", to, words, (lane) => pattern[lane % pattern.length]),
    splat: ({ to, from }) => write("i32", to, words, () => scalars[from]),
    copy: ({ to, from }) => write("i32", to, words, (lane) => read("i32", from, lane)),
    vector({ to, op, operands }) {
      const { input, output, compute } = ops[op];
      write(output, to, code.lanes, (lane) => compute(...operands.map((operand) => read(input, operand, lane))));
    },
    shift({ to, op, from, count }) {
      const type = op.slice(0, 3);
      const compute = WIDE_SHIFTS[op] ?? ops[op].compute;
      write(type, to, code.lanes, (lane) => compute(read(type, from, lane), count));
    },
    swapLanes: ({ to, from, bits, distance }) =>
      write(`i${bits}`, to, code.lanes, (lane) => read(`i${bits}`, from, lane ^ distance)),
    shuffle: ({ to, operands, bits, picks }) =>
      write(`i${bits}`, to, picks.length, (lane) => read(`i${bits}`, operands[picks[lane][0]], picks[lane][1])),
    load: (access) => load(access, access.count, (lane) => lane),
    broadcast: (access) => load(access, code.lanes, () => 0),
    gather: (access) => load(access, access.count, (lane) => read("i32", access.indices, lane)),
    store({ element, address, from, count }) {
      const setter = `set${ACCESSORS[element]}`;
      for (let lane = 0; lane < count; lane++) {
        memory[setter](addressOf(address) + lane * ELEMENT_BYTES[element], read(laneTypeOf(element), from, lane), true);
      }
    },
    prefetch() {},
    loop({ counter, start, end, step, body }) {
      for (scalars[counter] = operandValue(start); scalars[counter] < operandValue(end); scalars[counter] += step) {
        run(body);
      }
    },
  };

  function run(block: readonly Instruction[]) {
    for (const instruction of block) steps[instruction.kind](instruction);
  }

  run(code.body);
}
