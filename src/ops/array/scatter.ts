// Scattering slices by their coordinates, into zeros or into a copy of a tensor.

import { fill } from "../../compiler/ir/map.ts";
import { add, less, or, select, sub } from "../../compiler/ir/math.ts";
import { getOrCreate } from "../../core/arrays.ts";
import { call } from "../../core/dispatch.ts";
import { type DType, INDICES, NUMBERS, REALS } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { append, claimHeap, ENTRY_BYTES, STRING_BYTES } from "../../core/js-heap.ts";
import type { Operand } from "../../core/op.ts";
import { checkSizes, elementCount, isKnown, type Shape, showShape, stridesOf } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import type { HostResult, HostTensor } from "../../runtime/host.ts";
import { zerosLike } from "../gradient-support.ts";
import { requireRank, vectorValues } from "../shape-support.ts";
import { joinBytes } from "../strings/bytes.ts";
import { ignoresBadIndices } from "./gather-lowering.ts";
import { blankLike } from "./host-slices.ts";
import { type Combine, checkScatterNd, scatterNd } from "./scatter-lowering.ts";
import { widened } from "./support.ts";

function scatteredShape(shape: Shape, indices: Operand, updates: Operand): Shape {
  if (isKnown(indices.rank + updates.rank)) {
    checkScatterNd(shape, requireRank("indices", indices, 2, Infinity), updates.shape);
  }
  return shape;
}

/** Adding strings joins them. */
function scatterStrings(shape: Shape, indices: HostTensor, updates: HostTensor, ignoreBad: boolean): HostResult {
  const depth = indices.shape[indices.rank - 1];
  const [width, strides] = [elementCount(shape.slice(depth)), stridesOf(shape)];
  const data = blankLike(updates, shape).data as Uint8Array[];
  claimHeap(Math.min(updates.size, data.length) * (ENTRY_BYTES + 2 * STRING_BYTES));
  const piecesAt = new Map<number, Uint8Array[]>();
  for (let slice = 0; slice * width < updates.size; slice++) {
    const coordinates = indices.values.slice(slice * depth, (slice + 1) * depth);
    if (coordinates.some((coordinate, axis) => coordinate < 0 || coordinate >= shape[axis])) {
      if (ignoreBad) continue;
      throw invalidArgument(`the coordinates [${coordinates}] do not lie within shape ${showShape(shape)}.`);
    }
    const start = coordinates.reduce((sum, coordinate, axis) => sum + coordinate * strides[axis], 0);
    for (let at = 0; at < width; at++) {
      const pieces = getOrCreate(piecesAt, start + at, () => []);
      append(pieces, updates.strings[slice * width + at]);
    }
  }
  for (const [at, pieces] of piecesAt) data[at] = joinBytes(pieces);
  return { shape, data };
}

defineOp("ScatterNd", {
  inputs: { indices: "Tindices", updates: "T", shape: "Tindices" },
  outputs: { output: "T" },
  attrs: {
    T: attr.type([...NUMBERS, "bool", "string"]),
    Tindices: attr.type(["int16", ...INDICES]),
    bad_indices_policy: attr.string(""),
  },
  hostInputs: ["shape"],
  takesOpenSizes: true,
  shape: ({ indices, updates, shape }) => scatteredShape(checkSizes(vectorValues("shape", shape)), indices, updates),
  lower: ({ indices, updates }, { T, bad_indices_policy }, lowerer) => {
    const zeros = fill(lowerer.shapes[0], 0, T);
    return scatterNd(zeros, indices, updates, T === "bool" ? or : add, lowerer, ignoresBadIndices(bad_indices_policy));
  },
  avoidsLowering: ({ T }) => T === "string",
  host: ({ indices, updates }, { bad_indices_policy }, { shapes }) =>
    scatterStrings(shapes[0], indices, updates, ignoresBadIndices(bad_indices_policy)),
  grad: (dy, { indices }, { attrs: { bad_indices_policy } }) => ({
    updates: call("GatherNd", [dy, indices], { bad_indices_policy }),
  }),
});

/** A call as its gradient sees it. `pick` and `put` gather and scatter by the call's indices. */
interface Scattered {
  readonly tensor: Tensor;
  readonly updates: Tensor;
  readonly output: Tensor;
  pick(x: Tensor): Tensor;
  put(kind: "Add" | "Update", x: Tensor, slices: Tensor): Tensor;
}

type ScatterGradient = (dy: Tensor, call: Scattered) => { tensor: () => Tensor; updates: () => Tensor };

/** Elements that tie for the extreme share its gradient. */
const extremeGradient: ScatterGradient = (dy, { tensor, updates, output, pick, put }) => {
  const keptWins = tensor.equal(output).cast(dy.dtype);
  const givenWins = updates.equal(pick(output)).cast(dy.dtype);
  const share = dy.div(put("Add", keptWins, givenWins));
  return { tensor: () => share.mul(keptWins), updates: () => pick(share).mul(givenWins) };
};

interface Scatter {
  readonly dtypes?: readonly DType[];
  readonly indices?: readonly DType[];
  readonly combine: Combine;
  readonly gradient: ScatterGradient;
}

// As in TensorFlow, Max and Min keep what is there if either element is NaN.
const SCATTERS: Record<string, Scatter> = {
  Update: {
    indices: ["int16", ...INDICES, "uint16"],
    combine: (_, given) => given,
    gradient: (dy, { updates, pick, put }) => ({
      tensor: () => put("Update", dy, zerosLike(updates)),
      updates: () => pick(dy),
    }),
  },
  Add: { dtypes: NUMBERS, combine: add, gradient: (dy, { pick }) => ({ tensor: () => dy, updates: () => pick(dy) }) },
  Sub: {
    dtypes: NUMBERS,
    combine: sub,
    gradient: (dy, { pick }) => ({ tensor: () => dy, updates: () => pick(dy).neg() }),
  },
  Max: {
    dtypes: REALS,
    combine: (current, given) => select(less(current, given), given, current),
    gradient: extremeGradient,
  },
  Min: {
    dtypes: REALS,
    combine: (current, given) => select(less(given, current), given, current),
    gradient: extremeGradient,
  },
};

for (const [kind, { dtypes, indices: indexTypes = INDICES, combine, gradient }] of Object.entries(SCATTERS)) {
  defineOp(`TensorScatter${kind}`, {
    inputs: { tensor: "T", indices: "Tindices", updates: "T" },
    outputs: { output: "T" },
    attrs: { T: attr.type(dtypes), Tindices: attr.type(indexTypes), bad_indices_policy: attr.string("") },
    takesOpenSizes: true,
    shape: ({ tensor, indices, updates }) => scatteredShape(tensor.shape, indices, updates),
    lower: ({ tensor, indices, updates }, { bad_indices_policy }, lowerer) =>
      scatterNd(tensor, indices, updates, combine, lowerer, ignoresBadIndices(bad_indices_policy)),
    grad: (dy, { tensor, indices, updates }, { attrs: { bad_indices_policy }, outputs: { output } }) =>
      gradient(dy, {
        tensor,
        updates,
        output,
        pick: (x) => call("GatherNd", [x, widened(indices)], { bad_indices_policy }),
        put: (other, x, slices) => call(`TensorScatter${other}`, [x, indices, slices], { bad_indices_policy }),
      }),
  });
}
