// Stops a run that has diverged. The loss is read after each step anyway, so checking it is free. But it is from before
// the step's update, so the variables themselves are looked at before they are saved or handed back.

import type { World } from "../../collectives/world.ts";
import { isDifferentiable } from "../../core/dtype.ts";
import { invalidArgument, type MillraceError } from "../../core/errors.ts";
import type { Variable } from "../../core/variable.ts";
import { readToSave } from "../../devices/variables.ts";
import { sumOverRanks } from "./data-parallel.ts";
import { borrowElements } from "./read-values.ts";
import type { FitPosition } from "./reports.ts";

function diverged(finding: string, { epoch, batch }: FitPosition): MillraceError {
  const when = batch > 0 ? `at step ${batch} of epoch ${epoch + 1}` : `after epoch ${epoch}`;
  return invalidArgument(
    `fit: ${finding} ${when}, so the run has stopped, and has saved none of that. Look for NaN or infinity in the ` +
      "data, lower the learning rate or clip the gradients, and go on from a checkpoint or from new weights.",
  );
}

/** All ranks have the same loss, so they stop together. */
export function requireFiniteLoss(name: string, loss: number, position: FitPosition): void {
  if (!Number.isFinite(loss)) throw diverged(`the ${name} is ${loss}`, position);
}

function allFinite(elements: ArrayLike<unknown>): boolean {
  for (let at = 0; at < elements.length; at++) if (!Number.isFinite(elements[at])) return false;
  return true;
}

async function findNotFinite(variables: readonly Variable[]): Promise<Variable[]> {
  const found: Variable[] = [];
  for (const variable of new Set(variables)) {
    if (!isDifferentiable(variable.dtype)) continue;
    const value = readToSave(variable.handle);
    try {
      if (!allFinite(await borrowElements(value))) found.push(variable);
    } finally {
      value.dispose();
    }
  }
  return found;
}

export type VariableCheck = (position: FitPosition) => Promise<void>;

/** What is not finite now, before the first step, is meant to be so: a mask of -Infinity, say. */
export async function watchVariables(list: () => Variable[], world: World | undefined): Promise<VariableCheck> {
  const exempt = new Set(await findNotFinite(list()));
  return async (position) => {
    const found = await findNotFinite(list().filter((variable) => !exempt.has(variable)));
    // Each rank has moving statistics of its own.
    const count = world ? sumOverRanks(world, found.length) : found.length;
    if (count === 0) return;
    const holder = found.length > 0 ? `"${found[0].name}"` : "a variable of another rank";
    throw diverged(`${holder} holds NaN or infinity`, position);
  };
}
