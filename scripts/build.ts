// Bundles the package. Every entry of "exports" and "imports" in package.json names its source under the
// "millrace-source" condition and its built file under the others, so that file is the only list of entry points.

import { readFileSync, rmSync } from "node:fs";
import { build } from "esbuild";

type Conditions = string | { [condition: string]: Conditions };

function entryPoints(conditions: Conditions): { in: string; out: string }[] {
  if (typeof conditions === "string") return [];
  const { "millrace-source": source, default: built } = conditions;
  if (typeof source === "string" && typeof built === "string") {
    return [{ in: source, out: built.replace(/^\.\/dist\/|\.js$/g, "") }];
  }
  return Object.values(conditions).flatMap(entryPoints);
}

const manifest = JSON.parse(readFileSync("package.json", "utf8"));
const commands = manifest.bin ? [{ in: "src/cli/main.ts", out: "cli" }] : [];

rmSync("dist", { recursive: true, force: true });
await build({
  entryPoints: [...entryPoints(manifest.exports), ...entryPoints(manifest.imports), ...commands],
  outdir: "dist",
  bundle: true,
  splitting: true,
  format: "esm",
  target: "node20",
  platform: "neutral",
  packages: "external",
  external: ["#*", "node:*"],
  logLevel: "warning",
});
