/** A place in machine code, which jumps may name before it is known. */
export class Label {
  /** Negative until the label is placed. */
  offset = -1;
  /** Where the jumps are that were written before then. */
  readonly waiting: number[] = [];
}
