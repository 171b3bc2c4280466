import assert from "node:assert/strict";
import { afterEach, test } from "node:test";
import { inspect } from "node:util";
import { configureHttp } from "../../src/io/http-request.ts";
import * as io from "../../src/io/index.ts";
import { sendRange, serve } from "./http-server.ts";
import { pattern, statusOf } from "./support.ts";

const BYTES = pattern(1000);

afterEach(() => configureHttp());

const redirect = (response, location, status = 302) => response.writeHead(status, { location }).end();

async function assertRefusedDiscreetly(work, code, message) {
  const error = await work.catch((thrown) => thrown);
  assert.equal(error.code, code);
  assert.match(error.message, message);
  assert.doesNotMatch(inspect(error, { depth: null }), /hush/);
}

test("each hop gets the headers that are chosen for it", async (t) => {
  for (const status of [301, 302, 303, 307, 308]) {
    const own = await serve(t, (request, response) =>
      request.url === "/end" ? sendRange(request, response, BYTES) : redirect(response, other.origin, status),
    );
    const other = await serve(t, (_request, response) => redirect(response, `${own.origin}/end`, status));
    configureHttp({ headers: (url) => (url.origin === own.origin ? { "x-key": url.pathname } : { "x-other": "1" }) });
    assert.deepEqual(await (await io.openReader(`${own.origin}/start`)).read(5, 2), BYTES.subarray(5, 7));
    const seenBy = ({ requests }) => requests.map(({ headers }) => `${headers["x-key"]} ${headers["x-other"]}`);
    assert.deepEqual(seenBy(own), ["/start undefined", "/end undefined", "/end undefined"]);
    assert.deepEqual(seenBy(other), ["undefined 1"]);
  }
});

test("an open file stays with the one that a redirect first led to", async (t) => {
  let latest = "/1";
  const { origin } = await serve(t, (request, response) =>
    request.url === "/latest"
      ? redirect(response, latest)
      : sendRange(request, response, request.url === "/1" ? BYTES : BYTES.toReversed()),
  );
  const reader = await io.openReader(`${origin}/latest`);
  latest = "/2";
  assert.deepEqual(await reader.read(5, 2), BYTES.subarray(5, 7));
});

test("a signed URL that has expired is asked for again", async (t) => {
  let signed = "/file?signature=1";
  const { origin } = await serve(t, (request, response) => {
    if (request.url === "/start") return redirect(response, signed);
    return request.url === signed ? sendRange(request, response, BYTES) : response.writeHead(403).end();
  });
  const reader = await io.openReader(`${origin}/start`);
  signed = "/file?signature=2";
  assert.deepEqual(await reader.read(5, 2), BYTES.subarray(5, 7));
});

test("loops and unsafe targets are refused at once", async (t) => {
  let location = "";
  const { origin, requests } = await serve(t, (_request, response) => redirect(response, location));
  for (const [target, code, message, count] of [
    ["/again?hush", "UNAVAILABLE", /more than 20 times/, 21],
    [origin.replace("//", "//me:hush@"), "PERMISSION_DENIED", /user name or password/, 1],
    ["data:,hush", "PERMISSION_DENIED", /from http: to data:/, 1],
    ["http://[hush", "UNAVAILABLE", /invalid URL/, 1],
  ]) {
    location = target;
    await assertRefusedDiscreetly(io.readFile(`${origin}/a?hush`), code, message);
    assert.equal(requests.splice(0).length, count);
  }
});

test("a redirect may go from http to https, but not back", async (t) => {
  const targets = { "http://localhost/a": "https://localhost/b", "https://localhost/b": "http://localhost/c?hush" };
  const fetching = t.mock.method(globalThis, "fetch", async (url) => Response.redirect(targets[url]));
  await assertRefusedDiscreetly(io.readFile("http://localhost/a"), "PERMISSION_DENIED", /from https: to http:/);
  assert.equal(fetching.mock.callCount(), 2);
});

test("a URL that cannot be parsed is shown without its secrets", async () => {
  const reading = async () => io.readFile("http://me:hush/hush@localhost:99999/a?hush");
  await assertRefusedDiscreetly(reading(), "INVALID_ARGUMENT", /localhost:99999\/a" is not a valid URL/);
});

test("headers that would not be sent as given are refused", async (t) => {
  const { origin, requests } = await serve(t, (request, response) => sendRange(request, response, BYTES));
  const wrong = [
    Promise.resolve({}),
    "hush",
    { a: undefined },
    { a: "hush\nhush" },
    { Range: "hush" },
    { host: "hush" },
  ];
  for (const given of wrong) {
    configureHttp({ headers: () => given });
    await assertRefusedDiscreetly(io.readFile(origin), "INVALID_ARGUMENT", /headers function/);
  }
  assert.equal(requests.length, 0);
  configureHttp({ headers: () => new Headers({ cookie: "a=1" }) });
  assert.equal(await statusOf(io.readFile(origin)), "OK");
  assert.equal(requests[0].headers.cookie, "a=1");
});
