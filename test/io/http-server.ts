// A loopback web server, and the habits of real ones.

import { once } from "node:events";
import { createServer } from "node:http";
import { gzipSync } from "node:zlib";

/** Serves `handle` until the test or suite that owns `hooks` ends. `requests` records what was asked. */
export async function serve(hooks, handle) {
  const requests = [];
  const server = createServer((request, response) => {
    requests.push({ method: request.method, url: request.url, headers: request.headers });
    handle(request, response);
  });
  hooks.after(() => {
    server.closeAllConnections();
    server.close();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { origin: `http://127.0.0.1:${server.address().port}`, requests };
}

export function sendWhole(_request, response, bytes, headers = {}) {
  response.writeHead(200, { "content-length": bytes.length, ...headers }).end(bytes);
}

export function sendRange(request, response, bytes, headers = { etag: '"1"' }, limit = Infinity) {
  const range = /^bytes=(\d+)-(\d+)$/.exec(request.headers.range ?? "");
  if (!range) return sendWhole(request, response, bytes, headers);
  const start = Number(range[1]);
  if (start >= bytes.length) return response.writeHead(416, { "content-range": `bytes */${bytes.length}` }).end();
  const part = bytes.subarray(start, Math.min(Number(range[2]) + 1, start + limit));
  const place = `bytes ${start}-${start + part.length - 1}/${bytes.length}`;
  response.writeHead(206, { "content-range": place, "content-length": part.length, ...headers }).end(part);
}

const GZIP = { "content-encoding": "gzip" };
const gzip = (bytes) => gzipSync(bytes, { level: 0 });

export const HABITS = {
  "grants ranges": sendRange,
  "ignores ranges": sendWhole,
  "shortens ranges": (request, response, bytes) => sendRange(request, response, bytes, undefined, 3_000_000),
  "grants only the first range": (request, response, bytes) =>
    (request.headers.range === "bytes=0-0" ? sendRange : sendWhole)(request, response, bytes, { etag: '"1"' }),
  "tells no version": (request, response, bytes) => sendRange(request, response, bytes, {}),
  "tells no length": (_request, response, bytes) => {
    response.write(bytes);
    response.end();
  },
  compresses: (request, response, bytes) => sendWhole(request, response, gzip(bytes), GZIP),
  "grants ranges of compressed files": (request, response, bytes) => sendRange(request, response, gzip(bytes), GZIP),
};

/** Serves the map `files` with `send`. Like many real servers, it refuses HEAD. */
export function serveFiles(hooks, files, send) {
  return serve(hooks, (request, response) => {
    const bytes = files.get(decodeURIComponent(request.url.split("?")[0]));
    if (request.method !== "GET") response.writeHead(405).end();
    else if (!bytes) response.writeHead(404).end();
    else send(request, response, bytes);
  });
}
