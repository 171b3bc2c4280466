// Node's workers: starts one on the module that serves a thread, and tells whether the process has any.

import { startPackageWorker } from "../../core/package-worker.node.ts";
import type { Commons } from "../../runtime/commons.ts";
import { anchorWord } from "../weights/anchor.node.ts";
import type { StartedWorker, WorkerRequest } from "./host.ts";
import type { Outcome, ThreadOrder } from "./message.ts";

const MEBIBYTE = 2 ** 20;
/** A busy thread comes to fill two thirds of this. Node's own limit is 48 or more, and is not made for many threads. */
const YOUNG_MEBIBYTES = 24;
/** Two letters at least, since one is a drive on Windows. */
const URL_SCHEME = /^[a-z][a-z\d+.-]+:/i;

export function startWorker({ module, transferables, ...rest }: WorkerRequest): StartedWorker {
  // Static imports would slow every program's start.
  const { pathToFileURL } = process.getBuiltinModule("node:url");
  const url = URL_SCHEME.test(String(module)) ? String(module) : pathToFileURL(String(module)).href;
  const order: ThreadOrder = { ...rest, url };
  const { stackSize } = order.options;
  const worker = startPackageWorker("#thread-main", {
    name: order.name,
    workerData: order,
    transferList: transferables,
    resourceLimits: {
      maxYoungGenerationSizeMb: YOUNG_MEBIBYTES,
      ...(stackSize ? { stackSizeMb: stackSize / MEBIBYTE } : {}),
    },
  });
  let outcome: Outcome | undefined;
  let crash: Error | undefined;
  worker.on("message", (message) => {
    outcome ??= message?.millraceOutcome;
  });
  worker.on("error", (error) => {
    crash = error;
  });
  return {
    ended: new Promise((resolve) => worker.on("exit", (exitCode) => resolve({ outcome, crash, exitCode }))),
    stop: () => worker.terminate(),
  };
}

let hasSeenWorker = false;

export function hasWorkers(): boolean {
  if (hasSeenWorker || !process.getBuiltinModule("node:worker_threads").isMainThread) return true;
  // One that started before Millrace was imported shows once it has loaded a model.
  return Boolean(anchorWord()?.[0]);
}

export function onFirstWorker(listener: () => void): void {
  process.once("worker", () => {
    hasSeenWorker = true;
    listener();
  });
}

export async function openCommons(): Promise<Commons | undefined> {
  const anchor = anchorWord();
  return anchor ? (await import("../weights/commons.node.ts")).openCommons(anchor) : undefined;
}
