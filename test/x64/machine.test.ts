import { openNativeMachine } from "#native";
import { testMachine } from "../support/machine-suite.ts";
import { TARGET_NAMES } from "./kernels.ts";

for (const name of TARGET_NAMES) testMachine(name, () => openNativeMachine(name, 7));
