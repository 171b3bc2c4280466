// Optional peers are native or need sockets, so a browser cannot load them.

import { unimplemented } from "./errors.ts";

export function loadOptionalPeer<Module>(name: string, _version: string, feature: string, ..._inner: string[]): Module {
  throw unimplemented(`${feature} needs the package ${name}, which does not run in a browser.`);
}
