// Scopes free the tensors made inside them. Nobody has to use one: it only makes memory reusable sooner.

import { isTensorSource } from "./convert.ts";
import { requireSynchronous } from "./dispatch.ts";
import { objectsWithin } from "./object-state.ts";
import { checkCallback, checkNoSurplus } from "./options.ts";
import type { Tensor } from "./tensor.ts";

let madeInScope: Tensor[] | undefined;

export const isInScope = (): boolean => madeInScope !== undefined;

/** Gives a new tensor to the innermost scope, if there is one. */
export function track(tensor: Tensor): Tensor {
  madeInScope?.push(tensor);
  return tensor;
}

/** Runs code whose tensors belong to the runtime, not to the caller's scope. */
export function untracked<T>(run: () => T): T {
  const outer = madeInScope;
  madeInScope = undefined;
  try {
    return run();
  } finally {
    madeInScope = outer;
  }
}

/** Runs code that holds on to what it needs by itself, then disposes every tensor that it made. */
export function disposing<T>(run: () => T): T {
  const outer = madeInScope;
  const made: Tensor[] = [];
  madeInScope = made;
  try {
    return run();
  } finally {
    madeInScope = outer;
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
  const outer = madeInScope;
  const made: Tensor[] = [];
  let returned = new Set<unknown>();
  madeInScope = made;
  try {
    const result = requireSynchronous(run(), "scope");
    returned = new Set(objectsWithin([result], isTensorSource));
    return result;
  } finally {
    madeInScope = outer;
    for (const tensor of made) {
      if (returned.has(tensor)) track(tensor);
      else tensor.dispose();
    }
  }
}
