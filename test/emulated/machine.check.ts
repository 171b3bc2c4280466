import { openEmulatedMachine } from "../../scripts/emulate-avx512/machine.ts";
import { testMachine } from "../support/machine-suite.ts";

testMachine("emulated avx512", openEmulatedMachine);
