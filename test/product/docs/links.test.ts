// The manual's links within the repository lead somewhere, and its npm scripts exist.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join, posix } from "node:path";
import { test } from "node:test";
import { FENCED_BLOCK, PAGES, ROOT, readText } from "./pages.ts";

const proseOf = (page) => readText(page).replace(FENCED_BLOCK, "");

/** As GitHub makes them from headings. */
function anchorsOf(page) {
  return Array.from(proseOf(page).matchAll(/^#+ (.*)/gm), ([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

function linksOf(page) {
  const prose = proseOf(page).replace(/`[^`]*`/g, "");
  return Array.from(prose.matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g), ([, path, anchor]) => ({
    page,
    target: path ? posix.join(posix.dirname(page), path) : page,
    anchor,
  }));
}

test("links lead to files and headings that exist", () => {
  const resolves = ({ target, anchor }) =>
    existsSync(join(ROOT, target)) && (!anchor || anchorsOf(target).includes(anchor));
  const broken = PAGES.flatMap(linksOf).filter((link) => !resolves(link));
  assert.deepEqual(broken, []);
});

test("the README links to every page", () => {
  const linked = ["README.md", ...linksOf("README.md").map(({ target }) => target)];
  const unlinked = PAGES.filter((page) => page.startsWith("docs/") && !linked.includes(page));
  assert.deepEqual(unlinked, []);
});

test("the npm scripts that pages name exist", () => {
  const { scripts } = JSON.parse(readText("package.json"));
  const named = PAGES.flatMap((page) => readText(page).match(/(?<=npm run (-s )?)\w[\w:-]*/g) ?? []);
  const missing = named.filter((name) => !(name in scripts));
  assert.deepEqual(missing, []);
});
