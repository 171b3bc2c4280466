// Dealing slices out among several tensors, and weaving them into one again.

import { times } from "../../core/arrays.ts";
import { call, dispatch } from "../../core/dispatch.ts";
import { invalidArgument } from "../../core/errors.ts";
import { elementCount, mergeShapes, UNKNOWN } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp, listOf } from "../../runtime/define-op.ts";
import { countTo, gatherAlong, reshapeLike } from "../gradient-support.ts";
import { rowCopier } from "../host-elements.ts";
import { blankLike, takeAlong } from "./host-slices.ts";
import { shapeAfterPrefix, withZeros } from "./support.ts";

defineOp("DynamicPartition", {
  inputs: { data: "T", partitions: "int32" },
  outputs: { outputs: listOf("T", "num_partitions") },
  attrs: { num_partitions: attr.intAtLeast(1), T: attr.type() },
  shape: ({ data, partitions }, { num_partitions }) => {
    const slice = shapeAfterPrefix("data", data, "partitions", partitions);
    return times(num_partitions, () => [UNKNOWN, ...slice]);
  },
  host: ({ data, partitions }, { num_partitions }) => {
    const counts = new Int32Array(num_partitions);
    partitions.numbers.forEach((partition, at) => {
      if (partition < 0 || partition >= num_partitions) {
        throw invalidArgument(`partitions[${at}] = ${partition} is not in [0, ${num_partitions}).`);
      }
      counts[partition]++;
    });
    const members = times(num_partitions, (partition) => new Int32Array(counts[partition]));
    counts.fill(0);
    partitions.numbers.forEach((partition, at) => {
      members[partition][counts[partition]++] = at;
    });
    const flat = [partitions.size, ...data.shape.slice(partitions.rank)];
    return members.map((positions) => takeAlong(data, 0, positions, flat));
  },
  grad: (dy, { data, partitions }, { attrs: { num_partitions }, outputs }) => {
    const positions = countTo(call("Size", [partitions]));
    const members = dispatch("DynamicPartition", [reshapeLike(positions, partitions), partitions], { num_partitions });
    return { data: reshapeLike(call("DynamicStitch", [...members, ...withZeros(dy, outputs.outputs)]), data) };
  },
});

// Of the slices that have one index, the last wins. Rows that no index names are zero.
defineOp(["DynamicStitch", "ParallelDynamicStitch"], {
  inputs: { indices: listOf("int32", "N"), data: listOf("T", "N") },
  outputs: { merged: "T" },
  attrs: { N: attr.intAtLeast(1), T: attr.type() },
  shape: ({ indices, data }) => {
    const slices = data.map((part, at) => shapeAfterPrefix(`data[${at}]`, part, `indices[${at}]`, indices[at]));
    return [UNKNOWN, ...slices.reduce((a, b) => mergeShapes(a, b, "the slices of all data"))];
  },
  host: ({ indices, data }, _, { shapes }) => {
    let rows = 0;
    for (const part of indices) {
      for (const index of part.numbers) {
        if (index < 0) throw invalidArgument(`indices must not be negative, but one is ${index}.`);
        rows = Math.max(rows, index + 1);
      }
    }
    const merged = blankLike(data[0], shapes[0].with(0, rows));
    indices.forEach(({ numbers: targets }, part) => {
      const copy = rowCopier(merged, data[part], elementCount(shapes[0].slice(1)));
      for (let at = 0; at < targets.length; at++) copy(targets[at], at);
    });
    return merged;
  },
  grad: (dy, { indices }, { needed }) => ({
    data: indices.map((part, at) => (needed.data[at] ? gatherAlong(dy, part) : null)),
  }),
});
