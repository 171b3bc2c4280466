// Compares GNU objdump's reading of machine code with the text that was meant.

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

export interface Disassembler {
  readonly program: string;
  readonly options: readonly string[];
  /** Removes what depends on objdump's version, or on which of two equal encodings was chosen. */
  normalise(text: string): string;
}

function disassemble(bytes: Uint8Array, { program, options, normalise }: Disassembler): Map<number, string> {
  const folder = mkdtempSync(join(tmpdir(), "millrace-encodings-"));
  try {
    const file = join(folder, "code.bin");
    writeFileSync(file, bytes);
    const args = ["-D", "-b", "binary", ...options, "--no-show-raw-insn", file];
    const listing = execFileSync(program, args, { encoding: "utf8", maxBuffer: 2 ** 28 });
    const lines = [...listing.matchAll(/^ *([0-9a-f]+):\t(.*)$/gm)];
    return new Map(lines.map(([, offset, text]) => [Number.parseInt(offset, 16), normalise(text)]));
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** @param expected The text of every instruction, by its offset. */
export function checkEncodings(bytes: Uint8Array, expected: Map<number, string>, disassembler: Disassembler): void {
  const found = disassemble(bytes, disassembler);
  const wrong = [...expected].filter(([offset, text]) => found.get(offset) !== text);
  for (const [offset, text] of wrong.slice(0, 30)) console.error(`expected ${text}\n     got ${found.get(offset)}`);
  console.log(`${expected.size - wrong.length} of ${expected.size} encodings match; objdump read ${found.size}.`);
  if (wrong.length > 0 || found.size !== expected.size) process.exitCode = 1;
}
