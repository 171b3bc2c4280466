// The back end of every CPU target: it generates vector code for kernels, and has a machine assemble and launch it.

import { type BackendCapabilities, PLAIN_CAPABILITIES } from "../../compiler/capabilities.ts";
import { storedBytes } from "../../compiler/ir/expr.ts";
import { launchShapeOf } from "../../compiler/kernels/generated.ts";
import { generateLoops } from "../../compiler/kernels/loop-kernel.ts";
import { ProductWriter } from "../../compiler/kernels/product-kernel.ts";
import type { ProcedureLaunch } from "../../compiler/procedure/procedure.ts";
import { parseSharedKernel } from "../../compiler/schedule/parse.ts";
import type { Launch } from "../../compiler/schedule/schedule.ts";
import { getOrCreate, runsOf, times } from "../../core/arrays.ts";
import { Key, KeyedCache } from "../../core/keyed-cache.ts";
import { finish, type Sliced } from "../../core/sliced.ts";
import { type Backend, type GeneratedCode, inSequence, type Routine } from "../backend.ts";
import { evaluatedRoutine } from "../reference/backend.ts";
import type { Crc32cStep, LaunchList, LoadedKernel, Machine, Memory, SlotUse, TiledLaunch } from "./machine.ts";

const MOST_UNLOADED_CODE_BYTES = 8 * 2 ** 20;

/** It lives while a routine uses it. */
interface SharedCode {
  readonly code: GeneratedCode;
  readonly loaded: LoadedKernel;
  users: number;
}

const keyOf = (text: string): Key => new Key().with(text);

function slotUses(launches: readonly Launch[], slotCount: number): SlotUse[] {
  const uses = times(slotCount, () => ({ read: false, written: false }));
  for (const { buffers } of launches) {
    for (const { slot, isRead, isWritten } of buffers) {
      uses[slot].read ||= isRead;
      uses[slot].written ||= isWritten;
    }
  }
  return uses;
}

function tiled({ buffers, sizes, length }: Launch, { loaded, code }: SharedCode, threads: number): TiledLaunch {
  const pointers = buffers.map(({ slot, byteOffset, start, type }) => ({
    slot,
    byteOffset: byteOffset + start * storedBytes(type),
  }));
  const given = [...pointers, ...sizes];
  const { tiles, nanoseconds, extraArguments } = launchShapeOf(code.rule, given, length, threads);
  return { kernel: loaded, arguments: given.concat(extraArguments), tiles, nanoseconds };
}

export class VectorBackend implements Backend {
  readonly name: string;
  readonly threads: number;
  readonly memory: Memory;
  readonly capabilities: BackendCapabilities;
  readonly addToCrc32c: Crc32cStep | undefined;
  private readonly codeByText = new Map<string, SharedCode>();
  private readonly generated = new KeyedCache<GeneratedCode>(MOST_UNLOADED_CODE_BYTES);
  /** There are few, so they stay. */
  private readonly procedures = new Map<string, LoadedKernel>();

  constructor(private readonly machine: Machine) {
    this.name = machine.target.name;
    this.threads = machine.threads;
    this.memory = machine.memory;
    this.capabilities = {
      ...PLAIN_CAPABILITIES,
      vectors: machine.target,
      wantsSimpleLoops: true,
      takesOpenSizes: true,
    };
    this.addToCrc32c = machine.addToCrc32c;
  }

  load(launches: readonly Launch[], slotCount: number): Routine {
    const runs = runsOf(launches, ([first], launch) => first.movesObjects === launch.movesObjects);
    return inSequence(runs.map((run) => (run[0].movesObjects ? evaluatedRoutine(run) : this.link(run, slotCount))));
  }

  loadProcedure({ procedure, inputCount, slotCount, sizes, tiles, nanoseconds }: ProcedureLaunch): Routine {
    const { machine } = this;
    const load = (): LoadedKernel => machine.load([machine.assemble(procedure.generate(machine.target))])[0];
    const uses = times(slotCount, (slot) => ({ read: true, written: slot >= inputCount }));
    const kernel = getOrCreate(this.procedures, procedure.name, load);
    const pointers = times(slotCount, (slot) => ({ slot, byteOffset: 0 }));
    return this.routineOf(machine.link([{ kernel, arguments: [...pointers, ...sizes], tiles, nanoseconds }], uses), []);
  }

  *generate(launches: readonly Launch[]): Sliced<GeneratedCode[]> {
    const codes = new Map<string, GeneratedCode>();
    for (const launch of launches) {
      const { kernel: text, movesObjects } = launch;
      if (movesObjects || codes.has(text)) continue;
      codes.set(
        text,
        this.codeByText.get(text)?.code ?? this.generated.get(keyOf(text)) ?? (yield* this.write(launch)),
      );
    }
    return [...codes.values()];
  }

  adopt(code: GeneratedCode): void {
    const key = keyOf(code.text);
    if (!this.generated.get(key)) this.generated.set(key, code, code.bytes.length + code.text.length);
  }

  private link(launches: readonly Launch[], slotCount: number): Routine {
    this.loadMissing(launches);
    const codes = launches.map(({ kernel }) => this.codeByText.get(kernel) as SharedCode);
    const tiledLaunches = launches.map((launch, at) => tiled(launch, codes[at], this.threads));
    return this.routineOf(this.machine.link(tiledLaunches, slotUses(launches, slotCount)), codes);
  }

  private routineOf(list: LaunchList, codes: readonly SharedCode[]): Routine {
    for (const shared of codes) shared.users++;
    return {
      run: (slots) => list.run(slots),
      runAsync: (slots) => list.runAsync(slots),
      start: (slots) => list.start?.(slots),
      dispose: () => {
        for (const shared of codes) {
          if (--shared.users > 0) continue;
          this.codeByText.delete(shared.code.text);
          shared.loaded.dispose();
        }
      },
    };
  }

  private loadMissing(launches: readonly Launch[]): void {
    const missing = launches.filter(({ kernel }) => !this.codeByText.has(kernel));
    if (missing.length === 0) return;
    const codes = finish(this.generate(missing));
    for (const [at, loaded] of this.machine.load(codes).entries()) {
      this.codeByText.set(codes[at].text, { code: codes[at], loaded, users: 0 });
    }
  }

  private *write(launch: Launch): Sliced<GeneratedCode> {
    const { target, threads } = this.machine;
    const parsed = parseSharedKernel(launch);
    const { product } = parsed.kernel;
    const { code, rule } = product
      ? new ProductWriter(parsed, product, target, threads).write()
      : generateLoops(parsed, target, threads);
    yield;
    const generated = { ...this.machine.assemble(code), text: launch.kernel, rule };
    this.adopt(generated);
    yield;
    return generated;
  }
}
