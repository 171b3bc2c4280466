// Serves a fixed set of files on the loopback interface.

import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { extname } from "node:path";

/** The contents of each path, such as `/index.html`. */
export type Site = ReadonlyMap<string, Uint8Array | string>;

export interface ServerOptions {
  /** By default any free one. */
  readonly port?: number;
  /** Whether pages are cross-origin isolated, which lets them have threads. */
  readonly isIsolated: boolean;
}

const CONTENT_TYPES: Record<string, string> = {
  ".html": "text/html; charset=utf-8",
  ".css": "text/css",
  ".js": "text/javascript",
};
const ISOLATION = { "Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp" };

export async function serveSite(site: Site, options: ServerOptions): Promise<{ url: string; close(): void }> {
  const server = createServer(({ url = "/" }, response) => {
    const path = url === "/" ? "/index.html" : url;
    const type = CONTENT_TYPES[extname(path)] ?? "application/octet-stream";
    response.writeHead(site.has(path) ? 200 : 404, { "Content-Type": type, ...(options.isIsolated && ISOLATION) });
    response.end(site.get(path));
  });
  await once(server.listen(options.port ?? 0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/`,
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}
