// Ops that match and replace regular expressions.

import type { RE2JS } from "re2js";
import { byteKey, decodeText, encodeText, fromByteKey } from "../../core/elements.ts";
import { invalidArgument } from "../../core/errors.ts";
import { claimHeap, STRING_BYTES } from "../../core/js-heap.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import type { HostResult, HostTensor } from "../../runtime/host.ts";
import { requireRank } from "../shape-support.ts";
import { mapStrings, showBytes } from "./bytes.ts";
import { asCharacterClass, type CharacterClass, compilePattern, malformedOffsets, matchesIn } from "./patterns.ts";
import { bytesIn, StringsWriter } from "./strings-writer.ts";

function patternOf(pattern: HostTensor): RE2JS {
  requireRank("pattern", pattern, 0);
  const [bytes] = pattern.strings;
  if (malformedOffsets(bytes).length > 0) throw invalidArgument(`the pattern ${showBytes(bytes)} is not valid UTF-8.`);
  return compilePattern(decodeText(bytes));
}

function matchWhole(input: HostTensor, regex: RE2JS): HostResult {
  return mapStrings(input, (bytes) => regex.testExact(bytes) && malformedOffsets(bytes).length === 0);
}

defineOp("RegexFullMatch", {
  inputs: { input: "string", pattern: "string" },
  outputs: { output: "bool" },
  shape: ({ input }) => input.shape,
  host: ({ input, pattern }) => matchWhole(input, patternOf(pattern)),
  grad: null,
});

defineOp("StaticRegexFullMatch", {
  inputs: { input: "string" },
  outputs: { output: "bool" },
  attrs: { pattern: attr.string() },
  shape: ({ input }) => input.shape,
  host: ({ input }, { pattern }) => matchWhole(input, compilePattern(pattern)),
});

/** A rewrite is bytes to insert and numbers of groups. It is cut short by an escape other than a digit or backslash. */
function parseRewrite(rewrite: Uint8Array): { pieces: (Uint8Array | number)[]; isWhole: boolean } {
  claimHeap(rewrite.length * STRING_BYTES);
  const tokens = byteKey(rewrite).match(/\\[\d\\]|[^\\]+/gy) ?? [];
  const pieces = tokens.map((token) => (/^\\\d/.test(token) ? Number(token[1]) : fromByteKey(token.replace("\\", ""))));
  return { pieces, isWhole: tokens.join("").length === rewrite.length };
}

function isAscii(bytes: Uint8Array, start: number, end: number): boolean {
  let bits = 0;
  for (let at = start; at < end; at++) bits |= bytes[at];
  return bits < 128;
}

function replaceMembers(
  writer: StringsWriter,
  bytes: Uint8Array,
  start: number,
  end: number,
  { members, takesRuns }: CharacterClass,
  pieces: readonly Uint8Array[],
): void {
  let copied = start;
  for (let at = start; at < end; at++) {
    if (members[bytes[at]] === 0) continue;
    writer.add(bytes, copied, at);
    if (!takesRuns || at === start || at > copied) for (const piece of pieces) writer.add(piece);
    copied = at + 1;
  }
  writer.add(bytes, copied, end);
}

function replace(input: HostTensor, regex: RE2JS, rewrite: Uint8Array, isGlobal: boolean): HostResult {
  const { pieces, isWhole } = parseRewrite(rewrite);
  const lastGroup = pieces.reduce<number>(
    (last, piece) => (typeof piece === "number" ? Math.max(last, piece) : last),
    0,
  );
  // As in TensorFlow, a faulty rewrite is not an error, so a model that has one gives the answers it was trained on.
  if (lastGroup > regex.groupCount() || !(isWhole || isGlobal)) return input;
  const isPlain = isGlobal && pieces.every((piece) => typeof piece !== "number");
  const [characters, strings] = [isPlain ? asCharacterClass(regex) : undefined, input.stringList];
  const writer = new StringsWriter(strings.length, bytesIn(strings));
  for (let at = 0; at < strings.length; at++) {
    const [holder, first, last] = [strings.holderOf(at), strings.startOf(at), strings.endOf(at)];
    if (characters && isAscii(holder, first, last))
      replaceMembers(writer, holder, first, last, characters, pieces as Uint8Array[]);
    else {
      const bytes = holder.subarray(first, last);
      let copied = 0;
      for (const { start, end, groups } of matchesIn(regex, bytes, lastGroup)) {
        writer.add(bytes, copied, start);
        for (const piece of pieces) writer.add(typeof piece === "number" ? groups[piece] : piece);
        copied = end;
        if (!isGlobal) break;
      }
      writer.add(bytes, copied);
    }
    writer.endString();
  }
  return { shape: input.shape, data: writer.finish() };
}

defineOp("RegexReplace", {
  inputs: { input: "string", pattern: "string", rewrite: "string" },
  outputs: { output: "string" },
  attrs: { replace_global: attr.bool(true) },
  shape: ({ input }) => input.shape,
  host: ({ input, pattern, rewrite }, { replace_global }) => {
    requireRank("rewrite", rewrite, 0);
    return replace(input, patternOf(pattern), rewrite.strings[0], replace_global);
  },
  grad: null,
});

defineOp("StaticRegexReplace", {
  inputs: { input: "string" },
  outputs: { output: "string" },
  attrs: { pattern: attr.string(), rewrite: attr.string(), replace_global: attr.bool(true) },
  shape: ({ input }) => input.shape,
  host: ({ input }, { pattern, rewrite, replace_global }) =>
    replace(input, compilePattern(pattern), encodeText(rewrite), replace_global),
});
