import assert from "node:assert/strict";
import { test } from "node:test";
import { create, toBinary } from "@bufbuild/protobuf";
import { ExampleSchema } from "../../src/proto/example_pb.ts";
import { messageBytes } from "../../src/proto/footprint.ts";
import { Dice } from "../ops/suite/dice.ts";
import { mutateBytes } from "../product/fuzz/mutate-bytes.ts";

function exampleOf(kind, value) {
  const feature = { a: { kind: { case: kind, value: { value } } } };
  return toBinary(ExampleSchema, create(ExampleSchema, { features: { feature } }));
}

test("a message is measured by its elements, not by the bytes of its strings", () => {
  const sizeOf = (kind, value) => messageBytes(ExampleSchema, exampleOf(kind, value));
  assert.ok(sizeOf("bytesList", [new Uint8Array(100_000)]) < 2000);
  assert.ok(sizeOf("bytesList", new Array(1000).fill(new Uint8Array())) > 100_000);
  assert.ok(sizeOf("int64List", new Array(1000).fill(1n)) > 32_000);
});

test("measuring a corrupt message leaves its faults to the parser", () => {
  const dice = new Dice(1, "footprint");
  const seeds = [
    exampleOf("floatList", [1, 2]),
    exampleOf("int64List", [-1n, 300n]),
    exampleOf("bytesList", [Uint8Array.of(1)]),
  ];
  for (let trial = 0; trial < 2000; trial++) {
    const log = [];
    const bytes = mutateBytes(dice.pick(seeds), { dice, log });
    assert.ok(messageBytes(ExampleSchema, bytes) <= 400 * (bytes.length + 1), log.join());
  }
});
