import { is, type Rule } from "../core/rules.ts";

/** For an option that takes null for its default, as in Keras. */
export const orNull = (rule: Rule): Rule =>
  is.satisfying(rule.wanted(), (value) => value === null || rule.accepts(value));
