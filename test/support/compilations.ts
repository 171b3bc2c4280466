import { Lowering } from "../../src/compiler/program/lowering.ts";

/** Until the test ends. Attempts that are given up count too. */
export function countCompilations(t) {
  const lowerings = new Set();
  const { lower } = Lowering.prototype;
  Lowering.prototype.lower = function (node) {
    lowerings.add(this);
    return lower.call(this, node);
  };
  t.after(() => {
    Lowering.prototype.lower = lower;
  });
  return () => lowerings.size;
}
