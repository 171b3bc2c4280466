import { openWasmMachine } from "../../src/backends/wasm/machine.ts";
import { testMachine } from "../support/machine-suite.ts";

testMachine("wasm", openWasmMachine);
