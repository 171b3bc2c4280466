import { nativeTargets, openNativeMachine } from "#native";
import { testMachine } from "../support/machine-suite.ts";

for (const name of nativeTargets().names) {
  for (const threads of [1, 7]) testMachine(`${name} on ${threads}`, () => openNativeMachine(name, threads));
}
