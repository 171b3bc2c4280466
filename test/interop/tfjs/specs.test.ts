// The test suite that ships inside @tensorflow/tfjs-core, on our backend.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";
import { scratchFolder } from "../../io/support.ts";
import { FILES_LEFT_OUT, OTHER_ANSWERS, OTHER_WORDS } from "./exclusions.ts";
import { packagesFolder } from "./peers.ts";

const SPEC_COUNT = 4225;
/** The suite itself switches these off. */
const PENDING_COUNT = 5;

const folder = scratchFolder({ after });

/** The specs are loaded on request, since they ask which backend they run on while they are being declared. */
function bundleSpecs() {
  const resolveDir = join(packagesFolder, "node_modules/@tensorflow/tfjs-core/dist");
  const files = readFileSync(join(resolveDir, "tests.js"), "utf8").match(/(?<=^import ').*(?=';)/gm);
  const loads = files.filter((file) => !FILES_LEFT_OUT.includes(file)).map((file) => `require("${file}");`);
  const contents = `
    export * as tf from "./index";
    import "./public/chained_ops/register_all_chained_ops";
    import "./register_all_gradients";
    import { setTestEnvs } from "./jasmine_util";
    export function loadSpecs() {
      setTestEnvs([{ name: "millrace", backendName: "millrace", isDataSync: true }]);
      ${loads.join("\n")}
    }`;
  const outfile = join(folder, "specs.cjs");
  // The package says that its test files have no side effects. If esbuild believes that, it drops nearly all specs.
  const options = { bundle: true, platform: "node", mainFields: ["module", "main"], ignoreAnnotations: true };
  buildSync({ ...options, stdin: { contents, resolveDir }, outfile, logLevel: "error" });
  return outfile;
}

const report = join(folder, "report.json");
const runner = fileURLToPath(new URL("run-specs.ts", import.meta.url));
execFileSync(process.execPath, ["--import=tsx", runner, bundleSpecs(), report], { stdio: "pipe" });
const { outcomes, errors } = JSON.parse(readFileSync(report, "utf8"));
const withStatus = (status) => outcomes.filter((outcome) => outcome.status === status);

test("every spec runs", () => {
  assert.deepEqual(errors, []);
  assert.equal(outcomes.length, SPEC_COUNT);
  assert.equal(withStatus("pending").length, PENDING_COUNT);
});

test("every spec passes, but for the exclusions", (t) => {
  const excluded = [...OTHER_WORDS, ...Object.keys(OTHER_ANSWERS)];
  assert.deepEqual(
    withStatus("failed").filter(({ name }) => !excluded.includes(name)),
    [],
  );
  assert.ok(withStatus("passed").length >= SPEC_COUNT - PENDING_COUNT - excluded.length);
  t.diagnostic(`${withStatus("passed").length} specs passed and ${withStatus("failed").length} failed.`);
});

test("the specs that want other words do get an error", () => {
  for (const name of OTHER_WORDS) {
    const { message } = outcomes.find((outcome) => outcome.name === name);
    assert.match(message, /but it threw an exception with message|but it was rejected with MillraceError/, name);
  }
});
