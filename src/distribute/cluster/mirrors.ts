// What has been sent to a device stays there while the original lives unchanged, so that a function's captures or a
// data set cross the network once.

import type { Storage } from "../../core/storage.ts";
import type { Tensor } from "../../core/tensor.ts";

interface Mirror {
  readonly original: WeakRef<Storage>;
  readonly stamp: number;
  readonly copy: Tensor;
}

export class Mirrors {
  private readonly byKey = new Map<string, Mirror>();
  private isSweepDue = false;

  /** @param hasFailed Whether a copy never arrived. */
  constructor(private readonly hasFailed: (copy: Tensor) => boolean) {}

  /** The copy of what `original` holds, for the caller to own. `form` tells apart the views of one storage. */
  get(original: Storage, form: string, send: () => Tensor): Tensor {
    const { stamp } = original;
    const key = `${stamp} ${form}`;
    const known = this.byKey.get(key)?.copy;
    if (known && !this.hasFailed(known)) return known.alias();
    known?.dispose();
    const copy = send();
    this.byKey.set(key, { original: new WeakRef(original), stamp, copy });
    return copy.alias();
  }

  /** Drops the copies whose originals have gone, once the running code has finished with them. */
  sweepSoon(): void {
    if (this.isSweepDue || this.byKey.size === 0) return;
    this.isSweepDue = true;
    queueMicrotask(() => this.sweep());
  }

  sweep(): void {
    this.isSweepDue = false;
    for (const [key, { original, stamp, copy }] of this.byKey) {
      const storage = original.deref();
      if (storage && storage.count > 0 && storage.stamp === stamp) continue;
      copy.dispose();
      this.byKey.delete(key);
    }
  }
}
