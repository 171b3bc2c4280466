// Walks a kernel's instructions and turns each into steps.

import { ELEMENT_BYTES, type Instruction } from "../../compiler/vector/code.ts";
import { FRAME } from "../native/layout.ts";
import type { Value } from "../native/steps.ts";
import { memory } from "./assembler.ts";
import { BINARY, type ScalarOpcode, UNARY } from "./opcodes.ts";
import { selectBroadcast, selectGather, selectLoad, selectStore } from "./select-memory.ts";
import { copy, SCALAR_RULES, selectLoop, term } from "./select-scalar.ts";
import { extractLane, isComparison, selectVectorOp, shift, splat, swapGroups } from "./select-vector.ts";
import type { Selection } from "./selection.ts";

export function selectBlock(s: Selection, block: readonly Instruction[]): void {
  for (let i = 0; i < block.length; i++) {
    const instruction = block[i];
    if ("to" in instruction) {
      if (s.usage.isDead(instruction.to)) continue;
      const reader = s.usage.soleReader(instruction.to);
      if (reader && canWaitFor(s, instruction, reader)) {
        s.deferred.set(instruction.to, instruction);
        continue;
      }
      // An op whose result goes straight into an accumulator writes it there.
      if (instruction.kind === "vector" && reader?.kind === "copy" && reader === block[i + 1]) {
        selectVectorOp(s, instruction.op, s.value(reader.to), instruction.operands);
        i++;
        continue;
      }
    }
    selectInstruction(s, instruction);
  }
}

/** Whether `reader` may be able to do the work of `instruction` as part of its own. */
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

export function selectInstruction(s: Selection, it: Instruction): void {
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
      SCALAR_RULES[it.op](s, s.value(it.to), s.value(it.a), term(s, it.b));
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
    case "loop":
      selectLoop(s, it, () => selectBlock(s, it.body));
      break;
    default:
      it satisfies never;
  }
}
