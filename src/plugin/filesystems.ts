// Registers a plugin's filesystems, so that their errors name the plugin as well as the path.

import { isPromise } from "../core/dispatch.ts";
import {
  type FilesystemPlugin,
  registeredSchemes,
  registerFilesystemPlugin,
  unregisterFilesystem,
} from "../io/registry.ts";
import { blaming, type Undo } from "./faults.ts";

export type { FilesystemPlugin };

/** The object, with methods that blame the plugin. So do those of the files that it opens. */
function blamingMethods<T>(target: T, culprit: string): T {
  if (typeof target !== "object" || target === null) return target;
  // A proxy may not change what a frozen object holds, so it stands over an empty one.
  return new Proxy({} as T & object, {
    get(_, key) {
      const member = Reflect.get(target, key);
      if (typeof member !== "function") return member;
      return (...args: unknown[]) => {
        const result = blaming(culprit, () => member.apply(target, args));
        const opensFile = String(key).startsWith("openFor") && isPromise(result);
        return opensFile ? result.then((file) => blamingMethods(file, culprit)) : result;
      };
    },
  });
}

export function installFilesystems(plugin: FilesystemPlugin, culprit: string, undos: Undo[]): void {
  const { abiVersion, apiVersion, filesystems: given } = plugin;
  const filesystems = Array.isArray(given)
    ? given.map((entry) => ({ scheme: entry?.scheme, filesystem: blamingMethods(entry?.filesystem, culprit) }))
    : given;
  const before = registeredSchemes();
  try {
    registerFilesystemPlugin({ abiVersion, apiVersion, filesystems });
  } finally {
    for (const scheme of registeredSchemes()) {
      if (!before.includes(scheme)) undos.push(() => unregisterFilesystem(scheme));
    }
  }
}
