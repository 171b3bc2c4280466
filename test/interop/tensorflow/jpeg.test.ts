// DecodeJpeg against TensorFlow's accurate method, on every sampling, colour space and coding, at many sizes.

import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { tensorflowPython } from "../../../scripts/peers.ts";
import { scratchFolder } from "../../io/support.ts";
import { assertTensorFlowsPixels } from "../../ops/jpeg-answers.ts";

test("JPEG files of every kind decode to TensorFlow's very pixels", async (t) => {
  const folder = scratchFolder(t);
  const script = fileURLToPath(new URL("jpeg-files.py", import.meta.url));
  execFileSync(tensorflowPython(), [script, folder], { stdio: "pipe" });
  t.diagnostic(`${await assertTensorFlowsPixels(folder)} calls`);
});
