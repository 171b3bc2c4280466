// Starts and ends workers, two at a time, and prints what the process holds after the first few and after all.
// usage: worker-churn.ts COUNT

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import { ENDINGS } from "./worker-endings.ts";

const PROGRAM = new URL("worker.ts", import.meta.url);
const POOL_SIZES = [1, 3];
const KINDS = Object.keys(ENDINGS).flatMap((ending) => POOL_SIZES.map((threads) => ({ ending, threads })));

let terminated = 0;

async function runWorker(number) {
  const { ending, threads } = KINDS[number % KINDS.length];
  const worker = new Worker(PROGRAM, { workerData: { ending, threads } });
  const errors = [];
  worker.on("error", ({ message }) => errors.push(message));
  const exited = new Promise((resolve) => worker.on("exit", resolve));
  // It reports once it has checked a result, and from then on is nearly always inside a kernel.
  // `events.once` would reject if the worker's error overtook the message.
  await Promise.race([new Promise((resolve) => worker.once("message", resolve)), exited]);
  if (ending.startsWith("terminate")) {
    await sleep(1 + (number % 7));
    await worker.terminate();
    terminated++;
  }
  await exited;
  assert.deepEqual(errors, ending.startsWith("throw") ? ["on purpose"] : []);
}

async function runWorkers(count) {
  const numbers = Array.from({ length: count }).keys();
  const lane = async () => {
    for (const number of numbers) await runWorker(number);
  };
  await Promise.all([lane(), lane()]);
}

const countThreads = () => readdirSync("/proc/self/task").length;

function measure() {
  globalThis.gc();
  const [, kilobytes] = /VmSize:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"));
  const mappings = readFileSync("/proc/self/maps", "utf8").trim().split("\n").length;
  return { threads: countThreads(), mappings, addresses: 1024 * kilobytes, resident: process.memoryUsage.rss() };
}

// The first ones start the threads and load the libraries that the process then keeps.
await runWorkers(KINDS.length);
const warm = measure();
terminated = 0;
await runWorkers(Number(process.argv[2]));
// A thread stays listed for a moment after it is joined.
for (let attempt = 0; attempt < 1000 && countThreads() > warm.threads; attempt++) await sleep(10);
console.log(JSON.stringify({ warm, end: measure(), terminated }));
