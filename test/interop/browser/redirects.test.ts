// A page is not told where a redirect leads, and still the headers of `configureHttp` must stay with their host.

import assert from "node:assert/strict";
import { test } from "node:test";
import { buildSync } from "esbuild";
import { sendRange, serve } from "../../io/http-server.ts";
import { launchChromium } from "./support.ts";

const PROGRAM = `
import { configureHttp } from "./src/io/http-request.ts";
import * as io from "./src/io/index.ts";

globalThis.read = async ([url, headersByOrigin]) => {
  configureHttp({ headers: ({ origin }) => headersByOrigin[origin] });
  try {
    return new TextDecoder().decode(await (await io.openReader(url)).read(1, 3));
  } catch (error) {
    return error.code;
  }
};
`;

const CORS = {
  "access-control-allow-origin": "*",
  "access-control-allow-headers": "authorization, x-key, range",
  "access-control-expose-headers": "content-range, etag",
  "cache-control": "no-store",
};

/** Serves a page and a file, and redirects `/go?URL`. It lets any page send it any header, as a thief would. */
function serveHost(t) {
  return serve(t, (request, response) => {
    const [path, location] = request.url.split("?");
    if (request.method === "OPTIONS") response.writeHead(204, CORS).end();
    else if (path === "/go") response.writeHead(302, { ...CORS, location }).end();
    else if (path === "/file") sendRange(request, response, Buffer.from("weights"), { ...CORS, etag: '"1"' });
    else response.writeHead(200, { "content-type": "text/html" }).end('<link rel="icon" href="data:,">');
  });
}

test("in a browser, headers do not follow a redirect to another origin", async (t) => {
  const [home, models, other] = [await serveHost(t), await serveHost(t), await serveHost(t)];
  const page = await (await launchChromium()).newPage();
  await page.goto(home.origin);
  const stdin = { contents: PROGRAM, resolveDir: "." };
  const bundle = buildSync({ stdin, bundle: true, write: false, conditions: ["millrace-source"], format: "esm" });
  await page.addScriptTag({ type: "module", content: bundle.outputFiles[0].text });
  await page.waitForFunction(() => globalThis.read);
  const read = (from, to, headers) =>
    page.evaluate((given) => globalThis.read(given), [`${from.origin}/go?${to.origin}/file`, headers]);
  const lastHeaders = ({ requests }) => requests.at(-1).headers;

  for (const own of [home, models]) {
    assert.equal(await read(own, other, {}), "eig");
    assert.equal(await read(own, other, { [own.origin]: { "x-key": "secret" } }), "UNIMPLEMENTED");
    assert.equal(await read(own, other, { [own.origin]: { authorization: "secret" } }), "eig");
    assert.equal(lastHeaders(own).authorization, "secret");
    assert.equal(await read(own, other, { [other.origin]: { "x-key": "its own" } }), "eig");
    assert.equal(lastHeaders(other)["x-key"], "its own");
  }
  assert.equal(await read(home, home, { [home.origin]: { "x-key": "secret" } }), "eig");
  assert.equal(lastHeaders(home)["x-key"], "secret");
  assert.equal(await read(home, home, { [home.origin]: { cookie: "a=1" } }), "INVALID_ARGUMENT");
  assert.doesNotMatch(JSON.stringify(other.requests), /secret/);
});
