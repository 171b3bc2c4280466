// The data behind TensorFlow.js's tensors: one of our storages, with a count of the tensors that share it.

import type { Storage } from "../core/storage.ts";
import { dropDerived, keepDerived } from "../runtime/kept.ts";
import type { DataId, DataStorage, TfjsDType } from "./peer.ts";

export class TfjsData {
  count = 1;
  /** Absent once it is disposed, or has moved to another backend. */
  store: DataStore | undefined = undefined;

  /** @param usesToStable How many times it must serve as a weight before it is taken for one that lasts. */
  constructor(
    readonly storage: Storage,
    readonly dtype: TfjsDType,
    private usesToStable: number,
  ) {}

  /** Counts a use, and says whether what is derived from it is worth keeping. */
  useAsWeight(): boolean {
    if (this.usesToStable === 0) keepDerived(this.storage);
    if (this.usesToStable >= 0) this.usesToStable--;
    return this.usesToStable < 0;
  }

  release(): void {
    this.store = undefined;
    if (this.usesToStable < 0) dropDerived(this.storage);
    this.storage.release();
  }
}

/** Data that was made here is its own id, which spares small ops a weak map. Only what moved here is looked up. */
export class DataStore {
  size = 0;

  constructor(private readonly movedHere: DataStorage<TfjsData>) {}

  add(data: TfjsData, id: DataId = data): DataId {
    if (id !== data) this.movedHere.set(id, data);
    data.store = this;
    this.size++;
    return id;
  }

  has(id: DataId): boolean {
    return this.isOwn(id) || this.movedHere.has(id);
  }

  /** Fetches it from another backend if need be. */
  get(id: DataId): TfjsData {
    return this.isOwn(id) ? id : this.movedHere.get(id);
  }

  delete(id: DataId): void {
    const data = this.get(id);
    if (id !== data) this.movedHere.delete(id);
    data.release();
    this.size--;
  }

  private isOwn(id: DataId): id is TfjsData {
    return id instanceof TfjsData && id.store === this;
  }
}
