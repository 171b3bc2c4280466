// Reads numbers as they are written in any country. A file has one decimal mark, which the option gives or its own numbers
// show. A lone mark before three digits, as in 1,234, shows nothing, and is never taken to group thousands unasked.

import { describe } from "../../core/describe.ts";
import { invalidArgument } from "../../core/errors.ts";

export type DecimalMark = "." | ",";

const WHOLE = /^[+-]?\d+$/;
const INFINITE = /^([+-]?)inf(inity)?$/i;
const AMBIGUOUS = /^[+-]?[1-9]\d{0,2}[.,]\d{3}$/;

/** Groups have three digits, or in India two before the last. */
function numberPattern(mark: string, other: string): RegExp {
  const grouped = `[1-9]\\d{0,2}(?<gap>[${other} \u00a0\u202f'’])(?:\\d{2,3}\\k<gap>)*\\d{3}`;
  return new RegExp(`^[+-]?(?:(?:\\d+|${grouped})(?:[${mark}]\\d*)?|[${mark}]\\d+)(?:e[+-]?\\d+)?$`, "i");
}

const PATTERNS: Readonly<Record<DecimalMark, RegExp>> = { ".": numberPattern(".", ","), ",": numberPattern(",", ".") };
const GAPS: Readonly<Record<DecimalMark, RegExp>> = { ".": /[, \u00a0\u202f'’]/g, ",": /[. \u00a0\u202f'’]/g };
const PLAIN = /^[+-]?\d+(\.\d+)?$/;
const MARKS: readonly DecimalMark[] = [".", ","];
const MARK_NAMES = { ".": "point", ",": "comma" };

const withPlainMinus = (text: string): string => text.replace("\u2212", "-");
const marksThatFit = (text: string): DecimalMark[] => MARKS.filter((mark) => PATTERNS[mark].test(text));

export class NumberReader {
  private mark: DecimalMark | undefined;
  /** Completes "the file has a decimal comma, as". */
  private evidence = "the option decimal says";

  /** @param usual The mark to assume where nothing shows one. */
  constructor(
    private readonly given: DecimalMark | undefined,
    private readonly usual: DecimalMark | undefined,
  ) {
    this.mark = given;
  }

  /** Learns the mark from a cell, if it is the first to show one. */
  note(cell: string, line: number): void {
    if (this.mark || WHOLE.test(cell)) return;
    const [mark, other] = marksThatFit(withPlainMinus(cell));
    if (mark && !other) this.settle(mark, cell, line);
  }

  /** The number in the form that JavaScript reads. */
  plain(cell: string, line: number): string {
    if (this.mark === "." ? PLAIN.test(cell) : WHOLE.test(cell)) return cell;
    const text = withPlainMinus(cell);
    const marks = marksThatFit(text);
    if (marks.length === 0) {
      if (INFINITE.test(text)) return text.replace(INFINITE, "$1Infinity");
      throw invalidArgument("is not a number. If it stands for a missing one, list it in the option missing");
    }
    if (marks.length === 1 && !this.mark) this.settle(marks[0], cell, line);
    if (AMBIGUOUS.test(text) && !this.given) this.requireDecimal(text.at(-4) as DecimalMark, cell, line);
    const { mark = "." } = this;
    if (marks.includes(mark)) return text.replace(GAPS[mark], "").replace(",", ".");
    throw invalidArgument(
      `is not a number with a decimal ${MARK_NAMES[mark]}, which the file has, as ${this.evidence}`,
    );
  }

  private requireDecimal(mark: DecimalMark, cell: string, line: number): void {
    if (!this.mark && mark === this.usual) this.settle(mark, cell, line);
    if (mark === this.mark) return;
    throw invalidArgument(
      `is ambiguous, since its ${MARK_NAMES[mark]} may mark decimals or thousands. Give the option decimal: "." or ","`,
    );
  }

  private settle(mark: DecimalMark, cell: string, line: number): void {
    this.mark = mark;
    this.evidence = `${describe(cell)} on line ${line} shows`;
  }
}
