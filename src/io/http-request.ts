// One GET request, with status codes for its failures. The timeout limits silence, not the length of a download.

import { invalidArgument } from "../core/errors.ts";
import { checkNoSurplus, copyOptions } from "../core/options.ts";
import { is } from "../core/rules.ts";
import { throwIfAborted } from "../core/task.ts";
import { waitAtMost } from "./failures.ts";
import { fetchFollowing } from "./http-redirects.ts";
import { connectionError, type RetryPolicy, requestedWaitMs, statusError } from "./retry.ts";
import { DEFAULT_TIMEOUT_MS, refuseStrings, TIMEOUT } from "./settings.ts";

/** Settings for reading `http://` and `https://` URLs. */
export interface HttpOptions {
  /** How long a server may stay silent, before its answer or within it, or ask us to wait. Default: 60,000. */
  timeoutMs?: number;
  /** Gives the extra headers for a request. It is asked again at each redirect, so a token stays with its host. */
  headers?: (url: URL) => Record<string, string> | undefined;
}

let settings: HttpOptions = {};

/** Sets how `http://` and `https://` URLs are read from now on. Options that are left out return to their defaults. */
export function configureHttp(options: HttpOptions = {}, ...surplus: []): void {
  refuseStrings("configureHttp", [options, ...surplus]);
  checkNoSurplus("configureHttp", surplus);
  const rules = { timeoutMs: TIMEOUT, headers: is.callback };
  settings = copyOptions("configureHttp", options, rules);
}

export const PARTIAL_CONTENT = 206;
export const RANGE_NOT_SATISFIABLE = 416;

/** Their waits come to between 3.1 and 4.7 seconds. */
const RETRIES = 5;

/** `fetch` would drop or replace these, or they would change which bytes arrive. */
const RESERVED_HEADERS = ["range", "host", "content-length", "connection", "transfer-encoding"];

/** No message here shows a header's value. */
function headersFor(url: URL): Headers {
  // The function gets a copy, so that it cannot change where the request goes.
  const given = settings.headers?.(new URL(url));
  if (given === undefined || given === null) return new Headers();
  const refuse = (what: string) => invalidArgument(`the headers function given to configureHttp returned ${what}`);
  if (given instanceof Promise) throw refuse("a promise, but must not be asynchronous");
  const [unset] = Object.entries(given).find(([, value]) => value === undefined || value === null) ?? [];
  if (unset !== undefined) throw refuse(`no value for the header ${unset}`);
  let headers: Headers;
  try {
    headers = new Headers(given);
  } catch {
    throw refuse("an invalid header");
  }
  // A browser leaves out of a request the headers that a page may not set, such as Cookie.
  const sent = new Request(url.origin, { headers }).headers;
  headers.forEach((_, name) => {
    if (RESERVED_HEADERS.includes(name) || !sent.has(name)) throw refuse(`the header ${name}, which cannot be set`);
  });
  return headers;
}

export interface HttpAnswer {
  /** Where the redirects ended. */
  url: string;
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

export function retryPolicy(signal: AbortSignal | undefined): RetryPolicy {
  return { retries: RETRIES, longestWaitMs: settings.timeoutMs ?? DEFAULT_TIMEOUT_MS, signal };
}

/** Makes a request, once, and lets `use` read as much of the answer as it needs. */
export async function request<T>(
  url: string,
  { range, signal }: RequestOptions,
  use: (answer: HttpAnswer) => Promise<T>,
): Promise<T> {
  throwIfAborted(signal);
  const { timeoutMs = DEFAULT_TIMEOUT_MS } = settings;
  const receive = <Part>(part: Promise<Part>) => waitAtMost(part, timeoutMs, signal);
  const connection = new AbortController();

  async function* chunksOf({ body }: Response): AsyncIterable<Uint8Array> {
    const reader = body?.getReader();
    while (reader) {
      const { done, value } = await receive(reader.read().catch((cause) => Promise.reject(connectionError(cause))));
      if (done) return;
      yield value;
    }
  }

  try {
    const response = await fetchFollowing(new URL(url), { range, headersFor, receive, signal: connection.signal });
    const { ok, status, statusText, headers, type } = response;
    if (!ok && !(range && status === RANGE_NOT_SATISFIABLE)) {
      const waitMs = requestedWaitMs((name) => headers.get(name));
      throw statusError(status, `the server answered ${status} ${statusText}`.trimEnd(), waitMs);
    }
    const compressed = (headers.get("content-encoding") ?? "identity") !== "identity";
    const declared = headers.get("content-length") ?? "";
    // A page is not shown the Content-Encoding of another origin's answer, so it cannot trust the length.
    const length = /^\d+$/.test(declared) && !compressed && type !== "cors" ? Number(declared) : undefined;
    return await use({ url: response.url || url, status, headers, length, compressed, chunks: chunksOf(response) });
  } finally {
    connection.abort();
  }
}
