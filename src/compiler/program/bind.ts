// A program for open sizes is plain data too: each open size in it is written as -1 less its number. Binding it to the
// sizes of a call gives an ordinary program, in a time that is small beside compiling.

import { asOpen, fixed, isOpen, SIZE_MARK } from "../../core/size.ts";
import type { Check } from "../schedule/check.ts";
import { planArena } from "../schedule/memory-plan.ts";
import { ARENA_SLOT, type BufferArgument, type Launch, type Stage } from "../schedule/schedule.ts";
import type { Program } from "./program.ts";

type Convert = (size: number) => number;

const MARKED_SIZE = new RegExp(`${SIZE_MARK}(\\d+)${SIZE_MARK}`, "g");

// A first call at a size waits for these two, which the engine has seldom optimised. Literals are faster than spreads.

function convertBuffer(
  buffer: BufferArgument,
  convert: Convert,
  offsets: readonly number[] | undefined,
): BufferArgument {
  const { slot, type, isRead, isWritten } = buffer;
  const byteOffset = offsets && slot === ARENA_SLOT ? offsets[buffer.byteOffset] : buffer.byteOffset;
  const size = convert(buffer.size);
  const start = convert(buffer.start);
  const isSame = byteOffset === buffer.byteOffset && size === buffer.size && start === buffer.start;
  return isSame ? buffer : { slot, byteOffset, type, size, start, isRead, isWritten };
}

function convertLaunch(launch: Launch, convert: Convert, offsets: readonly number[] | undefined): Launch {
  const { kernel, movesObjects, spentSlots, origins } = launch;
  const buffers = launch.buffers.map((buffer) => convertBuffer(buffer, convert, offsets));
  const sizes = launch.sizes.map(convert);
  const repeats = launch.repeats && { launches: launch.repeats.launches, count: convert(launch.repeats.count) };
  return { kernel, movesObjects, length: convert(launch.length), sizes, buffers, spentSlots, repeats, origins };
}

function convertStage(stage: Stage, convert: Convert, places: boolean): Stage {
  const tenants = stage.unplaced?.map(({ bytes, first, last }) => ({ bytes: convert(bytes), first, last }));
  const arena = places && tenants ? planArena(tenants) : undefined;
  return {
    arenaBytes: arena?.bytes ?? stage.arenaBytes,
    unplaced: arena ? undefined : tenants,
    allocations: stage.allocations.map((one) => ({
      ...one,
      bytes: convert(one.bytes),
      objects: one.objects && convert(one.objects),
    })),
    temporaries: stage.temporaries,
    batches: stage.batches.map((launches) => launches.map((launch) => convertLaunch(launch, convert, arena?.offsets))),
  };
}

function convertCheck(check: Check<number>, convert: Convert, sizes: Float64Array | undefined): Check<number> {
  const fill = (text: string): string => (sizes ? text.replace(MARKED_SIZE, (_, at) => String(sizes[at])) : text);
  const message = check.message.map((part) =>
    typeof part === "string" ? fill(part) : { ...part, names: part.names?.map((name) => fill(String(name))) },
  );
  return { ...check, shape: check.shape.map(convert), message };
}

/** Nothing that is kept between runs depends on an open size, so the prepare stages stay as they are. */
function convertProgram(program: Program, convert: Convert, sizes?: Float64Array): Program {
  const { schedule, inputs, outputs, assignments } = program;
  const withShape = <T extends { readonly shape: readonly number[] }>(one: T): T =>
    one.shape.length === 0 ? one : { ...one, shape: one.shape.map(convert) };
  const main = convertStage(schedule.main, convert, sizes !== undefined);
  const checks = schedule.checks.map((check) => convertCheck(check, convert, sizes));
  return {
    ...program,
    schedule: { ...schedule, main, checks },
    inputs: inputs.map(withShape),
    outputs: outputs.map(withShape),
    assignments: assignments.map(withShape),
  };
}

export function withSizesNumbered(program: Program): Program {
  // An open size that got into a kept result all the same ends the compilation here, rather than a run.
  for (const stage of program.schedule.prepare) convertStage(stage, fixed, false);
  return convertProgram(program, (size) => (isOpen(size) ? -1 - asOpen(size).number : size));
}

/** @param sizes By their numbers. `Math.trunc` gives a small integer unboxed. */
export function bindProgram(program: Program, sizes: Float64Array): Program {
  return convertProgram(program, (size) => (size < 0 ? Math.trunc(sizes[-1 - size]) : size), sizes);
}
