// Ops that join several strings into one.

import { flatMapItems, mapItems, range, times, total } from "../../core/arrays.ts";
import { INDICES } from "../../core/dtype.ts";
import { encodeText } from "../../core/elements.ts";
import { invalidArgument } from "../../core/errors.ts";
import { append } from "../../core/js-heap.ts";
import type { Operand } from "../../core/op.ts";
import { elementCount, mergeShapes, normalizeAxis, type Shape, stridesOf, UNKNOWN } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { type AttrValues, defineOp, listOf } from "../../runtime/define-op.ts";
import { checkListLength, vector, zeros } from "../host-elements.ts";
import { raggedFromRows, readSplits, rowsOf } from "../ragged/splits.ts";
import { requireRank } from "../shape-support.ts";
import { readIndices } from "../sparse/coordinates.ts";
import { joinBytes, newStrings } from "./bytes.ts";
import { bytesIn, StringsWriter } from "./strings-writer.ts";

defineOp("StringJoin", {
  inputs: { inputs: listOf("string", "N") },
  outputs: { output: "string" },
  attrs: { N: attr.intAtLeast(0), separator: attr.string("") },
  shape: ({ inputs }) => {
    const [first = [], ...others] = inputs.map(({ shape }) => shape).filter((shape) => shape.length > 0);
    return others.reduce((a, b) => mergeShapes(a, b, "inputs that are not scalars"), first);
  },
  host: ({ inputs }, { separator }, { shapes: [shape] }) => {
    const [between, count, lists] = [
      encodeText(separator),
      elementCount(shape),
      inputs.map((input) => input.stringList),
    ];
    const lengths = inputs.map(({ rank }, at) => bytesIn(lists[at]) * (rank === 0 ? count : 1));
    const writer = new StringsWriter(count, total(lengths) + count * between.length * Math.max(inputs.length - 1, 0));
    for (let at = 0; at < count; at++) {
      for (let piece = 0; piece < lists.length; piece++) {
        if (piece > 0) writer.add(between);
        writer.addString(lists[piece], inputs[piece].rank === 0 ? 0 : at);
      }
      writer.endString();
    }
    return { shape, data: writer.finish() };
  },
  grad: null,
});

function joinedAxes(inputs: Operand, indices: Operand): number[] {
  const axes = indices.values.map((axis) => normalizeAxis(axis, inputs.shape.length));
  if (new Set(axes).size < axes.length) throw invalidArgument(`the axes [${indices.values}] name one axis twice.`);
  return axes;
}

/** The position of each combination of coordinates on `axes`, of which the last varies fastest. */
function offsetsAlong(shape: Shape, axes: readonly number[]): number[] {
  const strides = stridesOf(shape);
  return axes.reduce(
    (offsets, axis) => flatMapItems(offsets, (offset) => times(shape[axis], (index) => offset + index * strides[axis])),
    [0],
  );
}

defineOp("ReduceJoin", {
  inputs: { inputs: "string", reduction_indices: "int32" },
  outputs: { output: "string" },
  attrs: { keep_dims: attr.bool(false), separator: attr.string("") },
  hostInputs: ["reduction_indices"],
  shape: ({ inputs, reduction_indices }, { keep_dims }) => {
    const axes = joinedAxes(inputs, reduction_indices);
    return inputs.shape.flatMap((size, axis) => (axes.includes(axis) ? (keep_dims ? [1] : []) : [size]));
  },
  host: ({ inputs, reduction_indices }, { separator }, { shapes: [shape] }) => {
    if (inputs.size === 0) return zeros("string", shape);
    // The axis that is named first is joined first, so it varies fastest.
    const axes = joinedAxes(inputs, reduction_indices).reverse();
    const kept = range(0, inputs.rank).filter((axis) => !axes.includes(axis));
    const [offsets, between] = [offsetsAlong(inputs.shape, axes), encodeText(separator)];
    const [starts, strings] = [offsetsAlong(inputs.shape, kept), inputs.stringList];
    const writer = new StringsWriter(
      starts.length,
      bytesIn(strings) + (strings.length - starts.length) * between.length,
    );
    for (const start of starts) {
      for (let piece = 0; piece < offsets.length; piece++) {
        if (piece > 0) writer.add(between);
        writer.addString(strings, start + offsets[piece]);
      }
      writer.endString();
    }
    return { shape, data: writer.finish() };
  },
  grad: null,
});

defineOp("UnsortedSegmentJoin", {
  inputs: { inputs: "string", segment_ids: "Tindices", num_segments: "Tnumsegments" },
  outputs: { output: "string" },
  attrs: { separator: attr.string(""), Tindices: attr.type(INDICES), Tnumsegments: attr.type(INDICES, "int32") },
  hostInputs: ["num_segments"],
  shape: ({ inputs, segment_ids, num_segments }) => {
    requireRank("num_segments", num_segments, 0);
    const leading = segment_ids.shape.length;
    mergeShapes(segment_ids.shape, inputs.shape.slice(0, leading), "segment_ids and the first axes of inputs");
    return [num_segments.partialValues[0], ...inputs.shape.slice(leading)];
  },
  host: ({ inputs, segment_ids }, { separator }, { shapes: [shape] }) => {
    const width = elementCount(shape.slice(1));
    const groups = times(checkListLength(elementCount(shape)), (): Uint8Array[] => []);
    readIndices("segment_ids", segment_ids, shape[0]).forEach((segment, row) => {
      for (let at = 0; at < width; at++) {
        const [group, piece] = [groups[segment * width + at], inputs.strings[row * width + at]];
        // No separator is written until there is something before it.
        if (group.length > 0 || piece.length > 0) append(group, piece);
      }
    });
    const between = encodeText(separator);
    return { shape, data: newStrings(groups.length, (at) => joinBytes(groups[at], between)) };
  },
});

const NGRAM_ATTRS = {
  separator: attr.string(),
  ngram_widths: attr.ints(),
  left_pad: attr.string(),
  right_pad: attr.string(),
  pad_width: attr.int(),
  preserve_short_sequences: attr.bool(),
  Tsplits: attr.type(INDICES, "int64"),
};

/** Makes the n-grams of one row of tokens. */
function nGramMaker(attrs: AttrValues<typeof NGRAM_ATTRS>): (tokens: readonly Uint8Array[]) => Uint8Array[] {
  const { ngram_widths: widths, pad_width: padWidth } = attrs;
  const [separator, left, right] = [attrs.separator, attrs.left_pad, attrs.right_pad].map(encodeText);
  const paddingFor = (width: number): number => Math.min(padWidth < 0 ? width : padWidth, width - 1);
  const countOf = (length: number, width: number): number => Math.max(length + 2 * paddingFor(width) - width + 1, 0);
  const nGram = (tokens: readonly Uint8Array[], start: number, width: number): Uint8Array => {
    const pieces = times(checkListLength(width), (at) => tokens[start + at] ?? (start + at < 0 ? left : right));
    return joinBytes(pieces, separator);
  };
  return (tokens) => {
    checkListLength(total(widths.map((width) => countOf(tokens.length, width) * width)));
    const nGrams = flatMapItems(widths, (width) =>
      newStrings(countOf(tokens.length, width), (at) => nGram(tokens, at - paddingFor(width), width)),
    );
    if (nGrams.length > 0 || tokens.length === 0 || !attrs.preserve_short_sequences) return nGrams;
    if (padWidth < 0) throw invalidArgument("preserve_short_sequences needs ngram_widths, or a pad_width from 0 up.");
    return [nGram(tokens, -padWidth, tokens.length + 2 * padWidth)];
  };
}

defineOp("StringNGrams", {
  inputs: { data: "string", data_splits: "Tsplits" },
  outputs: { ngrams: "string", ngrams_splits: "Tsplits" },
  attrs: NGRAM_ATTRS,
  shape: ({ data, data_splits }, { ngram_widths }) => {
    if (ngram_widths.some((width) => width < 1))
      throw invalidArgument(`ngram_widths [${ngram_widths}] must be positive.`);
    requireRank("data", data, 1);
    return [[UNKNOWN], requireRank("data_splits", data_splits, 1)];
  },
  host: ({ data, data_splits }, attrs) => {
    if (data.size === 0 && data_splits.values.every((split) => split === 0)) return [vector([]), data_splits];
    const rows = rowsOf(data.strings, readSplits("data_splits", data_splits, data.size));
    return raggedFromRows(mapItems(rows, nGramMaker(attrs)));
  },
});
