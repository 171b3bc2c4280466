// The back end of every CPU target: it generates vector code for kernels, and has a machine assemble and launch it.

import { type BackendCapabilities, PLAIN_CAPABILITIES } from "../../compiler/capabilities.ts";
import { storedBytes } from "../../compiler/ir/expr.ts";
import { type LaunchRule, launchShapeOf } from "../../compiler/kernels/generated.ts";
import { generateLoops } from "../../compiler/kernels/loop-kernel.ts";
import { ProductWriter } from "../../compiler/kernels/product-kernel.ts";
import { parseSharedKernel } from "../../compiler/schedule/parse.ts";
import type { Launch } from "../../compiler/schedule/schedule.ts";
import type { KernelCode } from "../../compiler/vector/code.ts";
import { getOrCreate, runsOf, times } from "../../core/arrays.ts";
import { type Backend, inSequence, type Routine } from "../backend.ts";
import { evaluatedRoutine } from "../reference/backend.ts";
import type { Crc32cStep, LaunchList, LoadedKernel, Machine, Memory, SlotUse, TiledLaunch } from "./machine.ts";

/** The code for all kernels with one text. It lives while a routine uses it. */
interface SharedCode {
  readonly text: string;
  readonly loaded: LoadedKernel;
  readonly rule: LaunchRule;
  users: number;
}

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

function tiled({ buffers, sizes, length }: Launch, { loaded, rule }: SharedCode, threads: number): TiledLaunch {
  const pointers = buffers.map(({ slot, byteOffset, start, type }) => ({
    slot,
    byteOffset: byteOffset + start * storedBytes(type),
  }));
  const given = [...pointers, ...sizes];
  const { tiles, nanoseconds, extraArguments } = launchShapeOf(rule, given, length, threads);
  return { kernel: loaded, arguments: given.concat(extraArguments), tiles, nanoseconds };
}

export class VectorBackend implements Backend {
  readonly name: string;
  readonly threads: number;
  readonly memory: Memory;
  readonly capabilities: BackendCapabilities;
  readonly addToCrc32c: Crc32cStep | undefined;
  private readonly codeByText = new Map<string, SharedCode>();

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
    return inSequence(runs.map((run) => (run[0].movesObjects ? evaluatedRoutine(run) : this.generate(run, slotCount))));
  }

  private generate(launches: readonly Launch[], slotCount: number): Routine {
    this.loadMissing(launches);
    const codes = launches.map(({ kernel }) => this.codeByText.get(kernel) as SharedCode);
    const tiledLaunches = launches.map((launch, at) => tiled(launch, codes[at], this.threads));
    return this.routineOf(this.machine.link(tiledLaunches, slotUses(launches, slotCount)), codes);
  }

  private routineOf(list: LaunchList, codes: readonly SharedCode[]): Routine {
    for (const code of codes) code.users++;
    return {
      run: (slots) => list.run(slots),
      runAsync: (slots) => list.runAsync(slots),
      start: (slots) => list.start?.(slots),
      dispose: () => {
        for (const code of codes) {
          if (--code.users > 0) continue;
          this.codeByText.delete(code.text);
          code.loaded.dispose();
        }
      },
    };
  }

  private loadMissing(launches: readonly Launch[]): void {
    const missing = new Map<string, Launch>();
    for (const launch of launches) {
      if (!this.codeByText.has(launch.kernel)) getOrCreate(missing, launch.kernel, () => launch);
    }
    if (missing.size === 0) return;
    const rules: LaunchRule[] = [];
    const loaded = this.machine.load(this.generateInTurn(missing.values(), rules));
    [...missing.keys()].forEach((text, at) => {
      this.codeByText.set(text, { text, loaded: loaded[at], rule: rules[at], users: 0 });
    });
  }

  /** Each kernel is assembled before the next is written, so the garbage collector seldom has to move its instructions. */
  private *generateInTurn(launches: Iterable<Launch>, rules: LaunchRule[]): Iterable<KernelCode> {
    const { target, threads } = this.machine;
    for (const launch of launches) {
      const parsed = parseSharedKernel(launch);
      const { product } = parsed.kernel;
      const { code, rule } = product
        ? new ProductWriter(parsed, product, target, threads).write()
        : generateLoops(parsed, target, threads);
      rules.push(rule);
      yield code;
    }
  }
}
