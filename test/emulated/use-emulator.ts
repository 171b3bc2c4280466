// Imported before a test, this makes every op of the process run as AVX-512 code in the emulator.

import "millrace";
import { setRootContext } from "../../src/core/dispatch.ts";
import { EagerContext } from "../../src/runtime/immediate.ts";
import { backendNamed } from "../support/backends.ts";

setRootContext(new EagerContext(() => backendNamed("avx512 (emulated)")));
