// Keeps one meaning for each name, and one room for each test: no two exported classes, interfaces or types in src share
// a name, and each folder of tests is named after one in src.

import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import ts from "typescript";

/** These test the whole product, or serve other tests. */
const FOLDERS_WITHOUT_SOURCE = ["emulated", "fixtures", "interop", "product", "soak", "support"];

/** Users reach what these export only by a qualified name, such as `tf.signal.WindowOptions`. */
const NAMESPACES = [...readFileSync("src/index.ts", "utf8").matchAll(/^export \* as \w+ from "(.*)"/gm)].map(
  ([, path]) => join("src", path),
);

function isTypeDeclaration(statement: ts.Statement): statement is ts.DeclarationStatement & ts.Statement {
  return (
    ts.isClassDeclaration(statement) || ts.isInterfaceDeclaration(statement) || ts.isTypeAliasDeclaration(statement)
  );
}

/** A name that is only passed on is not counted, unless it changes on the way to an unqualified one. */
function exportedTypesOf(path: string): Set<string> {
  const { statements } = ts.createSourceFile(path, readFileSync(path, "utf8"), ts.ScriptTarget.Latest);
  const declarations = statements.filter(isTypeDeclaration);
  const listed = statements
    .filter(ts.isExportDeclaration)
    .flatMap(({ exportClause }) => (exportClause && ts.isNamedExports(exportClause) ? exportClause.elements : []))
    .filter(
      ({ name, propertyName }) =>
        (propertyName && !NAMESPACES.includes(path)) || declarations.some((one) => one.name?.text === name.text),
    );
  const marked = declarations.filter((one) => ts.getCombinedModifierFlags(one) & ts.ModifierFlags.Export);
  return new Set([...marked, ...listed].flatMap(({ name }) => name?.text ?? []));
}

function sharedNames(): string[] {
  const paths = readdirSync("src", { recursive: true, encoding: "utf8" }).filter((path) => path.endsWith(".ts"));
  const pathsByName = new Map<string, string[]>();
  for (const path of paths) {
    for (const name of exportedTypesOf(join("src", path))) {
      pathsByName.set(name, [...(pathsByName.get(name) ?? []), path]);
    }
  }
  const shared = [...pathsByName].filter(([, found]) => found.length > 1);
  return shared.map(([name, found]) => `${name} is exported by ${found.join(" and ")}.`);
}

function strayTestFolders(): string[] {
  const folders = readdirSync("test", { withFileTypes: true }).filter((entry) => entry.isDirectory());
  const strays = folders.filter(({ name }) => !FOLDERS_WITHOUT_SOURCE.includes(name) && !existsSync(join("src", name)));
  return strays.map(({ name }) => `test/${name} has no src/${name}.`);
}

const problems = [...sharedNames(), ...strayTestFolders()];
for (const problem of problems) console.error(problem);
process.exitCode = problems.length > 0 ? 1 : 0;
