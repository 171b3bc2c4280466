// A record of one import: each statement that ran, with its values, and within it those of the function that it calls.
// The record is made to pick some tensors from, so a node that cannot be imported spoils only what depends on it.

import { hasCode, type MillraceError } from "../../core/errors.ts";
import type { Sliced } from "../../core/sliced.ts";
import type { Tensor } from "../../core/tensor.ts";
import { type Resource, resourceOf } from "../../runtime/resource.ts";
import { handleOf, type NodeValue } from "./values.ts";

export interface Visit {
  readonly name: string;
  readonly op: string;
  /** The function that it inlines. A branch or a loop has none. */
  readonly callee: string | undefined;
  readonly inputs: readonly NodeValue[];
  /** Those of its function, branches or loop. */
  readonly inner: Visit[];
  /** Within a branch or a loop there are none, since they mean nothing outside it. */
  outputs: readonly Tensor[] | MillraceError;
}

/** Whether it is the fault of one node, rather than of the import as a whole. */
export const isNodeFailure = (error: unknown): error is MillraceError =>
  hasCode(error, "UNIMPLEMENTED", "INVALID_ARGUMENT");

function resourcesOf({ inputs, inner }: Visit): Resource[] {
  const handles = inputs.map(handleOf).filter((handle) => !handle.isSymbolic);
  return [...handles.flatMap((handle) => resourceOf(handle) ?? []), ...inner.flatMap(resourcesOf)];
}

export class Survey {
  readonly visits: Visit[] = [];
  private current = this.visits;
  private isConfined = false;
  /** A node that failed might have changed these. */
  private readonly spoilt = new Map<Resource, MillraceError>();

  /** Records a statement. @returns Its failure, which stands for its outputs. */
  *visit(
    facts: Pick<Visit, "name" | "op" | "callee" | "inputs">,
    run: Sliced<readonly NodeValue[]>,
  ): Sliced<MillraceError | undefined> {
    const { current, isConfined } = this;
    const visit: Visit = { ...facts, inner: [], outputs: [] };
    current.push(visit);
    this.current = visit.inner;
    this.isConfined ||= visit.callee === undefined;
    try {
      if (visit.callee === undefined) this.requireUnspoilt(visit);
      const outputs = yield* run;
      if (!isConfined) visit.outputs = outputs.map((output) => output.read());
      return undefined;
    } catch (error) {
      if (isConfined || !isNodeFailure(error)) throw error;
      const wasInlined = visit.callee !== undefined && visit.inner.length > 0;
      if (!wasInlined) for (const resource of resourcesOf(visit)) this.spoilt.set(resource, error);
      visit.outputs = error;
      return error;
    } finally {
      this.current = current;
      this.isConfined = isConfined;
    }
  }

  private requireUnspoilt(visit: Visit): void {
    if (this.spoilt.size === 0) return;
    for (const resource of resourcesOf(visit)) {
      const failure = this.spoilt.get(resource);
      if (failure) throw failure;
    }
  }
}
