// Before a small update in place, a kernel saves the elements that it will overwrite, and their positions. A call that
// fails in a later segment can then undo the update.

import { total } from "../../core/arrays.ts";
import { typicalOf } from "../../core/size.ts";
import { fromIndex, read } from "../ir/build.ts";
import type { StoredType } from "../ir/expr.ts";
import { passCount, positionOfLoops } from "../ir/indexing.ts";
import { bytesOf, newResult, type Primitive } from "../ir/primitive.ts";
import { dataOf, readsOf } from "../ir/walk.ts";
import { checkBounds } from "./bounds.ts";
import type { Kernel, Write } from "./kernel.ts";

/** Outside these, a copy of the whole costs little more than the logs would. */
const MOST_LOGGED_SHARE = 1 / 8;
const FEWEST_LOGGED_BYTES = 32 * 1024;

export interface KernelWrite {
  readonly kernel: Kernel;
  readonly write: Write;
}

export interface UndoLog {
  /** The kernel that makes it, and the update that this comes before. */
  readonly kernel: Kernel;
  readonly update: Kernel;
  readonly positions: Primitive;
  readonly elements: Primitive;
}

function undoLogOf({ kernel: update, write: { target, position } }: KernelWrite): UndoLog {
  const { loops, origins } = update;
  const newLog = (type: StoredType): Primitive => ({
    kind: "assemble",
    ...newResult(type, passCount(loops)),
    passes: [],
  });
  const [positions, elements] = [newLog("int32"), newLog(target.type)];
  const own = positionOfLoops(loops);
  const writes = [
    { target: positions, position: own, value: fromIndex(position) },
    { target: elements, position: own, value: read(target, position) },
  ];
  const kernel = { loops, ordered: [], writes, origins };
  checkBounds(kernel);
  return { kernel, update, positions, elements };
}

/** Such positions cannot be known beforehand. */
const dependsOnOwnResult = ({ write: { target, position } }: KernelWrite): boolean =>
  readsOf(dataOf(position)).some(({ source }) => source === target);

/** A log for each of the writes that update the input, if that is worthwhile. */
export function undoLogsOf(input: Primitive, updates: readonly KernelWrite[]): UndoLog[] | undefined {
  const written = total(updates.map(({ kernel }) => typicalOf(passCount(kernel.loops))));
  const isWorthwhile = written <= MOST_LOGGED_SHARE * input.size && bytesOf(input) >= FEWEST_LOGGED_BYTES;
  return isWorthwhile && !updates.some(dependsOnOwnResult) ? updates.map(undoLogOf) : undefined;
}
