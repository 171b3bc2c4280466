// Lets a summary see what each layer gives.

import { ambient, withAmbient } from "../core/ambient.ts";
import { AmbientSetting } from "../core/setting.ts";

type CallObserver = (layer: object, output: unknown) => void;

/** @internal */
declare module "../core/ambient.ts" {
  interface Ambient {
    readonly callObserver?: CallObserver;
  }
}

/** It is a setting, so that a function which was traced unobserved calls its layers again. */
export const callObserver = new AmbientSetting(() => ambient().callObserver);

export const observingCalls = <T>(observer: CallObserver, run: () => T): T =>
  withAmbient({ callObserver: observer }, run);
