// Text for a terminal. Names come from model files, so all that is printed has its control characters escaped.

/** A fault of the command line itself, rather than of a model or a file. */
export class UsageError extends Error {}

/** What can move the cursor, start an escape sequence, or reorder a line. */
const CONTROLS = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;
const LINE_WIDTH = 100;

export function printable(text: string): string {
  return text.replace(CONTROLS, (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function printLines(lines: readonly string[]): void {
  process.stdout.write(`${lines.map(printable).join("\n")}\n`);
}

/** `printable` escapes as JSON does, so the text stays valid and means the same. */
export function printJson(value: unknown): void {
  printLines([JSON.stringify(value)]);
}

/** Indented lines, with the columns aligned. */
export function table(rows: readonly (readonly string[])[]): string[] {
  const cells = rows.map((row) => row.map(printable));
  const widths = cells[0]?.map((_, at) => cells.reduce((widest, row) => Math.max(widest, row[at].length), 0));
  return cells.map((row) => `  ${row.map((cell, at) => cell.padEnd(widths[at])).join("  ")}`.trimEnd());
}

/** Indented lines that hold the items, with commas between. */
export function wrapList(items: readonly string[]): string[] {
  const lines: string[] = [];
  for (const [at, item] of items.entries()) {
    const text = at === items.length - 1 ? item : `${item},`;
    if (at > 0 && lines[lines.length - 1].length + text.length < LINE_WIDTH) lines[lines.length - 1] += ` ${text}`;
    else lines.push(`  ${text}`);
  }
  return lines;
}

export const quoteAll = (names: readonly string[]): string => names.map((name) => `"${name}"`).join(", ") || "none";

export const counted = (count: number, noun: string): string =>
  `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;
