// The back end of every CPU target: it generates vector code for kernels, and has a machine assemble and launch it.

import { ownerOf } from "../../compiler/ir/primitive.ts";
import { byteOffsetOf, describeKernel, type KernelDescription } from "../../compiler/kernels/describe.ts";
import { canGenerate } from "../../compiler/kernels/expand-kernel.ts";
import type { GeneratedKernel } from "../../compiler/kernels/generated.ts";
import { generateLoops } from "../../compiler/kernels/loop-kernel.ts";
import { generateProduct } from "../../compiler/kernels/product-kernel.ts";
import { simplifyLoops } from "../../compiler/kernels/simplify-loops.ts";
import { type Kernel, passCount, sourcesOf } from "../../compiler/schedule/kernel.ts";
import type { KernelCode } from "../../compiler/vector/code.ts";
import type { Target } from "../../compiler/vector/target.ts";
import { getOrCreate } from "../../core/arrays.ts";
import { type Backend, inSequence, type Placement, type Routine } from "../backend.ts";
import { evaluatedRoutine } from "../reference/backend.ts";
import type { Crc32cStep, Launch, LaunchList, LoadedKernel, Machine, Memory } from "./machine.ts";

/** The code for all kernels with one text. It lives while a routine uses it. */
interface SharedCode {
  readonly text: string;
  readonly loaded: LoadedKernel;
  readonly launchShape: GeneratedKernel["launchShape"];
  users: number;
}

interface DescribedKernel {
  readonly kernel: Kernel;
  readonly description: KernelDescription;
}

function describe(original: Kernel): DescribedKernel {
  const kernel = original.product ? original : simplifyLoops(original);
  return { kernel, description: describeKernel(kernel) };
}

/** A kernel that writes only part of a result needs the rest to be there, so that counts as a read. */
function slotUses(
  kernels: readonly Kernel[],
  placeOf: Placement,
  slotCount: number,
): { read: boolean; written: boolean }[] {
  const uses = Array.from({ length: slotCount }, () => ({ read: false, written: false }));
  for (const kernel of kernels) {
    for (const source of sourcesOf(kernel)) uses[placeOf(source).slot].read = true;
    for (const { target } of kernel.writes) {
      const use = uses[placeOf(target).slot];
      use.written = true;
      use.read ||= passCount(kernel) !== target.size || kernel.ordered.length > 0;
    }
  }
  return uses;
}

export class VectorBackend implements Backend {
  readonly name: string;
  readonly threads: number;
  readonly memory: Memory;
  readonly target: Target;
  readonly addToCrc32c: Crc32cStep | undefined;
  private readonly codeByText = new Map<string, SharedCode>();

  constructor(private readonly machine: Machine) {
    this.name = machine.target.name;
    this.threads = machine.threads;
    this.memory = machine.memory;
    this.target = machine.target;
    this.addToCrc32c = machine.addToCrc32c;
  }

  compile(kernels: readonly Kernel[], placeOf: Placement, slotCount: number): Routine {
    const runs: { readonly isGenerated: boolean; readonly kernels: Kernel[] }[] = [];
    for (const kernel of kernels) {
      const isGenerated = canGenerate(kernel.writes);
      if (runs.at(-1)?.isGenerated !== isGenerated) runs.push({ isGenerated, kernels: [] });
      runs[runs.length - 1].kernels.push(kernel);
    }
    return inSequence(
      runs.map((run) =>
        run.isGenerated ? this.generate(run.kernels, placeOf, slotCount) : evaluatedRoutine(run.kernels, placeOf),
      ),
    );
  }

  private generate(kernels: readonly Kernel[], placeOf: Placement, slotCount: number): Routine {
    const described = kernels.map(describe);
    this.loadMissing(described);
    const codes = described.map(({ description }) => this.codeByText.get(description.text) as SharedCode);
    const launches = described.map(({ description }, at): Launch => {
      const { tiles, nanoseconds, extraArguments } = codes[at].launchShape(description.openLoop?.extent ?? 0);
      const pointers = description.buffers.map((buffer) => {
        const { slot, byteOffset } = placeOf(ownerOf(buffer.primitive));
        return { slot, byteOffset: byteOffset + byteOffsetOf(buffer) };
      });
      return { kernel: codes[at].loaded, arguments: [...pointers, ...extraArguments], tiles, nanoseconds };
    });
    return this.routineOf(this.machine.link(launches, slotUses(kernels, placeOf, slotCount)), codes);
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

  private loadMissing(described: readonly DescribedKernel[]): void {
    const missing = new Map<string, DescribedKernel>();
    for (const one of described) {
      if (!this.codeByText.has(one.description.text)) getOrCreate(missing, one.description.text, () => one);
    }
    if (missing.size === 0) return;
    const launchShapes: GeneratedKernel["launchShape"][] = [];
    const loaded = this.machine.load(this.generateInTurn(missing.values(), launchShapes));
    [...missing.keys()].forEach((text, at) => {
      this.codeByText.set(text, { text, loaded: loaded[at], launchShape: launchShapes[at], users: 0 });
    });
  }

  /** Each kernel is assembled before the next is written, so the garbage collector seldom has to move its instructions. */
  private *generateInTurn(
    described: Iterable<DescribedKernel>,
    launchShapes: GeneratedKernel["launchShape"][],
  ): Iterable<KernelCode> {
    for (const { kernel, description } of described) {
      const { code, launchShape } = kernel.product
        ? generateProduct(kernel, kernel.product, description, this.target, this.threads)
        : generateLoops(kernel, description, this.target, this.threads);
      launchShapes.push(launchShape);
      yield code;
    }
  }
}
