// A browser cannot load the package that `s3://` needs, so its bundle is spared the code that would use it.

import { unimplemented } from "../core/errors.ts";
import { type Filesystem, NO_LIFECYCLE } from "./filesystem.ts";
import type { S3Settings } from "./s3-options.ts";

export function createS3Filesystem(_currentSettings: () => S3Settings): Filesystem {
  return {
    ...NO_LIFECYCLE,
    init() {
      throw unimplemented("s3:// needs the package @aws-sdk/client-s3, which does not run in a browser.");
    },
  };
}
