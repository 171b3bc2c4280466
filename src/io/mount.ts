// Gives any OpenDAL service a URI scheme.

import { invalidArgument, locating } from "../core/errors.ts";
import { isPlainObject } from "../core/nest.ts";
import { checkOptions } from "../core/options.ts";
import { createOpenDalFilesystem, routeByBucket, routeToOneStore } from "./opendal.ts";
import type { ServiceSettings } from "./opendal-client.ts";
import { registerFilesystem, unregisterFilesystem } from "./registry.ts";
import { checkTimeout, DEFAULT_TIMEOUT_MS } from "./settings.ts";

/** The service that `mountOpenDal` mounts. */
export interface OpenDalOptions {
  /** OpenDAL's name for it, such as `"gcs"`, `"azblob"` or `"memory"`. */
  service: string;
  /**
   * Its configuration, under OpenDAL's keys. With an object, `scheme://a/b` is the key `a/b`. With a function, it is
   * the key `b` in the store that the function configures for `a`.
   */
  config?: Record<string, string> | ((bucket: string) => Record<string, string>);
  /** How long one request may take. A request moves at most 8 MiB. Default: 60,000. */
  timeoutMs?: number;
}

/**
 * Serves URIs that start with `scheme://` from an OpenDAL service, and returns the function that unmounts it.
 * It needs the package `opendal`.
 *
 * @example
 * tf.mountOpenDal("gs", { service: "gcs", config: (bucket) => ({ bucket }) });
 */
export function mountOpenDal(scheme: string, options: OpenDalOptions): () => Promise<void> {
  checkOptions("mountOpenDal", options, ["service", "config", "timeoutMs"]);
  checkTimeout("mountOpenDal", options);
  const { service, config = {}, timeoutMs = DEFAULT_TIMEOUT_MS } = options;

  function settingsWith(config: Record<string, string>): ServiceSettings {
    const [wrongKey] = Object.entries(Object(config)).find(([, value]) => typeof value !== "string") ?? [];
    if (wrongKey !== undefined) throw invalidArgument(`config.${wrongKey} must be a string.`);
    return { service, config, timeoutMs };
  }

  locating(`mountOpenDal("${scheme}")`, () => {
    if (!service) throw invalidArgument("the option service is required.");
    if (typeof config !== "function" && !isPlainObject(config)) {
      throw invalidArgument("config must be an object or a function.");
    }
    const route =
      typeof config === "function"
        ? routeByBucket((bucket) => settingsWith(config(bucket)))
        : routeToOneStore(settingsWith(config));
    registerFilesystem(scheme, createOpenDalFilesystem(route));
  });
  let unmounting: Promise<void> | undefined;
  return () => {
    unmounting ??= unregisterFilesystem(scheme);
    return unmounting;
  };
}
