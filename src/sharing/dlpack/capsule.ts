// A capsule owns a DLManagedTensor until somebody takes it, as Python's does.

import { foreignMemory } from "#native";
import { describe } from "../../core/describe.ts";
import { invalidArgument, locating } from "../../core/errors.ts";
import { checkNoSurplus } from "../../core/options.ts";
import { Claim, doNothing, type Finish, newHold, setFinish } from "./lifetime.ts";
import { readDeleter } from "./struct.ts";

export function checkAddress(address: bigint): number {
  if (typeof address === "bigint" && address >= 0n && address <= Number.MAX_SAFE_INTEGER) return Number(address);
  throw invalidArgument(`expected an address, as a bigint, but got ${describe(address)}.`);
}

/** What frees the DLManagedTensor at an address. */
export function deleterCall(address: number): Finish {
  const memory = foreignMemory();
  const deleter = readDeleter(memory, address);
  return deleter === 0 ? doNothing(memory) : [deleter, address];
}

/** Owns a `DLManagedTensor`. If nobody takes it, its deleter is called at `dispose()` or at garbage collection. */
export class DLPackCapsule {
  private owned: { readonly address: number; readonly hold: number; readonly claim: Claim } | undefined;

  /** Takes over the `DLManagedTensor *` that another library has made. */
  constructor(address: bigint, ...surplus: []) {
    checkNoSurplus("DLPackCapsule", surplus);
    this.owned = locating("DLPackCapsule", () => {
      const memory = foreignMemory();
      const struct = checkAddress(address);
      const hold = newHold(memory, deleterCall(struct));
      return { address: struct, hold, claim: Claim.onHold(memory, this, hold) };
    });
  }

  /** `"dltensor"`, or `"used_dltensor"` once it has been taken, imported or disposed. */
  get name(): "dltensor" | "used_dltensor" {
    return this.owned ? "dltensor" : "used_dltensor";
  }

  /** @internal The struct, which the capsule goes on owning. */
  get address(): number {
    if (this.owned) return this.owned.address;
    throw invalidArgument('the DLPack capsule is a "used_dltensor": it was already taken, imported or disposed.');
  }

  /** Gives the `DLManagedTensor *` away. Whoever gets it must call its deleter once, from any thread. */
  take(...surplus: []): bigint {
    checkNoSurplus("take", surplus);
    const { address, owned } = this;
    const memory = foreignMemory();
    if (owned) setFinish(memory, owned.hold, doNothing(memory));
    this.dispose();
    return BigInt(address);
  }

  /** Calls the deleter, unless the tensor has been taken. */
  dispose(): void {
    const { owned } = this;
    this.owned = undefined;
    owned?.claim.recycle();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}
