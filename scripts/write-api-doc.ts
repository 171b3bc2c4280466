// Writes docs/api.md from the built declarations. With --check it fails if the page is out of date, so that no change to
// the public API goes unseen.

import { readFileSync, writeFileSync } from "node:fs";
import ts from "typescript";
import { ENTRY_POINTS, publicProgram } from "./declarations.ts";

const PAGE = "docs/api.md";
const INTRODUCTION = `# API reference

Every export of every entry point, with its documentation. \`npm run docs:api\` writes this page from the built
declarations, and CI fails if it differs from them. [compatibility.md](compatibility.md) says what is promised of them.`;

const program = publicProgram();
const checker = program.getTypeChecker();
const listed = new Set<ts.Symbol>();
const mentioned = new Set<ts.Symbol>();
const undocumented: string[] = [];

const targetOf = (symbol: ts.Symbol): ts.Symbol =>
  symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;

const isOurs = (node: ts.Node): boolean => !program.isSourceFileDefaultLibrary(node.getSourceFile());
const statementOf = (node: ts.Node): ts.Node => (ts.isVariableDeclaration(node) ? node.parent.parent : node);
const byName = (a: ts.Symbol, b: ts.Symbol): number => a.name.localeCompare(b.name, "en");

function noteMentions(node: ts.Node): void {
  const named = ts.isIdentifier(node) ? checker.getSymbolAtLocation(node) : undefined;
  const symbol = named && targetOf(named);
  const isTopLevel = (declaration: ts.Node): boolean => ts.isSourceFile(statementOf(declaration).parent ?? declaration);
  const isWanted = (declaration: ts.Node): boolean =>
    !ts.isSourceFile(declaration) && isOurs(declaration) && isTopLevel(declaration);
  if (symbol?.declarations?.some(isWanted)) mentioned.add(symbol);
  node.forEachChild(noteMentions);
}

/** Every export needs a doc comment, and so does each option and each public member of a class. */
function noteUndocumented(statement: ts.Node, name: string, isExported: boolean): void {
  const isBare = (node: ts.Node): boolean => !node.getFullText().trim().startsWith("/**");
  if (isBare(statement) && isExported) undocumented.push(name);
  const hasOptions = ts.isInterfaceDeclaration(statement) && name.endsWith("Options");
  if (!hasOptions && !ts.isClassDeclaration(statement)) return;
  const seen = new Set(["toString", "#private"]);
  for (const member of statement.members) {
    const isPublic = !(ts.getCombinedModifierFlags(member) & ts.ModifierFlags.NonPublicAccessibilityModifier);
    const key = member.name?.getText();
    // Overloads share the first one's comment, and well-known symbols need none.
    if (key === undefined || seen.has(key) || key.startsWith("[")) continue;
    seen.add(key);
    if (isPublic && isBare(member)) undocumented.push(`${name}.${key}`);
  }
}

function textOf(symbol: ts.Symbol, exportedName?: string): string {
  listed.add(symbol);
  const statements = (symbol.declarations ?? []).map(statementOf);
  statements.forEach(noteMentions);
  noteUndocumented(statements[0], symbol.name, exportedName !== undefined);
  const text = statements
    .map((statement) => statement.getFullText().trim())
    .join("\n")
    .replace(/^(export )?(declare )?/gm, "")
    .replace(/^ *(\/\*\*((?!\*\/)[\s\S])*\*\/\s*)?(#private|private (?!constructor).*);\n/gm, "")
    .replace(/(, )?\.\.\.surplus: \[\]/g, "")
    .replace(/import\("[^"]*"\)\./g, "")
    .replace(/^( {4})+/gm, (indent) => indent.slice(indent.length / 2));
  return (exportedName ?? symbol.name) === symbol.name ? text : `// Exported as "${exportedName}".\n${text}`;
}

const section = (heading: string, texts: readonly string[]): string =>
  `${heading}\n\n\`\`\`ts\n${texts.join("\n\n")}\n\`\`\``;

function sectionsOf(heading: string, module: ts.Symbol): string[] {
  const members = checker.getExportsOfModule(module).toSorted(byName);
  const namespaces = members.filter((member) => targetOf(member).flags & ts.SymbolFlags.ValueModule);
  const texts = members
    .filter((member) => !namespaces.includes(member))
    .map((member) => textOf(targetOf(member), member.name));
  const inner = namespaces.flatMap((member) => sectionsOf(`#${heading}: ${member.name}`, targetOf(member)));
  return [section(heading, texts), ...inner];
}

const sections = [...ENTRY_POINTS].flatMap(([name, path]) =>
  sectionsOf(`## ${name}`, checker.getSymbolAtLocation(program.getSourceFile(path) as ts.Node) as ts.Symbol),
);
// The set grows while it is walked.
const supporting: [ts.Symbol, string][] = [];
for (const symbol of mentioned) if (!listed.has(symbol)) supporting.push([symbol, textOf(symbol)]);
const others = supporting.sort(([a], [b]) => byName(a, b)).map(([, text]) => text);
const page = `${[INTRODUCTION, ...sections, section("## Types that are named above but not exported", others)].join("\n\n")}\n`;

if (undocumented.length > 0) {
  console.error(`These need a doc comment: ${undocumented.join(", ")}`);
  process.exit(1);
}
if (!process.argv.includes("--check")) {
  writeFileSync(PAGE, page);
} else if (readFileSync(PAGE, "utf8") !== page) {
  console.error(`The public API differs from ${PAGE}. If that is meant, run: npm run docs:api`);
  process.exit(1);
}
