// A thread that ends its process once a trial has taken too much. It goes by CPU time, so a busy machine cannot set it off.

import { writeSync } from "node:fs";
import { workerData } from "node:worker_threads";

const { turn, mostCpuSeconds } = workerData;

const MOST_RESIDENT_BYTES = 2 ** 31;
/** Only a deadlock lasts this long with so little CPU time. */
const MOST_WALL_SECONDS = 900;

function cpuSeconds() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

function end(reason) {
  writeSync(2, reason);
  process.kill(process.pid, "SIGKILL");
}

let watched;
setInterval(() => {
  const current = Atomics.load(turn, 0);
  if (current !== watched?.turn) watched = { turn: current, cpu: cpuSeconds(), wall: process.uptime() };
  if (process.memoryUsage.rss() > MOST_RESIDENT_BYTES) end(`it takes over ${MOST_RESIDENT_BYTES} bytes`);
  if (cpuSeconds() - watched.cpu > mostCpuSeconds) end(`it hangs for ${mostCpuSeconds} s of CPU time`);
  if (process.uptime() - watched.wall > MOST_WALL_SECONDS) end(`it waits for ${MOST_WALL_SECONDS} s`);
}, 250);
