// The programs of one device. Each is loaded for exact shapes. Behind those stand the ones that were compiled with open
// sizes, from which a program for new shapes is bound without compiling.

import type { StoreEntry } from "../backends/program-store.ts";
import { solveSizes } from "../compiler/ir/size-formulas.ts";
import { bindProgram } from "../compiler/program/bind.ts";
import { compileOpen } from "../compiler/program/compile.ts";
import type { Segment } from "../compiler/program/plan.ts";
import type { InputType, OpenProgram, Program } from "../compiler/program/program.ts";
import { SizeChoice, steadyInputsOf } from "../compiler/program/size-choice.ts";
import { getOrCreate } from "../core/arrays.ts";
import type { OpGraph } from "../core/graph.ts";
import { Key, KeyedCache } from "../core/keyed-cache.ts";
import type { Sliced } from "../core/sliced.ts";
import type { Task } from "../core/task.ts";
import type { Tensor } from "../core/tensor.ts";
import { addInputsToKey, compileFor, inputTypesOf, optionsFor } from "./compile-for.ts";
import { CompileLine } from "./compile-line.ts";
import { boundBytesOf, LoadedProgram, loadedBytesOf } from "./loaded-program.ts";
import { entryFor, generateAndStore, readEntry } from "./stored-programs.ts";
import type { Workspace } from "./workspace.ts";

const MOST_PROGRAM_BYTES = 64 * 2 ** 20;
/** A plan whose programs outgrow the cache would compile all of them on every call. So it grows by this for each node. */
const PROGRAM_BYTES_PER_NODE = 16 * 2 ** 10;
const MOST_PROGRAM_BYTES_FOR_LONG_PLANS = 512 * 2 ** 20;

function bytesOfOpen({ formulas: { constants, steps }, program }: OpenProgram): number {
  return constants.byteLength + steps.byteLength + (program ? loadedBytesOf(program) : 1024);
}

/** A call that has no program yet. */
interface Wanted {
  /** Names the segment and its steady inputs. */
  readonly name: Key;
  readonly segment: Segment;
  readonly types: readonly InputType[];
  readonly choice: SizeChoice;
}

export class ProgramCache {
  private readonly loaded = new KeyedCache<LoadedProgram>(MOST_PROGRAM_BYTES, (program) => program.dispose());
  private readonly open = new KeyedCache<OpenProgram>(MOST_PROGRAM_BYTES);
  private readonly line = new CompileLine();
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

  /** @param workspace Throws once the device has been released. */
  constructor(
    private readonly deviceType: string,
    private readonly workspace: () => Workspace,
  ) {}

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

  /** @param name The start of `key`, without the inputs. It is changed. */
  *add(key: Key, name: Key, segment: Segment, inputs: readonly Tensor[]): Task<LoadedProgram> {
    const { backend } = this.workspace();
    const isSteady = steadyInputsOf(segment);
    addInputsToKey(
      name,
      inputs.filter((_, at) => isSteady[at]),
      [],
    );
    const types = inputTypesOf(inputs, segment.hostPositions);
    const wanted = { name, segment, types, choice: new SizeChoice(segment, types) };
    for (const position of segment.stablePositions ?? []) backend.memory.pin(inputs[position].storage);
    const bound = backend.capabilities.takesOpenSizes ? yield* this.bind(wanted) : undefined;
    if (bound) return this.loaded.get(key) ?? this.load(key, bound, boundBytesOf(bound));
    return yield* this.line.obtain(
      key,
      () => this.loaded.get(key),
      () => this.compileFixed(key, wanted),
    );
  }

  makeRoomFor({ nodes }: OpGraph): void {
    const wanted = Math.min(nodes.length * PROGRAM_BYTES_PER_NODE, MOST_PROGRAM_BYTES_FOR_LONG_PLANS);
    this.loaded.capacity = Math.max(this.loaded.capacity, wanted);
    this.open.capacity = this.loaded.capacity;
  }

  evictWhere(test: (key: Key) => boolean): void {
    this.loaded.evictWhere(test);
    this.open.evictWhere(test);
    this.line.dropWhere(test);
  }

  private load(key: Key, program: Program, bytes: number): LoadedProgram {
    return this.loaded.set(key, new LoadedProgram(program, this.workspace()), bytes);
  }

  /** Undefined if no size can be left open. */
  private *bind(wanted: Wanted): Task<Program | undefined> {
    const { name, choice } = wanted;
    for (let variant = 0; choice.values.length > 0; variant++) {
      const key = name.with(choice.key, variant);
      // A refusal by chance says nothing of other sizes.
      const find = (): OpenProgram | undefined => this.open.get(key) ?? this.open.get(key.with(...choice.values));
      const begin = (): Sliced<void> => this.compileOpen(key, wanted, variant);
      const open = find() ?? (yield* this.line.obtain(key, find, begin));
      const sizes = solveSizes(open.formulas, choice.values);
      if (!sizes) continue;
      if (open.program) return bindProgram(open.program, sizes);
      choice.narrow(open.refusal);
      variant = -1;
    }
    return undefined;
  }

  private *compileOpen(key: Key, wanted: Wanted, variant: number): Sliced<void> {
    const { segment, choice } = wanted;
    const { backend } = this.workspace();
    const entry = this.entryOf(wanted, variant);
    const stored = readEntry<OpenProgram>(entry, backend);
    const open = stored ?? (yield* compileOpen(segment, choice, optionsFor(backend, this.deviceType)));
    const isChance = open.refusal?.reason === "chance";
    const sizes = !stored && !isChance && solveSizes(open.formulas, choice.values);
    if (sizes) yield* generateAndStore(entry, backend, open, open.program && bindProgram(open.program, sizes));
    this.open.set(isChance ? key.with(...choice.values) : key, open, bytesOfOpen(open));
  }

  private *compileFixed(key: Key, wanted: Wanted): Sliced<void> {
    const { segment, types } = wanted;
    const { backend } = this.workspace();
    const entry = this.entryOf(wanted);
    const stored = readEntry<Program>(entry, backend);
    const program = stored ?? (yield* compileFor(backend, this.deviceType, segment, types));
    if (!stored) yield* generateAndStore(entry, backend, program, program);
    yield;
    this.load(key, program, loadedBytesOf(program));
  }

  /** The first part of the name is the segment's number, which means nothing to another process. */
  private entryOf({ name, segment, choice }: Wanted, variant?: number): StoreEntry | undefined {
    const { backend } = this.workspace();
    const circumstances = (): unknown => [
      optionsFor(backend, this.deviceType),
      name.parts.slice(1),
      choice.key,
      variant,
    ];
    return entryFor(segment, backend, circumstances);
  }
}
