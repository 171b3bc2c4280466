// How often each token occurs, and in how many documents. It takes memory for each distinct token, and none for a repeat.

import { range } from "../../core/arrays.ts";
import type { DType } from "../../core/dtype.ts";
import { FlatStrings } from "../../core/flat-strings.ts";
import { append } from "../../core/js-heap.ts";
import { itemsOf } from "../../ops/tables/columns.ts";
import { KeyIndex } from "../../ops/tables/key-index.ts";

/** Byte strings, or int64s. */
export type Tokens = readonly Uint8Array[] | BigInt64Array;

function compare(a: Uint8Array | bigint, b: Uint8Array | bigint): number {
  if (typeof a === "bigint" || typeof b === "bigint") return Number(a > b) - Number(a < b);
  for (let at = 0; at < a.length && at < b.length; at++) if (a[at] !== b[at]) return a[at] - b[at];
  return a.length - b.length;
}

export class TokenCounts {
  private readonly index: KeyIndex;
  private readonly occurrences: number[] = [];
  private readonly documentsWith: number[] = [];
  private readonly lastDocument: number[] = [];
  private documents = 0;

  constructor(dtype: DType) {
    this.index = new KeyIndex(dtype, 1);
  }

  /** Document i has the tokens from `splits[i]` up to `splits[i + 1]`. */
  add(tokens: Tokens | FlatStrings, splits: ArrayLike<number>): void {
    const { index, occurrences, documentsWith, lastDocument } = this;
    const items = tokens instanceof FlatStrings ? tokens : itemsOf(tokens);
    for (let row = 1; row < splits.length; row++) {
      const document = ++this.documents;
      for (let at = splits[row - 1]; at < splits[row]; at++) {
        const token = index.add(items, at);
        if (token === occurrences.length)
          for (const list of [occurrences, documentsWith, lastDocument]) append(list, 0);
        occurrences[token]++;
        if (lastDocument[token] !== document) documentsWith[token]++;
        lastDocument[token] = document;
      }
    }
  }

  /** The commonest first, with their inverse document frequencies. As in Keras, a tie goes to the greater token. */
  commonest(most: number, reserved: Tokens): { tokens: Tokens; weights: number[] } {
    const { index, occurrences } = this;
    const leftOut = index.findAll(itemsOf(reserved), reserved.length);
    const all = index.keys.take(index.liveRows(), []) as Tokens;
    const ranked = range(0, index.size)
      .filter((token) => !leftOut.includes(token))
      .sort((a, b) => occurrences[b] - occurrences[a] || compare(all[b], all[a]))
      .slice(0, most);
    return {
      tokens: index.keys.take(Int32Array.from(ranked), []) as Tokens,
      weights: ranked.map((token) => Math.log(1 + this.documents / (1 + this.documentsWith[token]))),
    };
  }
}
