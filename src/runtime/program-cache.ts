// The programs of one device. Each is loaded for exact shapes. Behind those stand the ones that were compiled with open
// sizes, from which a program for new shapes is bound without compiling.

import { solveSizes } from "../compiler/ir/size-formulas.ts";
import { bindProgram } from "../compiler/program/bind.ts";
import { compileOpen } from "../compiler/program/compile.ts";
import type { Segment } from "../compiler/program/plan.ts";
import type { InputType, OpenProgram, Program } from "../compiler/program/program.ts";
import { SizeChoice } from "../compiler/program/size-choice.ts";
import { getOrCreate } from "../core/arrays.ts";
import type { OpGraph } from "../core/graph.ts";
import { Key, KeyedCache } from "../core/keyed-cache.ts";
import type { Tensor } from "../core/tensor.ts";
import { compileFor, inputTypesOf, optionsFor } from "./compile-for.ts";
import { LoadedProgram, loadedBytesOf } from "./loaded-program.ts";
import type { Workspace } from "./workspace.ts";

const MOST_PROGRAM_BYTES = 64 * 2 ** 20;
/** A plan whose programs outgrow the cache would compile all of them on every call. So it grows by this for each node. */
const PROGRAM_BYTES_PER_NODE = 16 * 2 ** 10;
const MOST_PROGRAM_BYTES_FOR_LONG_PLANS = 512 * 2 ** 20;

function bytesOfOpen({ formulas: { constants, steps }, program }: OpenProgram): number {
  return constants.byteLength + steps.byteLength + (program ? loadedBytesOf(program) : 1024);
}

export class ProgramCache {
  private readonly loaded = new KeyedCache<LoadedProgram>(MOST_PROGRAM_BYTES, (program) => program.dispose());
  private readonly open = new KeyedCache<OpenProgram>(MOST_PROGRAM_BYTES);
  /** Keys name a segment by number, so that the cache does not keep its graph alive. */
  private readonly segmentNumbers = new WeakMap<Segment, number>();
  private segmentCount = 0;
  private readonly collectedNumbers = new Set<unknown>();
  /** A graph's segments are collected together, and one pass over the cache serves them all. */
  private readonly collectedSegments = new FinalizationRegistry<number>((number) => {
    if (this.collectedNumbers.add(number).size > 1) return;
    queueMicrotask(() => {
      this.evictWhere((key) => this.collectedNumbers.has(key.parts[0]));
      this.collectedNumbers.clear();
    });
  });

  constructor(private readonly deviceType: string) {}

  /** A new key that names the segment, to which the caller adds the inputs. */
  keyOf(segment: Segment): Key {
    const key = new Key();
    key.addNumber(
      getOrCreate(this.segmentNumbers, segment, () => {
        this.collectedSegments.register(segment, this.segmentCount);
        return this.segmentCount++;
      }),
    );
    return key;
  }

  get(key: Key): LoadedProgram | undefined {
    return this.loaded.get(key);
  }

  /** @param name The start of `key`, without the inputs. */
  add(key: Key, name: Key, segment: Segment, inputs: readonly Tensor[], workspace: Workspace): LoadedProgram {
    const { backend } = workspace;
    const types = inputTypesOf(inputs, segment.hostPositions);
    const bound = backend.capabilities.takesOpenSizes ? this.bind(name, segment, types, workspace) : undefined;
    const program = bound ?? compileFor(backend, this.deviceType, segment, types);
    for (const position of segment.stablePositions ?? []) backend.memory.pin(inputs[position].storage);
    return this.loaded.set(key, new LoadedProgram(program, workspace), loadedBytesOf(program));
  }

  makeRoomFor({ nodes }: OpGraph): void {
    const wanted = Math.min(nodes.length * PROGRAM_BYTES_PER_NODE, MOST_PROGRAM_BYTES_FOR_LONG_PLANS);
    this.loaded.capacity = Math.max(this.loaded.capacity, wanted);
    this.open.capacity = this.loaded.capacity;
  }

  evictWhere(test: (key: Key) => boolean): void {
    this.loaded.evictWhere(test);
    this.open.evictWhere(test);
  }

  /** Undefined if no size can be left open. */
  private bind(name: Key, segment: Segment, types: readonly InputType[], { backend }: Workspace): Program | undefined {
    const choice = new SizeChoice(segment, types);
    for (let variant = 0; choice.values.length > 0; variant++) {
      const key = name.with(choice.key, variant);
      const open =
        this.open.get(key) ?? this.keep(key, compileOpen(segment, choice, optionsFor(backend, this.deviceType)));
      const sizes = solveSizes(open.formulas, choice.values);
      if (!sizes) continue;
      if (open.program) return bindProgram(open.program, sizes);
      choice.narrow(open.refusal);
      variant = -1;
    }
    return undefined;
  }

  /** A refusal by chance says nothing of other sizes. */
  private keep(key: Key, open: OpenProgram): OpenProgram {
    return open.refusal?.reason === "chance" ? open : this.open.set(key, open, bytesOfOpen(open));
  }
}
