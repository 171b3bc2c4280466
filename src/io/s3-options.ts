// What users say about `s3://`. A combination in which an option would have no effect is refused.

import { invalidArgument } from "../core/errors.ts";
import { copyOptions } from "../core/options.ts";
import { is } from "../core/rules.ts";
import { DEFAULT_TIMEOUT_MS, TIMEOUT } from "./settings.ts";

/** Settings for `s3://` URIs. */
export interface S3Options {
  /** The URL of a store other than Amazon's. Default: the one that `loadConfig` finds, or else Amazon's. */
  endpoint?: string;
  /** Default: the region that `loadConfig` finds, or else `us-east-1`. */
  region?: string;
  /** It goes with `secretAccessKey`. */
  accessKeyId?: string;
  /** The secret of that key. */
  secretAccessKey?: string;
  /** For temporary credentials. It goes with the two keys. */
  sessionToken?: string;
  /** Sends unsigned requests, for public buckets. */
  anonymous?: boolean;
  /** Reads the `AWS_*` environment variables and `~/.aws`. Default: true, unless keys or `anonymous` are given. */
  loadConfig?: boolean;
  /** Asks the EC2 metadata service for the machine's credentials, if there are no others. Default: false. */
  instanceMetadata?: boolean;
  /** How long one request and its retries may take. A request moves at most 8 MiB. Default: 60,000. */
  timeoutMs?: number;
}

export interface S3Settings extends S3Options {
  loadConfig: boolean;
  timeoutMs: number;
}

/** What `toS3Settings` makes of no options. Written out, it lets a bundle that never configures S3 drop the checks. */
export const DEFAULT_S3_SETTINGS: S3Settings = { loadConfig: true, timeoutMs: DEFAULT_TIMEOUT_MS };

const OPTIONS = {
  endpoint: is.text,
  region: is.text,
  accessKeyId: is.text,
  secretAccessKey: is.text,
  sessionToken: is.text,
  anonymous: is.flag,
  loadConfig: is.flag,
  instanceMetadata: is.flag,
  timeoutMs: TIMEOUT,
};

const refusal = (reason: string) => invalidArgument(`configureS3: ${reason}.`);

/** A bare host means HTTPS. */
function endpointUrl(endpoint: string): string {
  const text = endpoint.includes("://") ? endpoint : `https://${endpoint}`;
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url && /^https?:$/.test(url.protocol) && url.href === url.origin + url.pathname) return url.href;
  throw refusal("endpoint must be an http:// or https:// URL with no user name, password or query");
}

export function toS3Settings(given: S3Options): S3Settings {
  const options = copyOptions("configureS3", given, OPTIONS);
  const { endpoint, region, accessKeyId, secretAccessKey, sessionToken, anonymous, instanceMetadata } = options;
  const [empty] = Object.entries(options).find(([, value]) => value === "") ?? [];
  if (empty) throw refusal(`${empty} is empty`);
  if (region && !/^[\w-]+$/.test(region)) throw refusal("region must be a name such as eu-west-1");
  if (!accessKeyId !== !secretAccessKey) throw refusal("accessKeyId and secretAccessKey must be given together");
  if (sessionToken && !accessKeyId) throw refusal("sessionToken needs accessKeyId and secretAccessKey");
  if ([accessKeyId, anonymous, instanceMetadata].filter(Boolean).length > 1) {
    throw refusal("give only one of keys, anonymous and instanceMetadata");
  }
  return {
    ...options,
    endpoint: endpoint && endpointUrl(endpoint),
    loadConfig: options.loadConfig ?? !(anonymous || accessKeyId),
    timeoutMs: options.timeoutMs ?? DEFAULT_TIMEOUT_MS,
  };
}
