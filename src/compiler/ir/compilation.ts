// What the constructors of the IR share while a program is compiled. Numbers decide the order of terms and of kernels,
// so each compilation counts from zero, and gives the same program whatever was compiled before.

import { ambient } from "../../core/ambient.ts";
import { type BackendCapabilities, PLAIN_CAPABILITIES } from "../capabilities.ts";
import type { SizeSpace } from "./size-space.ts";

export class Compilation {
  /** The node or op that is being lowered. */
  origin = "";
  primitives = 0;
  atoms = 0;

  constructor(
    readonly capabilities: BackendCapabilities,
    /** Given if any size is open. */
    readonly sizeSpace?: SizeSpace,
  ) {}
}

/** For the IR that a back end makes as it generates code. Its numbers only have to differ. */
const OUTSIDE = new Compilation(PLAIN_CAPABILITIES);

/** @internal */
declare module "../../core/ambient.ts" {
  interface Ambient {
    readonly compilation?: Compilation;
  }
}

export const currentCompilation = (): Compilation => ambient().compilation ?? OUTSIDE;
