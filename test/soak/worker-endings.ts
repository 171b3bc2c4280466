// What a worker does last, with a function that multiplies large matrices. Its starter terminates those that go on.

import { setTimeout as sleep } from "node:timers/promises";

export const ENDINGS = {
  return() {},
  async "exit during an asynchronous call"(square, x) {
    square.callAsync(x);
    await sleep(1);
    process.exit(0);
  },
  async "throw during an asynchronous call"(square, x) {
    square.callAsync(x);
    await sleep(1);
    throw new Error("on purpose");
  },
  "terminate during a synchronous call"(square, x) {
    for (;;) square(x);
  },
  async "terminate during an asynchronous call"(square, x) {
    for (;;) await square.callAsync(x);
  },
};
