import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";
import { join } from "node:path";
import { after } from "node:test";
import { serveSite } from "../../../demo/static-server.ts";
import { debianPackages, npmPackages } from "../../../scripts/peers.ts";

/** The three ways that a page can compute. Its WebGPU adapter is Chromium's own, in software. */
export const SETTINGS = [
  { name: "wasm with threads", isIsolated: true, device: "cpu" },
  { name: "wasm on one thread", isIsolated: false, device: "cpu" },
  { name: "WebGPU", isIsolated: false, device: "gpu" },
];

export const PATIENCE_MS = 300_000;

function chromiumPath() {
  if (process.env.MILLRACE_CHROMIUM) return process.env.MILLRACE_CHROMIUM;
  debianPackages(["chromium"]);
  return execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
}

export async function launchChromium() {
  const folder = npmPackages("playwright-1.66", ["playwright-core@1.66"]);
  const { chromium } = createRequire(join(folder, "package.json"))("playwright-core");
  const browser = await chromium.launch({ executablePath: chromiumPath(), args: ["--enable-unsafe-webgpu"] });
  after(() => browser.close());
  return browser;
}

/** Opens the site's first page. The test fails if the page throws. */
export async function openPage(t, browser, site, { isIsolated }) {
  const server = await serveSite(site, { isIsolated });
  const page = await browser.newPage({ viewport: { width: 1200, height: 700 } });
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  page.setDefaultTimeout(PATIENCE_MS);
  t.after(async () => {
    await page.close();
    server.close();
    assert.deepEqual(errors, []);
  });
  await page.goto(server.url);
  return page;
}
