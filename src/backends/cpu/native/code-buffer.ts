// What the assemblers of all architectures can do.

/** A position in machine code, which jumps may name before it is known. */
export class Label {
  /** Negative until the label is placed. */
  offset = -1;
  /** Where the jumps are that were written before then. */
  readonly waiting: number[] = [];
}

/** Of signed integers. */
export type Comparison = "==" | "!=" | "<" | "<=" | ">" | ">=";

export interface CodeBuffer {
  readonly length: number;
  /** Writes 32-bit words at a multiple of their total size, where no code runs into them. Returns their offset. */
  data(words: readonly number[]): number;
  /** Skips to a multiple of `alignment` with bytes that must not run. */
  padTo(alignment: number): void;
  /** The same, with no-ops. */
  align(alignment: number): void;
  /** Puts a label, or a new one, at the next instruction. */
  place(label?: Label): Label;
  /** With a condition, it depends on how the latest comparison came out. */
  jump(label: Label, condition?: Comparison): void;
  finish(): Uint8Array;
}
