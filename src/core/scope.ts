// Scopes free the tensors made inside them. Nobody has to use one: it only makes memory reusable sooner.

import { ambient, withAmbient } from "./ambient.ts";
import { isTensorSource } from "./convert.ts";
import { requireSynchronous } from "./dispatch.ts";
import { objectsWithin } from "./object-state.ts";
import { checkCallback, checkNoSurplus } from "./options.ts";
import type { Tensor } from "./tensor.ts";

/** @internal */
declare module "./ambient.ts" {
  interface Ambient {
    /** The tensors that have been made in the innermost scope. */
    readonly scope?: Tensor[];
  }
}

export const isInScope = (): boolean => ambient().scope !== undefined;

/** Gives a new tensor to the innermost scope, if there is one. */
export function track(tensor: Tensor): Tensor {
  ambient().scope?.push(tensor);
  return tensor;
}

/** Runs code whose tensors belong to the runtime, not to the caller's scope. */
export function untracked<T>(run: () => T): T {
  return isInScope() ? withAmbient({ scope: undefined }, run) : run();
}

/** Runs code that holds on to what it needs by itself, then disposes every tensor that it made. */
export function disposing<T>(run: () => T): T {
  const made: Tensor[] = [];
  try {
    return withAmbient({ scope: made }, run);
  } finally {
    for (const tensor of made) tensor.dispose();
  }
}

/**
 * Runs a synchronous callback, then disposes the tensors that it made, except those that it returns, alone or within
 * any arrays, objects, Maps and Sets. Variables, and what a tape or a traced function still needs, are not affected.
 */
export function scope<T>(run: () => T, ...surplus: []): T {
  checkNoSurplus("scope", surplus);
  checkCallback("scope", run);
  const made: Tensor[] = [];
  let returned: Set<unknown> | undefined;
  try {
    const result = requireSynchronous(withAmbient({ scope: made }, run), "scope");
    returned = new Set(objectsWithin([result], isTensorSource));
    return result;
  } finally {
    for (const tensor of made) {
      if (returned?.has(tensor)) track(tensor);
      else tensor.dispose();
    }
  }
}
