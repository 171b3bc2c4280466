// Connects the page's controls to the learner. One loop does all the work, so no two calls ever overlap.

import { drawCurve } from "./curve.ts";
import { type Digits, fetchDigits, pixelsOf, randomDigit } from "./digits.ts";
import { Learner, likeliest, useDevice } from "./learner.ts";
import { Pad } from "./pad.ts";

const STEPS_BETWEEN_TESTS = 25;
const STEPS_TIMED = 9;

const element = <T extends HTMLElement>(id: string): T => document.getElementById(id) as T;
const devices = element<HTMLFieldSetElement>("devices");
const trainButton = element<HTMLButtonElement>("train");
const curve = element<HTMLCanvasElement>("curve");
const bars = Array.from({ length: 10 }, (_, digit) =>
  Object.assign(document.createElement("li"), { textContent: String(digit) }),
);
const pad = new Pad(element("pad"), () => request("read"));

let learner = new Learner();
let losses: number[] = [];
let stepTimes: number[] = [];
let isTraining = false;

type Chore = "switch" | "reset" | "test" | "read";
const chores = new Set<Chore>(["switch"]);
let wake = (): void => {};

function request(...wanted: Chore[]): void {
  for (const chore of wanted) chores.add(chore);
  wake();
}

function show(id: string, text: string): void {
  element(id).textContent = text;
}

function showStatus(text: string, hasFailed = false): void {
  show("status", text);
  element("status").classList.toggle("failed", hasFailed);
}

function showTime(milliseconds: number): string {
  return milliseconds < 1000
    ? `${milliseconds.toFixed(milliseconds < 10 ? 1 : 0)} ms`
    : `${(milliseconds / 1000).toFixed(1)} s`;
}

function showProgress(): void {
  const pace = stepTimes.toSorted((a, b) => a - b)[stepTimes.length >> 1];
  show("steps", String(losses.length));
  show("loss", losses.at(-1)?.toFixed(3) ?? "–");
  show("pace", pace === undefined ? "–" : showTime(pace));
  drawCurve(curve, losses);
}

function setTraining(value: boolean): void {
  isTraining = value;
  trainButton.textContent = value ? "Pause" : losses.length > 0 ? "Keep training" : "Start training";
  wake();
}

async function switchDevice(): Promise<void> {
  const [cpu, gpu] = devices.querySelectorAll("input");
  stepTimes = [];
  try {
    showStatus(await useDevice(gpu.checked ? "gpu" : "cpu"));
  } catch (error) {
    cpu.checked = true;
    showStatus(`Staying on the CPU. ${(error as Error).message}`, true);
  }
}

async function readDrawing(): Promise<void> {
  const pixels = pad.pixels();
  const odds = pixels && (await learner.odds(pixels));
  show("reading", odds ? String(likeliest(odds)) : "?");
  for (const [digit, bar] of bars.entries()) bar.style.setProperty("--share", `${100 * (odds?.[digit] ?? 0)}%`);
}

function reset(): void {
  learner = new Learner();
  losses = [];
  show("accuracy", "–");
  setTraining(isTraining);
  showProgress();
}

async function takeStep(training: Digits): Promise<void> {
  const start = performance.now();
  losses.push(await learner.step(training));
  stepTimes = [...stepTimes, performance.now() - start].slice(-STEPS_TIMED);
  if (losses.length % STEPS_BETWEEN_TESTS === 0) request("test", "read");
  showProgress();
}

async function work(training: Digits, testing: Digits): Promise<never> {
  for (;;) {
    if (chores.delete("switch")) await switchDevice();
    if (chores.delete("reset")) reset();
    if (chores.delete("test")) show("accuracy", `${(100 * (await learner.accuracy(testing))).toFixed(1)}%`);
    if (chores.delete("read")) await readDrawing();
    if (isTraining) await takeStep(training);
    if (isTraining || chores.size > 0) continue;
    await new Promise<void>((resolve) => {
      wake = resolve;
    });
  }
}

async function start(): Promise<never> {
  element("odds").append(...bars);
  new ResizeObserver(showProgress).observe(curve);
  const [training, testing] = await Promise.all([fetchDigits("train"), fetchDigits("t10k")]);
  devices.addEventListener("change", () => request("switch"));
  trainButton.addEventListener("click", () => {
    setTraining(!isTraining);
    if (!isTraining) request("test", "read");
  });
  element("reset").addEventListener("click", () => request("reset", "read"));
  element("clear").addEventListener("click", () => pad.clear());
  element("sample").addEventListener("click", () => pad.show(pixelsOf(testing, [randomDigit(testing)])));
  for (const control of document.querySelectorAll("[disabled]")) control.removeAttribute("disabled");
  return work(training, testing);
}

start().catch((error) => showStatus(`${error.message} Reload the page to try again.`, true));
