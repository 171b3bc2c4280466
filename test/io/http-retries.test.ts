import assert from "node:assert/strict";
import { test } from "node:test";
import * as io from "../../src/io/index.ts";
import { requestedWaitMs, retrying, TransientError } from "../../src/io/retry.ts";
import { sendRange, sendWhole, serve } from "./http-server.ts";
import { pattern, statusOf } from "./support.ts";

const BYTES = pattern(1000);

/** Makes every wait of under ten seconds end at once, and gives the list of what they would have been. */
function skipWaits(t) {
  const waits = [];
  const real = setTimeout;
  t.mock.method(globalThis, "setTimeout", (wake, ms, ...rest) => {
    if (ms >= 10_000 || !/\bat sleep/.test(new Error().stack)) return real(wake, ms, ...rest);
    waits.push(ms);
    return real(wake, 0);
  });
  return waits;
}

/** Makes `response` break off after `count` bytes of its body. */
function cutAfter(count, response) {
  const end = response.end.bind(response);
  response.end = (body) =>
    body.length <= count ? end(body) : response.write(body.subarray(0, count), () => response.socket.end());
  return response;
}

test("every kind of request outlasts 429, 5xx and a closed socket", async (t) => {
  skipWaits(t);
  const { origin, requests } = await serve(t, (request, response) => {
    const fault = ["none", 429, 500, "closed", 504][requests.length % 5];
    if (fault === "none") return sendRange(request, response, BYTES);
    return fault === "closed" ? response.destroy() : response.writeHead(fault).end();
  });
  assert.deepEqual(await io.readFile(origin), BYTES);
  assert.equal(await io.fileSize(origin), 1000);
  assert.equal(await io.exists(origin), true);
  assert.deepEqual(await (await io.openReader(origin)).read(5, 2), BYTES.subarray(5, 7));
});

test("waits double, and the sixth failure is reported", async (t) => {
  const waits = skipWaits(t);
  const { origin, requests } = await serve(t, (_request, response) => response.writeHead(503).end());
  await assert.rejects(io.readFile(origin), { code: "UNAVAILABLE", message: /answered 503 .*tried 6 times/ });
  assert.equal(requests.length, 6);
  assert.deepEqual(
    waits.map((ms) => Math.floor(Math.log2(ms / 100))),
    [0, 1, 2, 3, 4],
  );
});

test("a refusal is not retried", async (t) => {
  const { origin, requests } = await serve(t, ({ url }, response) => response.writeHead(Number(url.slice(1))).end());
  for (const status of [400, 401, 403, 404]) await assert.rejects(io.readFile(`${origin}/${status}`));
  assert.equal(requests.length, 4);
});

test("Retry-After is waited for, unless it is longer than the timeout", async (t) => {
  const waits = skipWaits(t);
  const asked = ["7", "61"];
  const { origin } = await serve(t, (_, response) => response.writeHead(429, { "retry-after": asked.shift() }).end());
  await assert.rejects(io.readFile(origin), {
    code: "UNAVAILABLE",
    message: /wait of 61000 ms, but timeoutMs is 60000/,
  });
  assert.deepEqual(waits, [7000]);
});

test("Retry-After may be a date by the server's clock, or rubbish", () => {
  const waitFor = (value) => requestedWaitMs((name) => (name === "date" ? "Wed, 01 Jan 2020 00:00:00 GMT" : value));
  const values = ["Wed, 01 Jan 2020 00:00:09 GMT", "Tue, 31 Dec 2019 00:00:00 GMT", "soon", "-1", "", null];
  assert.deepEqual(values.map(waitFor), [9000, 0, 0, 0, 0, 0]);
});

test("a signal ends a wait, and its timer", async () => {
  const timers = () => process.getActiveResourcesInfo().filter((kind) => kind === "Timeout").length;
  const before = timers();
  const controller = new AbortController();
  const failing = async () => {
    setImmediate(() => controller.abort());
    throw new TransientError("UNAVAILABLE", "busy", { retryAfterMs: 1e9 });
  };
  const policy = { retries: 1, longestWaitMs: 1e9, signal: controller.signal };
  assert.equal(await statusOf(retrying(policy, failing)), "CANCELLED");
  assert.equal(timers(), before);
});

test("a body that keeps breaking off is continued where it stopped", async (t) => {
  skipWaits(t);
  const { origin, requests } = await serve(t, (request, response) => sendRange(request, cutAfter(90, response), BYTES));
  const reports = [];
  assert.deepEqual(await io.readFile(origin, { onProgress: ({ loaded }) => reports.push(loaded) }), BYTES);
  assert.deepEqual(
    reports,
    reports.toSorted((a, b) => a - b),
  );
  assert.equal(reports.at(-1), 1000);
  assert.ok(requests.length >= 12);
  assert.deepEqual(await (await io.openReader(origin)).read(100, 800), BYTES.subarray(100, 900));
});

test("a body that breaks off is never completed from another version", async (t) => {
  skipWaits(t);
  for (const [etags, expected] of [
    [[{ etag: '"1"' }, { etag: '"2"' }], "ABORTED"],
    [[{}, {}], BYTES.toReversed()],
  ]) {
    const { origin, requests } = await serve(t, (request, response) =>
      requests.length === 1
        ? sendRange(request, cutAfter(500, response), BYTES, etags[0])
        : sendRange(request, response, BYTES.toReversed(), etags[1]),
    );
    assert.deepEqual(await io.readFile(origin).catch(({ code }) => code), expected);
  }
});

test("a connection that always breaks is an error, not a short file", async (t) => {
  skipWaits(t);
  for (const headers of [{}, { etag: '"1"' }]) {
    const { origin } = await serve(t, (request, response) => sendWhole(request, cutAfter(9, response), BYTES, headers));
    assert.equal(await statusOf(io.readFile(origin)), "UNAVAILABLE");
  }
});
