// Every load, store and gather runs with its elements flush against an inaccessible page.

import assert from "node:assert/strict";
import { test } from "node:test";
import { openNativeMachine } from "#native";
import { VectorBuilder } from "../../../../src/compiler/vector/builder.ts";
import { ELEMENT_BYTES } from "../../../../src/compiler/vector/code.ts";
import { range } from "../../../../src/core/arrays.ts";
import { noise } from "../../../support/check-kernel.ts";
import { guardedStorage } from "../../../support/guarded-memory.ts";
import { loadCode } from "../../../support/load-code.ts";
import { TARGET_NAMES } from "./kernels.ts";

/** Ways to read `count` elements, and which element of the input each lane gets. */
const READS = {
  load: { read: (v, element, input, count) => v.load(element, input, count), source: (lane) => lane },
  "load into an op": {
    read: (v, element, input, count) => v.apply("i32.or", v.constant([0]), v.load(element, input, count)),
    source: (lane) => lane,
  },
  "broadcast into an op": {
    read: (v, element, input) => v.apply("i32.or", v.constant([0]), v.broadcast(element, input)),
    source: () => 0,
  },
  gather: {
    // The lanes beyond the count point at the guards.
    read(v, element, input, count) {
      const indices = range(0, v.lanes).map((lane) => (lane < count ? count - 1 - lane : lane % 2 ? -1 : count));
      return v.gather(element, input, v.constant(indices), count);
    },
    source: (lane, count) => count - 1 - lane,
  },
};

function checkCopy(machine, lanes, element, count, { read, source }) {
  const v = new VectorBuilder(lanes);
  v.store(element, v.pointer(v.argument(0)), read(v, element, v.pointer(v.argument(1)), count), count);
  const [kernel] = loadCode(machine, [v.finish()]);
  const slots = [0, 1].map((slot) => ({ slot, byteOffset: 0 }));
  const list = machine.link([{ kernel, arguments: slots, tiles: 1, nanoseconds: 1 }], [{}, {}]);

  const size = ELEMENT_BYTES[element];
  const sources = range(0, count).map((lane) => source(lane, count));
  const contents = noise(128).subarray(0, size * (Math.max(...sources) + 1));
  const expected = sources.flatMap((at) => [...contents.subarray(at * size, (at + 1) * size)]);
  for (const side of ["before", "after"]) {
    const [output, input] = [size * count, contents.length].map((bytes) => guardedStorage(bytes, side));
    input.bytes().set(contents);
    list.run([output, input]);
    assert.deepEqual([...output.bytes()], expected, `${count} of ${lanes} lanes of ${element}, guarded ${side}`);
    output.release();
    input.release();
  }
  kernel.dispose();
}

for (const name of TARGET_NAMES) {
  const machine = openNativeMachine(name, 1);
  for (const [title, access] of Object.entries(READS)) {
    test(`${name}: ${title}, then store, touches only its elements`, () => {
      for (const laneBytes of [4, 8]) {
        const lanes = machine.target.vectorBytes / laneBytes;
        for (const element of Object.keys(ELEMENT_BYTES).filter((key) => ELEMENT_BYTES[key] <= laneBytes)) {
          for (const count of range(1, lanes + 1)) checkCopy(machine, lanes, element, count, access);
        }
      }
    });
  }
}
