// Gives any OpenDAL service a URI scheme.

import { getOrCreate } from "../core/arrays.ts";
import { invalidArgument, locating } from "../core/errors.ts";
import { isPlainObject } from "../core/nest.ts";
import { checkNoSurplus, checkOptions } from "../core/options.ts";
import { is } from "../core/rules.ts";
import { createObjectFilesystem, type Router, routeByBucket } from "./object-filesystem.ts";
import type { ObjectStore } from "./object-store.ts";
import { createOpenDalStore } from "./opendal-store.ts";
import { registerFilesystem, unregisterFilesystem } from "./registry.ts";
import { DEFAULT_TIMEOUT_MS, refuseStrings, TIMEOUT } from "./settings.ts";

/** The service that `mountOpenDal` mounts. */
export interface OpenDalOptions {
  /** OpenDAL's name for it, such as `"gcs"`, `"azblob"` or `"memory"`. */
  service: string;
  /**
   * Its configuration, under OpenDAL's keys. With an object, `scheme://a/b` is the key `a/b`. With a function, it is
   * the key `b` in the store that the function configures for `a`.
   */
  config?: Record<string, string> | ((bucket: string) => Record<string, string>);
  /** How long one request and its retries may take. A request moves at most 8 MiB. Default: 60,000. */
  timeoutMs?: number;
}

const MOST_STORES = 256;

function remembering(storeFor: (bucket: string) => ObjectStore): (bucket: string) => ObjectStore {
  const stores = new Map<string, ObjectStore>();
  return (bucket) => {
    if (stores.size === MOST_STORES && !stores.has(bucket)) stores.clear();
    return getOrCreate(stores, bucket, () => storeFor(bucket));
  };
}

/** For a service where the host of a URI is the first directory of the key. */
function routeToOneStore(store: ObjectStore): Router {
  return (segments) => ({ store, key: segments.join("/") });
}

function refusingTrimmedKeys(route: Router): Router {
  return (segments) => {
    const routed = route(segments);
    if (routed.key === routed.key.trim()) return routed;
    throw invalidArgument("a key cannot start or end with white space, as OpenDAL trims it");
  };
}

/**
 * Serves URIs that start with `scheme://` from an OpenDAL service, and returns the function that unmounts it.
 * It needs the package `opendal`.
 *
 * @example
 * tf.mountOpenDal("gs", { service: "gcs", config: (bucket) => ({ bucket }) });
 */
export function mountOpenDal(scheme: string, options: OpenDalOptions, ...surplus: []): () => Promise<void> {
  refuseStrings("mountOpenDal", [options, ...surplus]);
  checkNoSurplus("mountOpenDal", surplus);
  checkOptions("mountOpenDal", options, { service: is.text, config: is.checkedInUse, timeoutMs: TIMEOUT });
  const { service, config = {}, timeoutMs = DEFAULT_TIMEOUT_MS } = options;

  function storeWith(config: Record<string, string>): ObjectStore {
    if (!isPlainObject(config)) {
      throw invalidArgument("config must be a plain object, or a function that returns one.");
    }
    const [wrongKey] = Object.entries(config).find(([, value]) => typeof value !== "string") ?? [];
    if (wrongKey !== undefined) throw invalidArgument(`config.${wrongKey} must be a string.`);
    return createOpenDalStore({ service, config, timeoutMs });
  }

  locating(`mountOpenDal("${scheme}")`, () => {
    if (!service) throw invalidArgument("the option service is required.");
    const route =
      typeof config === "function"
        ? routeByBucket(remembering((bucket) => storeWith(config(bucket))))
        : routeToOneStore(storeWith(config));
    registerFilesystem(scheme, createObjectFilesystem(refusingTrimmedKeys(route)));
  });
  let unmounting: Promise<void> | undefined;
  return () => {
    unmounting ??= unregisterFilesystem(scheme);
    return unmounting;
  };
}
