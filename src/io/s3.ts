// `s3://BUCKET/KEY`, for Amazon S3 and the stores that imitate it.

import { invalidArgument } from "../core/errors.ts";
import { checkOptions } from "../core/options.ts";
import { createOpenDalFilesystem, routeByBucket } from "./opendal.ts";
import { checkTimeout, DEFAULT_TIMEOUT_MS } from "./settings.ts";

/** Settings for `s3://` URIs. */
export interface S3Options {
  /** The URL of a store other than Amazon's. */
  endpoint?: string;
  /** Default: the region that `loadConfig` finds, or `us-east-1` when that is off. */
  region?: string;
  /** It goes with `secretAccessKey`. */
  accessKeyId?: string;
  /** The secret of that key. */
  secretAccessKey?: string;
  /** For temporary credentials. */
  sessionToken?: string;
  /** Sends unsigned requests, for public buckets. */
  anonymous?: boolean;
  /** Reads the `AWS_*` environment variables and `~/.aws`. Default: true, unless keys or `anonymous` are given. */
  loadConfig?: boolean;
  /** Asks the EC2 metadata service for the machine's credentials. Default: false. */
  instanceMetadata?: boolean;
  /** How long one request may take. A request moves at most 8 MiB. Default: 60,000. */
  timeoutMs?: number;
}

/** The configuration of OpenDAL's S3 service. */
export function s3Config(options: S3Options, bucket: string): Record<string, string> {
  const { anonymous = false, instanceMetadata = false } = options;
  const loadConfig = options.loadConfig ?? !(anonymous || options.accessKeyId);
  const config = {
    bucket,
    endpoint: options.endpoint,
    region: options.region ?? (loadConfig ? undefined : "us-east-1"),
    access_key_id: options.accessKeyId,
    secret_access_key: options.secretAccessKey,
    session_token: options.sessionToken,
    allow_anonymous: anonymous,
    disable_config_load: !loadConfig,
    disable_ec2_metadata: !instanceMetadata,
  };
  const given = Object.entries(config).filter(([, value]) => value !== undefined);
  return Object.fromEntries(given.map(([key, value]) => [key, String(value)]));
}

function routeWith(options: S3Options): ReturnType<typeof routeByBucket> {
  const { timeoutMs = DEFAULT_TIMEOUT_MS } = options;
  return routeByBucket((bucket) => ({ service: "s3", config: s3Config(options, bucket), timeoutMs }));
}

let route = routeWith({});

/**
 * Sets how `s3://` URIs are reached from now on. Options that are left out return to their defaults.
 * Using such a URI needs the package `opendal`.
 */
export function configureS3(options: S3Options = {}): void {
  checkOptions("configureS3", options, [
    "endpoint",
    "region",
    "accessKeyId",
    "secretAccessKey",
    "sessionToken",
    "anonymous",
    "loadConfig",
    "instanceMetadata",
    "timeoutMs",
  ]);
  checkTimeout("configureS3", options);
  if (!options.accessKeyId !== !options.secretAccessKey) {
    throw invalidArgument("configureS3: accessKeyId and secretAccessKey must be given together.");
  }
  route = routeWith({ ...options });
}

export const s3Filesystem = createOpenDalFilesystem((segments) => route(segments));
