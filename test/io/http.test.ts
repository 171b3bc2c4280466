import assert from "node:assert/strict";
import { afterEach, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { configureHttp } from "../../src/io/http-request.ts";
import * as io from "../../src/io/index.ts";
import { sendRange, sendWhole, serve } from "./http-server.ts";
import { pattern, statusOf } from "./support.ts";

const BYTES = pattern(1000);

afterEach(() => configureHttp());

test("a read fetches only its range, and keeps the query", async (t) => {
  const { origin, requests } = await serve(t, (request, response) => sendRange(request, response, BYTES));
  const reader = await io.openReader(io.joinPath(`${origin}/model?key=a%2Fb`, "weights #1"));
  assert.deepEqual(await reader.read(100, 50), BYTES.subarray(100, 150));
  assert.deepEqual(
    requests.map(({ url, headers }) => `${url} ${headers.range}`),
    ["/model/weights%20%231?key=a%2Fb bytes=0-0", "/model/weights%20%231?key=a%2Fb bytes=100-149"],
  );
});

test("a server that ignores ranges is asked once", async (t) => {
  const { origin, requests } = await serve(t, (request, response) => sendWhole(request, response, BYTES));
  const reader = await io.openReader(`${origin}/weights`);
  for (const offset of [900, 0, 500]) assert.deepEqual(await reader.read(offset, 9), BYTES.slice(offset, offset + 9));
  assert.equal(requests.length, 1);
});

test("redirects are followed with the range", async (t) => {
  const { origin } = await serve(t, (request, response) =>
    request.url === "/old" ? response.writeHead(302, { location: "/new" }).end() : sendRange(request, response, BYTES),
  );
  assert.deepEqual(await (await io.openReader(`${origin}/old`)).read(5, 2), BYTES.subarray(5, 7));
});

test("HTTP statuses become status codes, and messages leave the query out", async (t) => {
  const { origin } = await serve(t, (request, response) =>
    response.writeHead(Number(request.url.slice(1, 4)), { "retry-after": 3600 }).end(),
  );
  const codes = { 401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 410: "NOT_FOUND", 503: "UNAVAILABLE" };
  for (const [status, code] of Object.entries(codes)) {
    const message = new RegExp(`^${origin}/${status}: the server answered ${status}`);
    await assert.rejects(io.readFile(`${origin}/${status}?token=secret`), { code, message });
  }
  assert.equal(await statusOf(io.exists(`${origin}/503`)), "UNAVAILABLE");
});

test("silence times out, before the answer or within it", async (t) => {
  const { origin } = await serve(t, (request, response) => request.url === "/stalls" && response.write("some"));
  assert.equal(await statusOf(io.readFile(`${origin}/mute`, { signal: AbortSignal.timeout(20) })), "DEADLINE_EXCEEDED");
  configureHttp({ timeoutMs: 100 });
  for (const name of ["mute", "stalls"]) {
    await assert.rejects(io.readFile(`${origin}/${name}`), { code: "DEADLINE_EXCEEDED", message: /100 ms/ });
  }
});

test("a slow download that keeps going does not time out", async (t) => {
  const { origin } = await serve(t, async (_request, response) => {
    for (let i = 0; i < 24; i++) {
      response.write("x");
      await sleep(50);
    }
    response.end();
  });
  configureHttp({ timeoutMs: 1000 });
  assert.equal(await io.readText(`${origin}/slow`), "x".repeat(24));
});

test("a file that changes between reads is ABORTED", async (t) => {
  let [bytes, etag] = [BYTES, '"1"'];
  const { origin } = await serve(t, (request, response) => sendRange(request, response, bytes, { etag }));
  const reader = await io.openReader(`${origin}/weights`);
  etag = '"2"';
  assert.equal(await statusOf(reader.read(0, 10)), "ABORTED");
  [bytes, etag] = [pattern(999), '"1"'];
  assert.equal(await statusOf(reader.read(0, 10)), "ABORTED");
});

test("without an ETag, a change shows in the time", async (t) => {
  let time = "Wed, 01 Jan 2020 00:00:00 GMT";
  const { origin } = await serve(t, (request, response) =>
    sendRange(request, response, BYTES, time ? { "last-modified": time } : {}),
  );
  const reader = await io.openReader(`${origin}/weights`);
  assert.deepEqual(await reader.read(5, 2), BYTES.subarray(5, 7));
  for (time of ["Wed, 01 Jan 2020 00:00:01 GMT", ""]) assert.equal(await statusOf(reader.read(0, 10)), "ABORTED");
});

test("a file whose change would not show is read in one request", async (t) => {
  const now = "Wed, 01 Jan 2020 00:00:00 GMT";
  for (const headers of [{}, { "last-modified": now, date: now }]) {
    let bytes = BYTES;
    const { origin } = await serve(t, (request, response) => sendRange(request, response, bytes, headers));
    const reader = await io.openReader(`${origin}/weights`);
    bytes = BYTES.toReversed();
    assert.deepEqual(await reader.read(500, 10), BYTES.subarray(500, 510));
  }
});

test("a range that starts in the wrong place is an error", async (t) => {
  const { origin } = await serve(t, (request, response) => {
    if (request.headers.range !== "bytes=0-0") request.headers.range = "bytes=20-29";
    sendRange(request, response, BYTES);
  });
  assert.equal(await statusOf((await io.openReader(`${origin}/weights`)).read(10, 10)), "UNAVAILABLE");
});

test("headers are chosen by URL", async (t) => {
  const { origin, requests } = await serve(t, (request, response) => sendWhole(request, response, BYTES));
  configureHttp({ headers: (url) => (url.pathname === "/private" ? { authorization: "Bearer x" } : undefined) });
  await io.readFile(`${origin}/private`);
  await io.readFile(`${origin}/public`);
  assert.deepEqual(
    requests.map(({ headers }) => headers.authorization),
    ["Bearer x", undefined],
  );
  await assert.rejects(io.readFile(origin.replace("//", "//me:secret@")), (error) => {
    return error.code === "INVALID_ARGUMENT" && !error.message.includes("secret");
  });
});

test("nothing can be written or listed", async (t) => {
  const { origin, requests } = await serve(t, (request, response) => sendWhole(request, response, BYTES));
  const url = `${origin}/model`;
  assert.deepEqual(io.capabilities(url), { atomicRename: false, list: false, write: false });
  for (const operation of [io.openWriter, io.listDirectory, io.createDirectories, io.deleteRecursively, io.glob]) {
    assert.equal(await statusOf(operation(url)), "UNIMPLEMENTED");
  }
  assert.equal(requests.length, 0);
  await io.copyFile(url, "ram://downloaded");
  assert.deepEqual(await io.readFile("ram://downloaded"), BYTES);
});

test("bad settings are refused", () => {
  for (const options of [{ timeout: 1 }, { timeoutMs: 0 }, { timeoutMs: 2 ** 31 }, { headers: {} }, null]) {
    assert.throws(() => configureHttp(options), { code: "INVALID_ARGUMENT" });
  }
});
