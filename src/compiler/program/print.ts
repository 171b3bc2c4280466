// A program as text, for people who work on the compiler.

import { getOrCreate } from "../../core/arrays.ts";
import { showShape } from "../../core/shape.ts";
import { type Allocation, type Launch, type Stage, slotOfInput } from "../schedule/schedule.ts";
import type { Program } from "./program.ts";

function showAllocation({ slot, bytes, objects, overwrites }: Allocation): string {
  const size = objects === undefined ? `${bytes} bytes` : `${objects} objects`;
  return `  $${slot} = ${size}${overwrites === undefined ? "" : `, over $${overwrites} if it can`}`;
}

export function printProgram({ schedule, inputs, outputs, reads, assignments, randomDraws }: Program): string {
  const { prepare, main, constants, checks, outputSlots } = schedule;
  const kernelNames = new Map<string, string>();
  const showLaunch = ({ kernel, length, buffers, repeats, origins }: Launch): string => {
    const name = getOrCreate(kernelNames, kernel, () => `k${kernelNames.size}`);
    const addresses = buffers.map(({ slot, byteOffset, start }) => `$${slot}+${byteOffset}[${start}]`);
    const heading = repeats ? `  ${repeats.count} times, the next ${repeats.launches}:\n` : "";
    return `${heading}  ${name}(${[...addresses, ...(length > 0 ? [`n = ${length}`] : [])].join(", ")}) for ${origins.join(", ")}`;
  };
  const showStage = (title: string, { arenaBytes, allocations, temporaries, batches }: Stage): string[] => [
    `${title}, with an arena of ${arenaBytes} bytes:`,
    ...[...allocations, ...temporaries].map(showAllocation),
    ...batches.flat().map(showLaunch),
  ];
  return [
    ...inputs.map(({ dtype, shape }, at) => `$${slotOfInput(at)} = input ${dtype} ${showShape(shape)}`),
    `reads the variables of inputs [${reads}], and takes ${randomDraws} random draws`,
    ...constants.map(({ slot, elements }) => `$${slot} = ${elements.length} constants`),
    ...prepare.flatMap((stage) =>
      showStage(`prepare when [${stage.watchedSlots.map((slot) => `$${slot}`)}] change`, stage),
    ),
    ...showStage("main", main),
    ...checks.map(({ position, code }) => `fail with ${code} if $${position} is a position`),
    ...outputs.map(({ dtype, shape }, at) => `return $${outputSlots[at]} as ${dtype} ${showShape(shape)}`),
    ...assignments.map(({ position }, at) => `assign $${outputSlots[outputs.length + at]} through input ${position}`),
    ...[...kernelNames].map(([text, name]) => `\n${name}: ${text}`),
  ].join("\n");
}
