// What the ops of one loaded model share: its named resources and its assets. No op touches a filesystem, so the
// assets that the loader read beforehand are all the files that a model can see.

import { getOrCreate } from "../core/arrays.ts";
import { notFound, permissionDenied } from "../core/errors.ts";
import type { Attrs } from "../core/op.ts";
import type { Resource } from "./resource.ts";

/** The `shared_name` that asks for a new resource each time the op runs. */
export const ANONYMOUS_NAME = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

export class Namespace {
  readonly resources = new Map<string, Resource>();
  /** By the path that the model's graph is given for each. */
  readonly assets = new Map<string, Uint8Array>();
  /** Those that the model lists but its folder lacks. Like TensorFlow, it fails only if it reads one. */
  readonly missingAssets = new Set<string>();

  destroyResources(): void {
    for (const resource of this.resources.values()) resource.destroy();
    this.resources.clear();
  }
}

/** The importer hands each node its model's namespace in the attribute `_namespace`, and a device any other its own. */
function namespaceOf(attrs: Attrs): Namespace {
  return attrs._namespace instanceof Namespace ? attrs._namespace : new Namespace();
}

/**
 * The resource that the attributes `container` and `shared_name` stand for, which `create` makes on first use. It may
 * have been made by another op, so the caller checks its kind. The importer fills in `shared_name` wherever TensorFlow
 * would use the node's name.
 */
export function namedResource(attrs: Attrs, create: (name: string) => Resource): Resource {
  const name = String(attrs.shared_name ?? "");
  if (name === ANONYMOUS_NAME) return create("anonymous");
  const key = JSON.stringify([attrs.container || "localhost", name]);
  return getOrCreate(namespaceOf(attrs).resources, key, () => create(name));
}

const resourcesOfNodes = new WeakMap<Attrs, Resource>();

/** As `namedResource`, but one with no shared name belongs to its node, for which the node's attributes stand. */
export function namedOrOwnResource(attrs: Attrs, create: (name: string) => Resource): Resource {
  return attrs.shared_name
    ? namedResource(attrs, create)
    : getOrCreate(resourcesOfNodes, attrs, () => create("unnamed"));
}

export function assetBytes(attrs: Attrs, filename: string): Uint8Array {
  const { assets, missingAssets } = namespaceOf(attrs);
  const bytes = assets.get(filename);
  if (bytes) return bytes;
  if (missingAssets.has(filename)) throw notFound(`the model's folder has no file ${JSON.stringify(filename)}.`);
  throw permissionDenied(`cannot read ${JSON.stringify(filename)}: an op may read only the assets of a loaded model.`);
}
