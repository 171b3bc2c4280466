// Turns each of a kernel's instructions into steps.

import type { Instruction } from "../../../compiler/vector/code.ts";
import { FRAME } from "../native/layout.ts";
import type { SelectionRules, StraightInstruction } from "../native/selector.ts";
import { STACK } from "./assembler.ts";
import { TRANSFERS } from "./opcodes.ts";
import { selectBroadcast, selectGather, selectLoad, selectStore } from "./select-memory.ts";
import { copy, SCALAR_RULES, selectLoop } from "./select-scalar.ts";
import { EXTREMA, shift, swapGroups, VECTOR_RULES } from "./select-vector.ts";
import type { Selection } from "./selection.ts";

export const RULES: SelectionRules<Selection> = { instruction: selectInstruction, loop: selectLoop, canWaitFor };

/** A sum may absorb a scalar product, and an "or" two extrema. */
function canWaitFor(s: Selection, instruction: Instruction, reader: Instruction): boolean {
  if (instruction.kind === "scalar") return instruction.op === "mul" && reader.kind === "scalar" && reader.op === "add";
  if (instruction.kind !== "vector" || reader.kind !== "vector") return false;
  return instruction.op in EXTREMA && reader.op.endsWith(".or") && s.usage.isReadBeforeAnyUpdate(instruction.to);
}

function selectInstruction(s: Selection, it: StraightInstruction): void {
  const { assembler } = s;
  switch (it.kind) {
    case "vector":
      VECTOR_RULES[it.op](s, s.value(it.to), it.operands);
      break;
    case "scalar":
      SCALAR_RULES[it.op](s, s.value(it.to), it.a, it.b);
      break;
    case "load":
      s.bind(it.to, selectLoad(s, it.element, it.address, it.count));
      break;
    case "broadcast":
      s.bind(it.to, selectBroadcast(s, it.to, it.element, it.address));
      break;
    case "gather":
      s.bind(it.to, selectGather(s, it.element, it.address, s.value(it.indices), it.count));
      break;
    case "store":
      selectStore(s, s.value(it.from), it.element, it.address, it.count);
      break;
    case "prefetch": {
      const { base, offset } = s.place(it.address, 8);
      s.add(undefined, [base], (_, inputs) => assembler.prefetch(inputs[0], offset));
      break;
    }
    case "constant":
      s.bind(it.to, s.constant(it.words));
      break;
    case "integer":
      s.bind(it.to, s.integer(it.value));
      break;
    case "splat":
      s.add(s.value(it.to), [s.value(it.from)], (to, inputs) => assembler.splat(to, inputs[0]));
      break;
    case "copy":
      copy(s, s.value(it.to), s.value(it.from));
      break;
    case "firstLane":
      s.add(s.value(it.to), [s.value(it.from)], (to, inputs) => assembler.extractLane(to, inputs[0], 0));
      break;
    case "swapLanes":
      swapGroups(s, s.value(it.to), s.value(it.from), it.bits * it.distance);
      break;
    case "shift":
      shift(s, it.op, s.value(it.from), it.count, s.value(it.to));
      break;
    case "tile":
      s.add(s.value(it.to), [], (to) => assembler.load(TRANSFERS.x, to, STACK, s.frameDistance + FRAME.tile));
      break;
    case "scratch":
      s.add(s.value(it.to), [], (to) => assembler.addInteger(to, STACK, s.frameDistance + FRAME.scratch));
      break;
    case "argument":
      s.add(s.value(it.to), [], (to) => {
        assembler.load(TRANSFERS.x, to, STACK, s.frameDistance + FRAME.arguments);
        assembler.load(TRANSFERS.x, to, to, 8 * it.position);
      });
      break;
    default:
      it satisfies never;
  }
}
