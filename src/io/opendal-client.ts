// Calls into OpenDAL, with our status codes, a timeout and cancellation.

import type { Operator } from "opendal";
import { loadOptionalPeer } from "#optional-peer";
import { type ErrorCode, invalidArgument, locate, MillraceError, messageOf } from "../core/errors.ts";
import { throwIfAborted } from "../core/task.ts";
import { parentIsAFile, waitAtMost } from "./failures.ts";

/** Later releases need glibc 2.38, which Debian 12 and Ubuntu 22.04 lack. */
const OPENDAL_VERSION = "0.49.2";

interface OpenDalModule {
  Operator: typeof Operator;
  layers: { RetryLayer: typeof import("opendal").RetryLayer };
}

export interface ServiceSettings {
  service: string;
  config: Record<string, string>;
  timeoutMs: number;
}

const KINDS: Record<string, ErrorCode> = {
  NotFound: "NOT_FOUND",
  AlreadyExists: "ALREADY_EXISTS",
  PermissionDenied: "PERMISSION_DENIED",
  ConfigInvalid: "INVALID_ARGUMENT",
  Unsupported: "UNIMPLEMENTED",
  IsADirectory: "FAILED_PRECONDITION",
  NotADirectory: "FAILED_PRECONDITION",
  IsSameFile: "FAILED_PRECONDITION",
  RateLimited: "UNAVAILABLE",
  ConditionNotMatch: "ABORTED",
  RangeNotSatisfied: "OUT_OF_RANGE",
};

/** OpenDAL tells a failure's kind only in text: "Kind (permanent) at operation, context: { ... } => reason". */
function translateError(cause: unknown): MillraceError {
  const text = messageOf(cause);
  const [, kind = "Failure", persistence] = /^(\w+) \((\w+)\)/.exec(text) ?? [];
  const arrow = text.indexOf(" => ");
  // The context is left out: it is long, and it repeats the server's headers.
  const reason = arrow < 0 ? (/status: \d+/.exec(text)?.[0] ?? text) : text.slice(arrow + 4);
  const error = (code: ErrorCode) => new MillraceError(code, `${kind}: ${reason}`, { cause });
  if (/^not a directory/i.test(reason)) return parentIsAFile();
  // OpenDAL's own advice here names a Rust function.
  if (/^region is missing/.test(reason)) return invalidArgument("no region is set; pass the option region", { cause });
  if (/NoSuchBucket/.test(reason)) return error("NOT_FOUND");
  if (/no space left|quota ?exceeded|StorageFull|EntityTooLarge/i.test(reason) || /status: 507/.test(text)) {
    return error("RESOURCE_EXHAUSTED");
  }
  return error(
    KINDS[kind] ?? (persistence === "temporary" || persistence === "persistent" ? "UNAVAILABLE" : "UNKNOWN"),
  );
}

export interface Client {
  readonly operator: Operator;
  call<T>(start: (operator: Operator) => Promise<T>, signal?: AbortSignal): Promise<T>;
}

function createOperator({ service, config }: ServiceSettings): Operator {
  const opendal = loadOptionalPeer<OpenDalModule>("opendal", OPENDAL_VERSION, `The storage service "${service}"`);
  const retries = new opendal.layers.RetryLayer();
  retries.maxTimes = 3;
  retries.minDelay = 100;
  try {
    return new opendal.Operator(service, config).layer(retries.build());
  } catch (error) {
    throw locate(translateError(error), `OpenDAL service "${service}"`);
  }
}

export function connect(settings: ServiceSettings): Client {
  const operator = createOperator(settings);
  return {
    operator,
    async call(start, signal) {
      throwIfAborted(signal);
      const work = start(operator).catch((error) => Promise.reject(translateError(error)));
      return waitAtMost(work, settings.timeoutMs, signal);
    },
  };
}
