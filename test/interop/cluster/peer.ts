// Drives peer.py.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { tensorflowPython } from "../../../scripts/peers.ts";
import { STATUS_CODES } from "../../../src/core/errors.ts";
import { assertIsolated } from "./namespace.ts";

/** Only a fault makes a test wait this long. */
export const PATIENCE_MS = 300_000;

const SCRIPT = fileURLToPath(new URL("peer.py", import.meta.url));

/** A TensorFlow process. It starts to load at once, and opens no port until it is asked to. */
export class Peer {
  log = "";
  calls = [];

  constructor() {
    assertIsolated();
    this.process = spawn(tensorflowPython(), [SCRIPT]);
    this.closed = once(this.process, "close").then(() => {
      for (const { reject } of this.calls) reject(new Error(`TensorFlow has ended:\n${this.log}`));
    });
    this.process.stderr.on("data", (text) => {
      this.log += text;
    });
    createInterface(this.process.stdout).on("line", (line) => {
      const { number, result, status, message } = JSON.parse(line);
      if (status) this.calls[number].reject(Object.assign(new Error(message), { code: STATUS_CODES[status] }));
      else this.calls[number].resolve(result);
    });
  }

  ask(command, ...args) {
    this.process.stdin.write(`${JSON.stringify([this.calls.length, command, args])}\n`);
    return new Promise((resolve, reject) => this.calls.push({ resolve, reject }));
  }

  /** TensorFlow may catch a gentler signal and stay up. */
  async kill() {
    this.process.kill("SIGKILL");
    await this.closed;
  }
}

/** Waits until `holds` gives something true. */
export async function until(holds) {
  const deadline = performance.now() + PATIENCE_MS;
  while (!(await holds())) {
    if (performance.now() > deadline) throw new Error(`It never came true that ${holds}`);
    await sleep(20);
  }
}
