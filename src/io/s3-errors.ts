// Status codes for the SDK's errors. The errors themselves are not kept as causes, because S3 repeats the request in
// some of them, session token included.

import { type ErrorCode, invalidArgument, MillraceError, messageOf } from "../core/errors.ts";
import { connectionError, requestedWaitMs, statusError, TransientError } from "./retry.ts";

interface SdkError {
  /** S3's own name for the failure. The answer to a HEAD has none. */
  Code?: string;
  /** The region that S3 expected. */
  Region?: string;
  /** Node's name for a socket's failure. */
  code?: string;
  $metadata?: { clockSkewCorrected?: boolean };
  $response?: { statusCode: number; headers: Record<string, string> };
}

const CODES: Record<string, ErrorCode> = {
  ExpiredToken: "UNAUTHENTICATED",
  InvalidToken: "UNAUTHENTICATED",
  InvalidTokenId: "UNAUTHENTICATED",
  TokenRefreshRequired: "UNAUTHENTICATED",
  NotImplemented: "UNIMPLEMENTED",
  EntityTooLarge: "RESOURCE_EXHAUSTED",
  QuotaExceeded: "RESOURCE_EXHAUSTED",
};

const STATUSES: Record<number, ErrorCode> = {
  400: "INVALID_ARGUMENT",
  409: "ABORTED",
  412: "ABORTED",
  416: "ABORTED",
  501: "UNIMPLEMENTED",
  507: "RESOURCE_EXHAUSTED",
};

/** Failures that may pass although their status does not say so. S3 can report the last two under a 200. */
const PASSING = ["RequestTimeout", "SlowDown", "InternalError"];
const WRONG_REGION = ["PermanentRedirect", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException"];

export function translateS3Error(error: unknown): MillraceError {
  if (error instanceof MillraceError) return error;
  const { Code: name = "", Region, code, $metadata, $response }: SdkError = Object(error);
  const [reason] = messageOf(error).split("\n");
  // An answer whose body broke off has both a status and a socket's failure.
  if (code && !name) return connectionError(Object.assign(new Error(reason), { code }));
  if (!$response) return invalidArgument(`the request could not be made: ${reason}`);

  const { statusCode: status, headers } = $response;
  const message = `the store answered ${status}${name ? ` ${name}: ${reason}` : ""}`;
  const region = headers["x-amz-bucket-region"] ?? Region;
  if (status === 301 || status === 307 || (WRONG_REGION.includes(name) && region)) {
    const place = region ? `the region ${region}` : "another region";
    return invalidArgument(`the bucket is in ${place}. Give that to configureS3, or set AWS_REGION (${message})`);
  }
  if (PASSING.includes(name) || $metadata?.clockSkewCorrected) return new TransientError("UNAVAILABLE", message);
  const known = CODES[name] ?? STATUSES[status];
  if (known) return new MillraceError(known, message);
  return statusError(
    status,
    message,
    requestedWaitMs((header) => headers[header]),
  );
}
