// Uses the demo as a visitor would. Screenshots go to .cache/demo.

import assert from "node:assert/strict";
import { test } from "node:test";
import { demoSite } from "../../../demo/site.ts";
import { launchChromium, openPage, SETTINGS } from "./support.ts";

const [browser, site] = await Promise.all([launchChromium(), demoSite()]);

const ZERO = Array.from({ length: 25 }, (_, at) => [0.5 + 0.22 * Math.sin(at / 3.8), 0.5 - 0.33 * Math.cos(at / 3.8)]);
const numberIn = async (page, id) => Number.parseFloat(await page.textContent(id));

async function trainUntil(page, steps) {
  await page.click("#train");
  await page.waitForFunction((wanted) => Number(document.querySelector("#steps").textContent) >= wanted, steps);
  await page.click("#train");
}

async function chooseDevice(page, label, description) {
  await page.getByText(label, { exact: true }).click();
  await page.locator("#status").getByText(description).waitFor();
}

async function draw(page, points) {
  const { x, y, width, height } = await page.locator("#pad").boundingBox();
  for (const [at, [across, down]] of points.entries()) {
    await page.mouse.move(x + across * width, y + down * height);
    if (at === 0) await page.mouse.down();
  }
  await page.mouse.up();
}

const reads = (page, text) => page.locator("#reading").getByText(text, { exact: true }).waitFor();

for (const setting of SETTINGS.filter(({ device }) => device === "cpu")) {
  test(`the demo learns and reads a drawn digit, on ${setting.name}`, async (t) => {
    const page = await openPage(t, browser, site, setting);
    const cores = await page.evaluate(() => Math.min(navigator.hardwareConcurrency, 8));
    await page
      .locator("#status")
      .getByText(`WebAssembly, ${setting.isIsolated ? cores : 1} thread`)
      .waitFor();
    await trainUntil(page, 80);
    await page.waitForFunction(() => Number.parseFloat(document.querySelector("#accuracy").textContent) > 85);
    await draw(page, ZERO);
    await reads(page, "0");
    assert.equal(page.workers().length > 0, setting.isIsolated && cores > 1);
    await page.screenshot({ path: `.cache/demo/${setting.name}.png` });

    await page.click("#clear");
    await reads(page, "?");
    await page.click("#reset");
    await page.locator("#steps").getByText("0", { exact: true }).waitFor();
  });
}

test("the demo keeps its weights when it switches to WebGPU and back", async (t) => {
  const page = await openPage(t, browser, site, { isIsolated: true });
  await trainUntil(page, 80);
  await chooseDevice(page, "GPU", "WebGPU");
  await trainUntil(page, (await numberIn(page, "#steps")) + 2);
  await draw(page, ZERO);
  await reads(page, "0");
  assert.ok((await numberIn(page, "#loss")) < 1.2, "an untrained network has 2.3");
  await page.emulateMedia({ colorScheme: "dark" });
  await page.setViewportSize({ width: 390, height: 800 });
  await page.screenshot({ path: ".cache/demo/WebGPU.png", fullPage: true });

  await chooseDevice(page, "CPU", "WebAssembly");
  await trainUntil(page, (await numberIn(page, "#steps")) + 3);
  assert.ok((await numberIn(page, "#loss")) < 1.2);
});

test("without WebGPU the demo says so and stays on the CPU", async (t) => {
  const page = await openPage(t, browser, site, { isIsolated: false });
  await page.evaluate(() => Object.defineProperty(navigator, "gpu", { value: undefined }));
  await chooseDevice(page, "GPU", "Staying on the CPU");
  assert.equal(await page.isChecked("[value=cpu]"), true);
  await trainUntil(page, 2);
});
