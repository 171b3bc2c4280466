// The filesystem behind `s3://`. It connects on first use, and again once the settings have been replaced.

import type { Filesystem } from "./filesystem.ts";
import { createObjectFilesystem, routeByBucket } from "./object-filesystem.ts";
import { connectToS3, type S3Connection } from "./s3-client.ts";
import type { S3Settings } from "./s3-options.ts";
import { createS3Store } from "./s3-store.ts";

export function createS3Filesystem(currentSettings: () => S3Settings): Filesystem {
  let connected: { readonly settings: S3Settings; readonly connection: S3Connection } | undefined;
  return createObjectFilesystem(
    routeByBucket((bucket) => {
      const settings = currentSettings();
      if (connected?.settings !== settings) connected = { settings, connection: connectToS3(settings) };
      return createS3Store(connected.connection, bucket);
    }),
  );
}
