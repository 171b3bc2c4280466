// Imported before a test, this makes every op of the process run as AVX-512 code in the emulator.

import "millrace";
import { setRootInterpreter } from "../../src/core/dispatch.ts";
import { ImmediateInterpreter } from "../../src/devices/immediate.ts";
import { backendNamed } from "../support/backends.ts";

setRootInterpreter(new ImmediateInterpreter(() => backendNamed("avx512 (emulated)")));
