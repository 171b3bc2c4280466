// Padding an image fills four thin borders, and starting a kernel may cost more than such a kernel's work. Then
// neighbouring kernels that put one constant into one result become a single kernel.

import { runsOf, total } from "../../core/arrays.ts";
import { fromIndex, indexFromData } from "../ir/build.ts";
import { Index, newCounter, passCount } from "../ir/indexing.ts";
import { less, select } from "../ir/math.ts";
import { bindToPass, Rewriter } from "../ir/walk.ts";
import type { Kernel } from "./kernel.ts";

const MOST_JOINED = 8;

function fillAlike(a: Kernel, b: Kernel): boolean {
  const writes = [...a.writes, ...b.writes];
  const [{ target, value }] = writes;
  return (
    writes.length === 2 &&
    value.kind === "constant" &&
    writes.every(
      (write) =>
        write.target === target &&
        write.position.isAffine &&
        write.value.kind === "constant" &&
        Object.is(write.value.value, value.value),
    )
  );
}

function join(fills: readonly Kernel[]): Kernel {
  if (fills.length === 1) return fills[0];
  const counts = fills.map(({ loops }) => passCount(loops));
  const loop = newCounter(total(counts));
  const pieces = fills.map(({ loops, writes }, at) => {
    const start = total(counts.slice(0, at));
    const pass = Index.of(loop)
      .sub(start)
      .clamp(0, counts[at] - 1);
    const counters = bindToPass(loops, pass);
    return { start, position: fromIndex(new Rewriter({ counters }).index(writes[0].position)) };
  });
  const chosen = pieces.reduce(
    (earlier, { start, position }) => select(less(Index.of(loop), start), earlier, position),
    pieces[0].position,
  );
  const [write] = fills[0].writes;
  const position = indexFromData(chosen, 0, write.target.size - 1);
  return { ...fills[0], loops: [loop], ordered: [], writes: [{ ...write, position }] };
}

export function joinFills(kernels: readonly Kernel[]): Kernel[] {
  return runsOf(kernels, (run, kernel) => run.length < MOST_JOINED && fillAlike(run[0], kernel)).map(join);
}
