// The manual's pages, and the programs that their samples make.
//
// A ts or js block with an import starts a program, and one without goes on from the block before it. Words after the
// language, which GitHub does not show, mark the exceptions: `needs=THING` for a program that `npm test` may be unable
// to run, and `from=PATH` for an excerpt of a source file.

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../../..", import.meta.url));

export const PAGES = ["", "docs/"].flatMap((folder) =>
  readdirSync(join(ROOT, folder))
    .filter((name) => name.endsWith(".md"))
    .map((name) => folder + name),
);

export const readText = (path) => readFileSync(join(ROOT, path), "utf8").replaceAll("\r\n", "\n");

export const FENCED_BLOCK = /^```(.*)\n([\s\S]*?)^```$/gm;

function blocksOf(page) {
  const text = readText(page);
  return Array.from(text.matchAll(FENCED_BLOCK), ({ 1: heading, 2: code, index }) => {
    const [language, ...marks] = heading.split(" ");
    const line = text.slice(0, index).split("\n").length + 1;
    return { page, line, language, code, ...Object.fromEntries(marks.map((mark) => mark.split("="))) };
  });
}

/** The API reference is generated from the declarations, and has no samples. */
export const BLOCKS = PAGES.filter((page) => page !== "docs/api.md").flatMap(blocksOf);

/** These hold without a mark, so that a forgotten one cannot make a test dial the addresses in a sample. */
function impliedNeed(code) {
  if (/connectToCluster|CoordinationAgent/.test(code)) return "hosts";
  if (code.includes("initGpu")) return "gpu";
  return undefined;
}

function joinBlocks(blocks) {
  const programs = [];
  for (const { page, line, language, code, needs } of blocks) {
    if (/^import /m.test(code) || programs.at(-1)?.page !== page) {
      programs.push({ name: `${page}:${line}`, page, language, code: "", needs: needs ?? impliedNeed(code) });
    }
    // Blank lines stand for the prose, so that an error's line number is that of the page.
    const program = programs.at(-1);
    program.code += "\n".repeat(line - program.code.split("\n").length) + code;
  }
  return programs;
}

export const PROGRAMS = joinBlocks(BLOCKS.filter(({ language, from }) => ["ts", "js"].includes(language) && !from));

export function programsThatNeed(thing) {
  const programs = PROGRAMS.filter(({ needs }) => needs === thing);
  if (programs.length === 0) throw new Error(`No sample in the manual needs ${thing}.`);
  return programs;
}
