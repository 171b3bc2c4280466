// Puts questions about ops to real TensorFlow. It takes seconds to start, so they go in batches.

import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { allAttrsOf, type Call, type Case, type Packed, packAttrs } from "../../test/ops/suite/cases.ts";
import { tensorflowPython } from "../peers.ts";

const SCRIPT = fileURLToPath(new URL("answer.py", import.meta.url));

const ONEDNN_SETTINGS = {
  // Only oneDNN has the gradient of a dilated convolution, and by default it is off on some processors.
  TF_ENABLE_ONEDNN_OPTS: "1",
  // With AVX-512 and one thread, it skips rows of a Conv3D whose stride leaves a single column.
  ONEDNN_MAX_CPU_ISA: "AVX2",
};

export interface Question extends Call {
  /** The outputs' gradients, or true to have some made up. */
  readonly dy?: readonly (Packed | null)[] | true;
}

export type Answer = Pick<Case, "outputs" | "grad" | "error"> & { readonly message?: string };

/** Answers come back in a file, since TensorFlow writes its own notes to both output streams. */
export function ask<T>(questions: readonly object[], script = SCRIPT): T[] {
  const folder = mkdtempSync(join(tmpdir(), "millrace-"));
  try {
    const file = join(folder, "answers.jsonl");
    const { status, stderr, error } = spawnSync(tensorflowPython(), [script, file], {
      input: questions.map((question) => `${JSON.stringify(question)}\n`).join(""),
      env: { ...process.env, TF_CPP_MIN_LOG_LEVEL: "3", ...ONEDNN_SETTINGS },
      encoding: "utf8",
    });
    const lines = readFileSync(file, { encoding: "utf8", flag: "a+" }).split("\n").slice(0, -1);
    if (status === 0) return lines.map((line) => JSON.parse(line));
    const question = JSON.stringify(questions[lines.length])?.slice(0, 400);
    throw new Error(`TensorFlow stopped at ${question}:\n${stderr}`, { cause: error });
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** TensorFlow is given every attribute. */
export function withAllAttrs<T extends Call>(call: T): T {
  return call.steps ? call : { ...call, attrs: packAttrs(allAttrsOf(call)) };
}
