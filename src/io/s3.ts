// `s3://BUCKET/KEY`, for Amazon S3 and the stores that imitate it.

import { createS3Filesystem } from "#platform-files";
import { checkNoSurplus } from "../core/options.ts";
import { DEFAULT_S3_SETTINGS, type S3Options, toS3Settings } from "./s3-options.ts";
import { refuseStrings } from "./settings.ts";

export type { S3Options };

let settings = DEFAULT_S3_SETTINGS;

/**
 * Sets how `s3://` URIs are reached from now on. Options that are left out return to their defaults.
 * Using such a URI needs the package `@aws-sdk/client-s3`.
 */
export function configureS3(options: S3Options = {}, ...surplus: []): void {
  refuseStrings("configureS3", [options, ...surplus]);
  checkNoSurplus("configureS3", surplus);
  settings = toS3Settings(options);
}

export const s3Filesystem = createS3Filesystem(() => settings);
