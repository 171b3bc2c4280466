// Ops that match and replace regular expressions.

import type { RE2JS } from "re2js";
import { byteKey, decodeText, encodeText, fromByteKey } from "../../core/elements.ts";
import { invalidArgument } from "../../core/errors.ts";
import { append, claimHeap, STRING_BYTES, VIEW_BYTES } from "../../core/js-heap.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import type { HostResult, HostTensor } from "../../runtime/host.ts";
import { requireRank } from "../shape-support.ts";
import { joinBytes, mapStrings, rewriteStrings, showBytes } from "./bytes.ts";
import { compilePattern, malformedOffsets, matchesIn } from "./patterns.ts";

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

function replace(input: HostTensor, regex: RE2JS, rewrite: Uint8Array, isGlobal: boolean): HostResult {
  const { pieces, isWhole } = parseRewrite(rewrite);
  const lastGroup = pieces.reduce<number>(
    (last, piece) => (typeof piece === "number" ? Math.max(last, piece) : last),
    0,
  );
  // As in TensorFlow, a faulty rewrite is not an error, so a model that has one gives the answers it was trained on.
  if (lastGroup > regex.groupCount() || !(isWhole || isGlobal)) return input;
  return rewriteStrings(input, (bytes) => {
    const result: Uint8Array[] = [];
    let copied = 0;
    for (const { start, end, groups } of matchesIn(regex, bytes, lastGroup)) {
      append(result, bytes.subarray(copied, start), VIEW_BYTES);
      for (const piece of pieces) append(result, typeof piece === "number" ? groups[piece] : piece, VIEW_BYTES);
      copied = end;
      if (!isGlobal) break;
    }
    result.push(bytes.subarray(copied));
    return joinBytes(result);
  });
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
