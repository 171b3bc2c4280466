import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";

const PROGRAM = `
for (const entry of ["millrace", "millrace/nn", "millrace/data"]) {
  const classes = Object.entries(await import(entry)).filter(([name]) => /^[A-Z]/.test(name));
  for (const [name, made] of classes) console.log(name, made.name);
}`;

test("in the built package, each class has the name that errors should call it by", () => {
  const lines = execFileSync(process.execPath, ["--input-type=module", "-e", PROGRAM], { encoding: "utf8" });
  const pairs = Array.from(lines.matchAll(/(\w+) (\w+)/g), ([, exported, own]) => [exported, own]);
  assert.ok(pairs.length > 50);
  assert.deepEqual(
    pairs.filter(([exported, own]) => exported !== own),
    [],
  );
});
