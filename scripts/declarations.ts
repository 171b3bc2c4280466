// The type declarations that users see: those that the package's entry points reach.

import { readFileSync } from "node:fs";
import ts from "typescript";

const manifest = JSON.parse(readFileSync("package.json", "utf8"));

/** The built declarations of each entry point, by the name that it is imported under. */
export const ENTRY_POINTS: ReadonlyMap<string, string> = new Map(
  Object.entries<{ types?: string }>(manifest.exports).flatMap(([path, { types }]) =>
    types ? [[manifest.name + path.slice(1), types] as const] : [],
  ),
);

/** With the settings of a strict project that has no other package's types. */
export function publicProgram(further: ts.CompilerOptions = {}): ts.Program {
  return ts.createProgram([...ENTRY_POINTS.values()], {
    strict: true,
    noEmit: true,
    types: [],
    module: ts.ModuleKind.NodeNext,
    target: ts.ScriptTarget.ES2022,
    ...further,
  });
}
