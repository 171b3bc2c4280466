// The `regularizers` namespace, with Keras's defaults.

import { toTensor } from "../core/convert.ts";
import { checkNoSurplus, checkOptions } from "../core/options.ts";
import { check, is } from "../core/rules.ts";
import type { Regularizer } from "./penalties.ts";

const FACTOR = is.number({ least: 0 });

/** The sum of the absolute values, times `factor`, which is 0.01 by default. */
export function l1(factor = 0.01, ...surplus: []): Regularizer {
  checkNoSurplus("l1", surplus);
  check("l1: factor", factor, FACTOR);
  return (weights) => toTensor(weights).abs().sum().mul(factor);
}

/** The sum of the squares, times `factor`, which is 0.01 by default. */
export function l2(factor = 0.01, ...surplus: []): Regularizer {
  checkNoSurplus("l2", surplus);
  check("l2: factor", factor, FACTOR);
  return (weights) => toTensor(weights).square().sum().mul(factor);
}

/** Both of the above. Each factor is 0 by default. */
export function l1l2(factors: { l1?: number; l2?: number } = {}, ...surplus: []): Regularizer {
  checkNoSurplus("l1l2", surplus);
  checkOptions("l1l2", factors, { l1: FACTOR, l2: FACTOR });
  const [absolute, squared] = [l1(factors.l1 ?? 0), l2(factors.l2 ?? 0)];
  return (weights) => absolute(weights).add(squared(weights));
}
