// RE2's regular expressions over bytes. They never backtrack, so a pattern from a model cannot stall the process.

import { RE2JS, RE2JSException } from "re2js";
import { getOrCreate } from "../../core/arrays.ts";
import { describe } from "../../core/describe.ts";
import { invalidArgument } from "../../core/errors.ts";
import { append } from "../../core/js-heap.ts";
import { Key, KeyedCache } from "../../core/keyed-cache.ts";
import { decodeUtf8, MALFORMED } from "./encodings.ts";

const compiled = new KeyedCache<RE2JS>(64);

export function compilePattern(pattern: string): RE2JS {
  const key = new Key();
  key.add(pattern);
  try {
    return compiled.get(key) ?? compiled.set(key, RE2JS.compile(pattern));
  } catch (cause) {
    if (!(cause instanceof RE2JSException)) throw cause;
    throw invalidArgument(`${describe(pattern)} is not a valid RE2 pattern: ${cause.message}.`, { cause });
  }
}

/** One class of characters, or one escaped character, and perhaps a plus. */
const ONE_CLASS = /^(?:\[(?:\[:\^?[a-z]+:\]|\\.|[^[\]\\])+\]|\\[dswDSW!-/:-@[-`{-~]|[ !"#%&',/:-=@_`~-])(\+?)$/;

export interface CharacterClass {
  /** For each ASCII character, whether it belongs. */
  readonly members: Uint8Array;
  /** Whether a run of members is one match. */
  readonly takesRuns: boolean;
}

const classes = new WeakMap<RE2JS, CharacterClass>();

/** Most patterns that clean text up are a single class, for which a table is many times as quick as an automaton. */
export function asCharacterClass(regex: RE2JS): CharacterClass | undefined {
  const [, plus] = ONE_CLASS.exec(regex.pattern()) ?? [];
  if (plus === undefined) return undefined;
  return getOrCreate(classes, regex, () => ({
    members: Uint8Array.from({ length: 128 }, (_, code) => Number(regex.testExact(Uint8Array.of(code)))),
    takesRuns: plus === "+",
  }));
}

/** The offsets of the bytes that are not part of any UTF-8 character. */
export function malformedOffsets(bytes: Uint8Array): number[] {
  const offsets: number[] = [];
  let runStart = -1;
  const visit = (codePoint: number, start: number): void => {
    for (let at = runStart; at >= 0 && at < start; at++) append(offsets, at);
    runStart = codePoint === MALFORMED ? start : -1;
  };
  decodeUtf8(bytes, visit);
  visit(0, bytes.length);
  return offsets;
}

interface Match {
  readonly start: number;
  readonly end: number;
  /** The whole match, then as many groups as were asked for. */
  readonly groups: readonly Uint8Array[];
}

/** The pattern followed by any one character. A quotation that the pattern leaves open is closed first. */
function withNextCharacter(regex: RE2JS): RE2JS {
  const closed = regex
    .pattern()
    .replace(/\\Q(.*?)(?:\\E|$)|\\./gs, (whole, quoted) => (quoted === undefined ? whole : `\\Q${quoted}\\E`));
  return compilePattern(`(?:${closed})((?s:.))`);
}

/**
 * The matches from left to right, except an empty one that touches the one before.
 *
 * In RE2 nothing matches a malformed byte, but re2js lets a wildcard do so. So each stretch between such bytes is
 * searched by itself. It keeps them at its ends, where they stop anchors from matching: the search starts after the
 * first, and must leave a character over for the last.
 */
export function* matchesIn(regex: RE2JS, bytes: Uint8Array, groupCount: number): Generator<Match> {
  let stretchStart = 0;
  const stretchEnds = malformedOffsets(bytes);
  stretchEnds.push(bytes.length);
  for (const stretchEnd of stretchEnds) {
    const isLast = stretchEnd === bytes.length;
    const offset = Math.max(stretchStart - 1, 0);
    const stretch = bytes.subarray(offset, stretchEnd + 1);
    const matcher = (isLast ? regex : withNextCharacter(regex)).matcher(stretch);
    let previousEnd = -1;
    for (let from = stretchStart - offset; from <= stretchEnd - offset && matcher.find(from); ) {
      const [start, end] = [matcher.start(), isLast ? matcher.end() : matcher.start(regex.groupCount() + 1)];
      if (end > previousEnd) {
        const groups = [stretch.subarray(start, end)];
        for (let group = 1; group <= groupCount; group++) {
          groups.push(stretch.subarray(matcher.start(group), matcher.end(group)));
        }
        yield { start: offset + start, end: offset + end, groups };
      }
      previousEnd = end;
      from = start < end ? end : end + characterLength(stretch[end]);
    }
    stretchStart = stretchEnd + 1;
  }
}

/** The bytes in a UTF-8 character that starts with `first`. */
function characterLength(first = 0): number {
  return Math.max(Math.clz32(~first << 24), 1);
}
