// Turns each of a kernel's instructions into steps.

import { ELEMENT_BYTES, type Instruction } from "../../../compiler/vector/code.ts";
import { FRAME } from "../native/layout.ts";
import type { SelectionRules, StraightInstruction } from "../native/selector.ts";
import type { Value } from "../native/steps.ts";
import { memory } from "./assembler.ts";
import { BINARY, type ScalarOpcode, UNARY } from "./opcodes.ts";
import { selectBroadcast, selectGather, selectLoad, selectStore } from "./select-memory.ts";
import { copy, SCALAR_RULES, selectLoop } from "./select-scalar.ts";
import { extractLane, isComparison, selectVectorOp, shift, splat, swapGroups } from "./select-vector.ts";
import type { Selection } from "./selection.ts";

export const RULES: SelectionRules<Selection> = { instruction: selectInstruction, loop: selectLoop, canWaitFor };

function canWaitFor(s: Selection, instruction: Instruction, reader: Instruction): boolean {
  if (reader.kind !== "vector") return false;
  switch (instruction.kind) {
    case "load":
      return instruction.count * ELEMENT_BYTES[instruction.element] === s.size;
    case "broadcast":
      return s.isAvx512;
    case "vector": {
      if (!s.isAvx512 || !isComparison(instruction.op) || !reader.op.endsWith(".select")) return false;
      // An accumulator may change before the reader.
      return !instruction.operands.some((operand) => s.usage.isAccumulator(operand));
    }
    default:
      return false;
  }
}

function fromFrame(s: Selection, opcode: ScalarOpcode, field: number, to: Value): void {
  s.add(to, [], (to) => s.assembler.binary(opcode, to, s.inFrame(field)));
}

function selectInstruction(s: Selection, it: StraightInstruction): void {
  switch (it.kind) {
    case "vector":
      selectVectorOp(s, it.op, s.value(it.to), it.operands);
      break;
    case "load":
      selectLoad(s, s.value(it.to), it.element, s.place(it.address), it.count);
      break;
    case "broadcast":
      selectBroadcast(s, s.value(it.to), it.element, s.place(it.address));
      break;
    case "store":
      selectStore(s, s.value(it.from), it.element, s.place(it.address), it.count);
      break;
    case "gather":
      selectGather(s, s.value(it.to), it.element, s.place(it.address), s.value(it.indices), it.count);
      break;
    case "prefetch":
      s.add(undefined, [s.place(it.address)], (_, operands) => s.assembler.unary(UNARY.prefetcht0, operands[0]));
      break;
    case "scalar":
      SCALAR_RULES[it.op](s, s.value(it.to), s.value(it.a), s.term(it.b));
      break;
    case "copy":
      copy(s, s.value(it.to), s.value(it.from));
      break;
    case "shift":
      shift(s, it.op, s.value(it.from), it.count, s.value(it.to));
      break;
    case "swapLanes":
      swapGroups(s, s.value(it.to), s.value(it.from), (it.bits / 8) * it.distance);
      break;
    case "splat":
      splat(s, s.value(it.to), s.value(it.from));
      break;
    case "firstLane":
      extractLane(s, s.value(it.from), 0, s.value(it.to));
      break;
    case "constant":
      s.bind(it.to, s.constant(it.words));
      break;
    case "integer":
      s.bind(it.to, s.integer(it.value));
      break;
    case "argument":
      s.add(s.value(it.to), [], (to) => {
        s.assembler.binary(BINARY.load, to, s.inFrame(FRAME.arguments));
        s.assembler.binary(BINARY.load, to, memory(to, 8 * it.position));
      });
      break;
    case "tile":
      fromFrame(s, BINARY.load, FRAME.tile, s.value(it.to));
      break;
    case "scratch":
      fromFrame(s, BINARY.lea, FRAME.scratch, s.value(it.to));
      break;
    default:
      it satisfies never;
  }
}
