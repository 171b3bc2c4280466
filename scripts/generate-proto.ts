// Generates src/proto from proto/.

import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const FOLDER = "src/proto";

/**
 * `GraphDef` and `NodeDef` are public types of millrace/plugin, so the generated ones are `GraphProto` and `NodeProto`.
 * The messages themselves keep TensorFlow's names, which the parsers' errors quote.
 */
const TAKEN_TYPE_NAMES = /(?<![\w.])(Graph|Node)Def\b/g;

execFileSync("buf", ["format", "--write", "proto"], { stdio: "inherit" });
execFileSync("buf", ["generate", "proto", "--template", "proto/buf.gen.yaml"], { stdio: "inherit" });
for (const name of readdirSync(FOLDER).filter((name) => name.endsWith("_pb.ts"))) {
  const path = join(FOLDER, name);
  writeFileSync(path, readFileSync(path, "utf8").replace(TAKEN_TYPE_NAMES, "$1Proto"));
}
