// Whether the time to trace, load and compile a graph grows no faster than the graph.

import { runChild, type Study } from "./study.ts";

export const growth: Study = { name: "growth", run: () => runChild("growth-child.ts") };
