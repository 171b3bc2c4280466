// A Machine whose kernels run in the emulator. Each run sends the code and the slots, and takes the written slots
// back. In the guest every slot ends at an absent page, so an access that a mask should have stopped is an error.

import type { KernelBinary, LoadedKernel, Machine, SlotUse, TiledLaunch } from "../../src/backends/cpu/machine.ts";
import { assembleKernel } from "../../src/backends/cpu/x64/kernel.ts";
import { Heap } from "../../src/backends/heap.ts";
import type { Target } from "../../src/compiler/vector/target.ts";
import { getOrCreate, roundUp } from "../../src/core/arrays.ts";
import { internal, resourceExhausted } from "../../src/core/errors.ts";
import type { Storage } from "../../src/core/storage.ts";
import { Emulator, GUEST } from "./emulator.ts";
import { Request, wordsOf } from "./request.ts";

const AVX512: Target = {
  name: "avx512",
  vectorBytes: 64,
  vectorRegisters: 32,
  hasFusedMultiplyAdd: true,
  level1CacheBytes: 32 * 1024,
  level2CacheBytes: 1024 * 1024,
};

const PAGE_BYTES = 4096;
const LONGEST_INSTRUCTION_BYTES = 15;

const FAILURES: Record<number, string> = {
  6: "has an invalid instruction",
  13: "caused a general protection fault",
  14: "touched an absent page",
};

type EmulatedKernel = LoadedKernel & KernelBinary;

/** Where a storage travels in the request, and where kernels use it. */
interface Place {
  readonly inRequest: number;
  readonly address: number;
}

class EmulatedProcessor {
  private readonly emulator = new Emulator();
  private absentPages: number[] = [];

  run(launches: readonly TiledLaunch[], uses: readonly SlotUse[], slots: readonly Storage[]): void {
    const request = new Request();
    const { places, absentPages } = this.place(request, slots);
    const replyBytes = request.end - GUEST.REQUEST;
    const codeAddresses = new Map<Uint8Array, number>();
    for (const { kernel, arguments: values, tiles } of launches) {
      const { bytes, entry } = kernel as EmulatedKernel;
      const code = getOrCreate(codeAddresses, bytes, () => request.add(bytes)) + entry;
      const words = values.map((value) =>
        typeof value === "number" ? value : places[value.slot].address + value.byteOffset,
      );
      request.launch(code, request.add(wordsOf(words)), tiles);
    }
    const written = [...uses.keys()].filter((slot) => uses[slot].written);
    for (const slot of written) request.copy(places[slot].inRequest, places[slot].address, slots[slot].byteLength);
    const requestBytes = request.finish();
    const reply = this.emulator.exchange(requestBytes, replyBytes);
    this.absentPages = absentPages;
    checkStatus(requestBytes, reply);
    for (const slot of written) {
      const start = places[slot].inRequest - GUEST.REQUEST;
      slots[slot].bytes().set(reply.subarray(start, start + slots[slot].byteLength));
    }
  }

  private place(request: Request, slots: readonly Storage[]): { places: Place[]; absentPages: number[] } {
    const places = new Map<Storage, Place>();
    const absentPages: number[] = [];
    for (const page of this.absentPages) request.setPresent(page, true);
    const placeOne = (storage: Storage): Place => {
      const end = (absentPages.at(-1) ?? GUEST.FREE_MEMORY) + PAGE_BYTES + roundUp(storage.byteLength, PAGE_BYTES);
      if (end >= GUEST.MEMORY_BYTES) throw resourceExhausted(`${slots.length} slots do not fit the emulated machine.`);
      const place = { inRequest: request.add(storage.bytes()), address: end - storage.byteLength };
      request.copy(place.address, place.inRequest, storage.byteLength);
      request.setPresent(end, false);
      absentPages.push(end);
      return place;
    };
    return { places: slots.map((storage) => getOrCreate(places, storage, () => placeOne(storage))), absentPages };
  }
}

function checkStatus(request: Buffer, reply: Buffer): void {
  const [status, instruction, address] = [GUEST.HEADER_STATUS, GUEST.HEADER_INSTRUCTION, GUEST.HEADER_ADDRESS].map(
    (offset) => Number(reply.readBigUInt64LE(offset)),
  );
  if (status === GUEST.STATUS_DONE) return;
  const failure = `an emulated kernel ${FAILURES[status] ?? `raised exception ${status}`}`;
  const start = instruction - GUEST.REQUEST;
  const code = request.toString("hex", start, start + LONGEST_INSTRUCTION_BYTES);
  throw internal(`${failure}, at the code ${code}. The last page fault was at 0x${address.toString(16)}.`);
}

/** @param assemble Given by tests that plant a fault. */
export function openEmulatedMachine(assemble = assembleKernel): Machine {
  const processor = new EmulatedProcessor();
  return {
    target: AVX512,
    threads: 1,
    memory: new Heap(),
    assemble: (code) => assemble(code, AVX512),
    load: (binaries) => binaries.map(({ bytes, entry }): EmulatedKernel => ({ bytes, entry, dispose() {} })),
    link: (launches, uses) => ({
      run: (slots) => processor.run(launches, uses, slots),
      runAsync: async (slots) => processor.run(launches, uses, slots),
    }),
  };
}
