// One GET request, with status codes for its failures. The timeout limits silence, not the length of a download.

import { type ErrorCode, invalidArgument, MillraceError, messageOf } from "../core/errors.ts";
import { checkOptions } from "../core/options.ts";
import { throwIfAborted } from "../core/task.ts";
import { waitAtMost } from "./failures.ts";
import { checkTimeout, DEFAULT_TIMEOUT_MS } from "./settings.ts";

/** Settings for reading `http://` and `https://` URLs. */
export interface HttpOptions {
  /** How long a server may stay silent, before its answer or in the middle of it. Default: 60,000. */
  timeoutMs?: number;
  /** Gives the extra headers for a request. It is told the URL, so that a token goes only to its own host. */
  headers?: (url: URL) => Record<string, string> | undefined;
}

let settings: HttpOptions = {};

/** Sets how `http://` and `https://` URLs are read from now on. Options that are left out return to their defaults. */
export function configureHttp(options: HttpOptions = {}): void {
  checkOptions("configureHttp", options, ["timeoutMs", "headers"]);
  checkTimeout("configureHttp", options);
  settings = { ...options };
}

export const PARTIAL_CONTENT = 206;
export const RANGE_NOT_SATISFIABLE = 416;

const STATUSES: Record<number, ErrorCode> = {
  401: "UNAUTHENTICATED",
  403: "PERMISSION_DENIED",
  404: "NOT_FOUND",
  408: "DEADLINE_EXCEEDED",
  410: "NOT_FOUND",
  429: "UNAVAILABLE",
  504: "DEADLINE_EXCEEDED",
};

function statusError({ status, statusText }: Response): MillraceError {
  const code = STATUSES[status] ?? (status >= 500 ? "UNAVAILABLE" : "UNKNOWN");
  return new MillraceError(code, `the server answered ${status} ${statusText}`.trimEnd());
}

function networkError(cause: unknown): never {
  // Node says only "fetch failed", and keeps the reason one level down.
  const reason = cause instanceof Error && cause.cause instanceof Error ? cause.cause : cause;
  throw new MillraceError("UNAVAILABLE", `the request failed: ${messageOf(reason) || messageOf(cause)}`, { cause });
}

function headersFor(url: URL, range: string | undefined): Headers {
  if (url.username || url.password) {
    throw invalidArgument("a URL cannot hold a user name or password; send an Authorization header with configureHttp");
  }
  const extra = settings.headers?.(url);
  try {
    const headers = new Headers(extra);
    if (range) headers.set("range", `bytes=${range}`);
    return headers;
  } catch {
    throw invalidArgument("the headers function given to configureHttp returned an invalid header");
  }
}

export interface Answer {
  status: number;
  headers: Headers;
  /** The body's length, if the headers tell it for certain. */
  length: number | undefined;
  /** Whether the body was compressed for the journey, so that ranges and lengths count other bytes than ours. */
  compressed: boolean;
  /** The body, decompressed. */
  chunks: AsyncIterable<Uint8Array>;
}

export interface RequestOptions {
  /** Such as `0-99`. */
  range?: string;
  signal?: AbortSignal;
}

/** Makes a request and lets `use` read as much of the answer as it needs. */
export async function request<T>(
  url: string,
  { range, signal }: RequestOptions,
  use: (answer: Answer) => Promise<T>,
): Promise<T> {
  throwIfAborted(signal);
  const { timeoutMs = DEFAULT_TIMEOUT_MS } = settings;
  const receive = <Part>(part: Promise<Part>) => waitAtMost(part.catch(networkError), timeoutMs, signal);
  const connection = new AbortController();

  async function* chunksOf({ body }: Response): AsyncIterable<Uint8Array> {
    const reader = body?.getReader();
    while (reader) {
      const { done, value } = await receive(reader.read());
      if (done) return;
      yield value;
    }
  }

  try {
    const response = await receive(fetch(url, { headers: headersFor(new URL(url), range), signal: connection.signal }));
    const { ok, status, headers, type } = response;
    if (!ok && !(range && status === RANGE_NOT_SATISFIABLE)) throw statusError(response);
    const compressed = (headers.get("content-encoding") ?? "identity") !== "identity";
    const declared = headers.get("content-length") ?? "";
    // A page is not shown the Content-Encoding of another origin's answer, so it cannot trust the length.
    const length = /^\d+$/.test(declared) && !compressed && type !== "cors" ? Number(declared) : undefined;
    return await use({ status, headers, length, compressed, chunks: chunksOf(response) });
  } finally {
    connection.abort();
  }
}
