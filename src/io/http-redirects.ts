// Follows redirects one at a time, so that each URL gets only the headers that the user chose for it.

import { invalidArgument, MillraceError, permissionDenied, unimplemented } from "../core/errors.ts";
import { connectionError } from "./retry.ts";

/** As in the Fetch standard. */
const MOST_REDIRECTS = 20;
const REDIRECTS = [301, 302, 303, 307, 308];

export interface Journey {
  /** Such as `0-99`. */
  range: string | undefined;
  headersFor(url: URL): Headers;
  signal: AbortSignal;
  /** Limits the wait for one server's answer. */
  receive(answer: Promise<Response>): Promise<Response>;
}

function send(url: URL, extra: Headers, journey: Journey, init: RequestInit): Promise<Response> {
  const { range, signal, receive } = journey;
  const headers = new Headers(extra);
  if (range) headers.set("range", `bytes=${range}`);
  return receive(fetch(url, { ...init, headers, signal }).catch((cause) => Promise.reject(connectionError(cause))));
}

/** No message here shows more of a URL than its origin, since a redirect often leads to a signed one. */
function checkTarget(from: URL, location: string): URL {
  if (!URL.canParse(location, from)) throw new MillraceError("UNAVAILABLE", "the server redirects to an invalid URL");
  const to = new URL(location, from);
  if (to.protocol !== "https:" && to.protocol !== from.protocol) {
    throw permissionDenied(`a redirect from ${from.protocol} to ${to.protocol} is not followed`);
  }
  if (to.username || to.password) {
    throw permissionDenied(`the server redirects to a URL on ${to.origin} that holds a user name or password`);
  }
  return to;
}

/** A browser removes Authorization, and no other header, when a redirect leaves the origin. */
const staysOnOrigin = (name: string): boolean => name === "authorization";

function namesIn(headers: Headers): string[] {
  const names: string[] = [];
  headers.forEach((_, name) => void names.push(name));
  return names;
}

/** A page is not told where a redirect leads. It can only have the browser follow, where that gives nothing away. */
async function followUnseen(url: URL, extra: Headers, journey: Journey): Promise<Response> {
  const exposed = namesIn(extra).filter((name) => !staysOnOrigin(name));
  if (exposed.length === 0) return send(url, extra, journey, { redirect: "follow" });
  const refusal = (options?: ErrorOptions): MillraceError =>
    unimplemented(
      `the server redirects, and a browser would pass ${exposed.join(", ")} on to whatever host it names. ` +
        "Use the final URL, or an Authorization header.",
      options,
    );
  if (url.origin !== globalThis.location?.origin) throw refusal();
  try {
    // In this mode a redirect to another origin fails before anything is sent there.
    return await send(url, extra, journey, { redirect: "follow", mode: "same-origin" });
  } catch (cause) {
    throw cause instanceof MillraceError && cause.code === "UNAVAILABLE" ? refusal({ cause }) : cause;
  }
}

/** Gives the first answer that is not a redirect. */
export async function fetchFollowing(start: URL, journey: Journey): Promise<Response> {
  if (start.username || start.password) {
    throw invalidArgument("a URL cannot hold a user name or password; send an Authorization header with configureHttp");
  }
  let url = start;
  for (let redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
    const extra = journey.headersFor(url);
    // With nothing to give away, a page saves the request that would only find out that there is a redirect.
    const isCarefree = globalThis.location !== undefined && namesIn(extra).length === 0;
    let response = await send(url, extra, journey, { redirect: isCarefree ? "follow" : "manual" });
    if (response.type === "opaqueredirect") response = await followUnseen(url, extra, journey);

    let location = REDIRECTS.includes(response.status) ? response.headers.get("location") : null;
    // Where the browser has led us, other headers may be due.
    if (response.redirected && namesIn(journey.headersFor(new URL(response.url))).length > 0) location = response.url;
    if (location === null) return response;
    response.body?.cancel().catch(() => {});
    url = checkTarget(url, location);
  }
  throw new MillraceError("UNAVAILABLE", `the server redirects more than ${MOST_REDIRECTS} times`);
}
