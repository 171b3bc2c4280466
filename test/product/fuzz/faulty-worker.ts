// Trials that fail in each way that the supervisor must notice.

import { internal } from "../../../src/core/errors.ts";
import { allowRefusal, runTrials } from "./child.ts";

const TRIALS = {
  "a bare error": () => allowRefusal(new TypeError("bare")),
  "an internal error": () => allowRefusal(internal("broken")),
  "an endless loop": () => {
    for (;;);
  },
  "an endless wait": () => new Promise(() => {}),
  "a sound trial": () => "result",
};

await runTrials(1, (_, trial) => {
  const [input, run] = Object.entries(TRIALS)[trial];
  return { input, run };
});
