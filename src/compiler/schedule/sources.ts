// What a primitive depends on.

import { getOrCreate, reachableFrom } from "../../core/arrays.ts";
import { isOpen } from "../../core/size.ts";
import { fromIndex } from "../ir/build.ts";
import { currentCompilation } from "../ir/compilation.ts";
import type { Expr } from "../ir/expr.ts";
import type { Counter } from "../ir/indexing.ts";
import type { Primitive } from "../ir/primitive.ts";
import { dependOnOpenSize, hasOpenExtent, readsOf } from "../ir/walk.ts";
import { readsIn } from "./kernel.ts";

export function sourcesOfPrimitive(primitive: Primitive): Primitive[] {
  switch (primitive.kind) {
    case "reinterpret":
      return [primitive.source];
    case "map":
      return readsOf([primitive.body]).map((read) => read.source);
    case "contract":
      return readsOf([primitive.left, primitive.right]).map((read) => read.source);
    case "assemble":
      return primitive.passes
        .flatMap((pass) => readsIn(pass.stores))
        .flatMap(({ source }) => (source === primitive ? [] : [source]));
    default:
      return [];
  }
}

export function dependsOnOpenSize(primitive: Primitive): boolean {
  if (!currentCompilation().sizeSpace) return false;
  if (isOpen(primitive.size)) return true;
  const isOpenNest = (loops: readonly Counter[], roots: readonly Expr[]): boolean =>
    hasOpenExtent(loops) || dependOnOpenSize(roots);
  switch (primitive.kind) {
    case "map":
      return isOpenNest(primitive.loops, [primitive.body]);
    case "contract":
      return isOpenNest([...primitive.loops, ...primitive.depth], [primitive.left, primitive.right]);
    case "assemble":
      return primitive.passes.some(({ loops, stores }) =>
        isOpenNest(
          loops,
          stores.flatMap(({ position, value }) => [fromIndex(position), value]),
        ),
      );
    default:
      return false;
  }
}

/** The sources of each primitive that the outputs need. */
export function sourcesUnder(outputs: Iterable<Primitive>): Map<Primitive, Primitive[]> {
  const sources = new Map<Primitive, Primitive[]>();
  reachableFrom(outputs, (primitive) => getOrCreate(sources, primitive, sourcesOfPrimitive));
  return sources;
}
