import type { Backend } from "../backends/backend.ts";
import { Turns } from "../core/turns.ts";
import { Arenas } from "./arena.ts";
import { KeptResults } from "./kept.ts";

/** A back end, and the memory and the turns that the programs compiled for it share. */
export class Workspace {
  readonly arenas: Arenas;
  readonly kept = new KeptResults();
  readonly turns = new Turns();

  constructor(readonly backend: Backend) {
    this.arenas = new Arenas(backend.memory);
  }
}
