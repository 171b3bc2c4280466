// Reads MLIR's text piece by piece. There is no list of tokens, because what a piece is depends on where it stands:
// "2x3xf32" is a shape and a type.

import { concatenate } from "../../core/bytes.ts";
import { encodeText } from "../../core/elements.ts";
import { invalidArgument, type MillraceError } from "../../core/errors.ts";

const MOST_NESTING = 300;
const ESCAPES: Readonly<Record<string, string>> = { n: "\n", t: "\t", '"': '"', "\\": "\\" };

export const IDENTIFIER = /[a-z_][\w$.]*/iy;

export class Scanner {
  private offset = 0;
  private depth = 0;

  constructor(private readonly text: string) {
    this.advance(0);
  }

  get isAtEnd(): boolean {
    return this.offset === this.text.length;
  }

  /** An error that says where the text went wrong. */
  failure(reason: string): MillraceError {
    const lines = this.text.slice(0, this.offset).split("\n");
    const [next] = this.text.slice(this.offset, this.offset + 24).split("\n");
    const position = `line ${lines.length}, column ${lines[lines.length - 1].length + 1}`;
    return invalidArgument(`${reason} at ${position}, before ${this.isAtEnd ? "the end" : JSON.stringify(next)}.`);
  }

  sees(literal: string): boolean {
    return this.text.startsWith(literal, this.offset);
  }

  accept(literal: string): boolean {
    if (!this.sees(literal)) return false;
    this.advance(literal.length);
    return true;
  }

  expect(literal: string): void {
    if (!this.accept(literal)) throw this.failure(`expected "${literal}"`);
  }

  /** Takes what a sticky pattern matches here. */
  match(pattern: RegExp): string | undefined {
    pattern.lastIndex = this.offset;
    const found = pattern.exec(this.text)?.[0];
    if (found !== undefined) this.advance(found.length);
    return found;
  }

  require(pattern: RegExp, what: string): string {
    const found = this.match(pattern);
    if (found === undefined) throw this.failure(`expected ${what}`);
    return found;
  }

  /** Items with commas between them, in brackets. */
  list<T>(open: string, close: string, item: () => T): T[] {
    this.expect(open);
    if (this.accept(close)) return [];
    const items = this.separated(item);
    this.expect(close);
    return items;
  }

  /** One item or more, with commas between them. All recursion passes through this, so no text can overflow the stack. */
  separated<T>(item: () => T): T[] {
    if (++this.depth > MOST_NESTING) throw this.failure(`brackets nest over ${MOST_NESTING} deep`);
    const items = [item()];
    while (this.accept(",")) items.push(item());
    this.depth--;
    return items;
  }

  /** The bytes of a string literal. */
  string(): Uint8Array {
    if (!this.sees('"')) throw this.failure("expected a string");
    let end = this.offset + 1;
    for (; this.text[end] !== '"'; end += this.text[end] === "\\" ? 2 : 1) {
      if (end >= this.text.length || this.text[end] === "\n") throw this.failure("a string does not end");
    }
    const pieces = this.text.slice(this.offset + 1, end).split(/\\([\da-f]{2}|.)/is);
    const chunks = pieces.map((piece, at) => (at % 2 === 0 ? encodeText(piece) : this.escaped(piece)));

    this.advance(end + 1 - this.offset);
    return concatenate(chunks);
  }

  private escaped(code: string): Uint8Array {
    if (code.length === 2) return Uint8Array.of(Number.parseInt(code, 16));
    if (!Object.hasOwn(ESCAPES, code)) throw this.failure(`a string has the unknown escape \\${code}`);
    return encodeText(ESCAPES[code]);
  }

  /** Moves on, and past the space and comments that follow. */
  private advance(length: number): void {
    const blank = /\s+|\/\/.*/y;
    this.offset += length;
    blank.lastIndex = this.offset;
    while (blank.test(this.text)) this.offset = blank.lastIndex;
  }
}
