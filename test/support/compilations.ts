import { Lowering } from "../../src/compiler/program/lowering.ts";

const lowerings = new WeakSet();
let total = 0;

const { lower } = Lowering.prototype;
Lowering.prototype.lower = function (node) {
  if (!lowerings.has(this)) total++;
  lowerings.add(this);
  return lower.call(this, node);
};

/** Gives a function that says how many have begun since. Attempts that are given up count too. */
export function countCompilations() {
  const before = total;
  return () => total - before;
}
