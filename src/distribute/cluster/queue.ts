// The work for one worker, in order. Whatever gathers while a request is under way goes in the next one, so a run of
// synchronous calls costs one round trip.

import { type DType, dtypeCode } from "../../core/dtype.ts";
import { readNumbers } from "../../core/elements.ts";
import type { MillraceError } from "../../core/errors.ts";
import { nextTurn } from "../../core/next-turn.ts";
import type { Shape } from "../../core/shape.ts";
import { attrToProto } from "../../graphdef/export/nodes.ts";
import type { QueueResponse } from "../../proto/eager_pb.ts";
import type { TensorProto, TensorShapeProto } from "../../proto/tensor_pb.ts";
import { tensorFromProto } from "../../proto/tensors.ts";
import { attr } from "../../runtime/attr.ts";
import { Failure, tick } from "./failure.ts";
import { RETURNED, type RequestItem, type WorkerLease } from "./worker-lease.ts";

/** Small enough that the worker starts early and that a failed request is quick to look into. */
const MOST_ITEMS_PER_REQUEST = 512;
const MOST_BYTES_PER_REQUEST = 2 ** 25;

/** A tensor that a worker has, or will have. */
export class RemoteHandle {
  /** Present if it will never exist. */
  failure: Failure | undefined = undefined;

  /**
   * @param device As the server names it.
   * @param shape What the shape rule could tell, until the worker has replied.
   */
  constructor(
    readonly opId: bigint,
    readonly outputNum: number,
    readonly device: string,
    readonly dtype: DType,
    public shape: Shape | null,
  ) {}

  learnShape(proto: TensorShapeProto | undefined): void {
    if (proto) this.shape = proto.dim.map(({ size }) => Number(size));
  }

  toProto(): { opId: bigint; outputNum: number; device: string; opDevice: string; dtype: number } {
    const { opId, outputNum, device, dtype } = this;
    return { opId, outputNum, device, opDevice: device, dtype: dtypeCode(dtype) };
  }
}

export interface Work {
  /** It may have to wait for a value from elsewhere. */
  item: RequestItem | Failure | Promise<RequestItem | Failure>;
  readonly inputs?: readonly RemoteHandle[];
  readonly outputs?: readonly RemoteHandle[];
  /** Roughly what it and its reply take. */
  readonly bytes?: number;
  /** Marks what computes nothing, such as a read. That is done even after a failure, and may be tried twice. */
  readonly isChore?: boolean;
  readonly onEnd?: (failure: Failure | undefined, reply?: QueueResponse) => void;
}

interface Entry extends Work {
  readonly time: number;
  next?: Entry;
}

const isPending = (item: Work["item"]): item is Promise<RequestItem | Failure> => item instanceof Promise;

/** An operation on one tensor, whose result comes back in the reply. */
function query(name: string, handle: RemoteHandle, types: Record<string, DType>): RequestItem {
  const attrs = Object.entries(types).map(([key, dtype]) => [key, attrToProto(dtype, attr.type())]);
  const opInputs = [{ item: { case: "remoteHandle", value: handle.toProto() } } as const];
  const value = { id: RETURNED, name, device: handle.device, opInputs, attrs: Object.fromEntries(attrs) };
  return { item: { case: "operation", value } };
}

export class WorkQueue {
  private oldest: Entry | undefined = undefined;
  private newest: Entry | undefined = undefined;
  private isPumping = false;
  private lastOpId = 0n;
  /** The latest failure of work here. */
  private failure: Failure | undefined = undefined;
  /** Present once the lease is gone, or it cannot be known what has run there. */
  private loss: Failure | undefined = undefined;
  /** In order of time. Each is called once all entries before its time have ended. */
  private readonly waiters: { readonly time: number; readonly notify: () => void }[] = [];

  constructor(readonly lease: WorkerLease) {}

  get isLost(): boolean {
    return this.loss !== undefined;
  }

  newOpId(): bigint {
    return ++this.lastOpId;
  }

  add(work: Work): void {
    const entry = { ...work, time: tick() };
    if (isPending(work.item)) {
      // This runs before the pump hears of the arrival.
      work.item.then((arrived) => {
        entry.item = arrived;
      });
    }
    if (this.newest) this.newest.next = entry;
    this.oldest ??= entry;
    this.newest = entry;
    if (!this.isPumping) void this.pump();
  }

  /** The handle must not be released before this has settled. */
  read(handle: RemoteHandle, bytes: number): Promise<TensorProto | Failure> {
    return new Promise((resolve) => {
      const onEnd: Work["onEnd"] = (failure, reply) => resolve(failure ?? (reply as QueueResponse).tensor[0]);
      this.add({ item: query("Identity", handle, { T: handle.dtype }), inputs: [handle], bytes, isChore: true, onEnd });
    });
  }

  release(handle: RemoteHandle): void {
    const item = { item: { case: "handleToDecref", value: handle.toProto() } } as const;
    this.add({ item, inputs: [handle], isChore: true });
  }

  /** Settles when what has been added so far has ended, well or not. */
  drained(): Promise<void> {
    if (!this.isPumping) return Promise.resolve();
    return new Promise((notify) => this.waiters.push({ time: tick(), notify }));
  }

  /** Waits, and throws the failure that the user has not been told of, if there is one. */
  async wait(): Promise<void> {
    const time = tick();
    await this.drained();
    if (this.failure?.covers(time)) throw this.failure.report();
  }

  private async pump(): Promise<void> {
    this.isPumping = true;
    while (this.oldest) {
      // Lets the code that the last reply has woken add its work first.
      await nextTurn();
      await this.oldest.item;
      const batch = this.takeBatch();
      if (batch.length > 0) await this.send(batch);
      const now = this.oldest?.time ?? Infinity;
      while (this.waiters[0]?.time < now) this.waiters.shift()?.notify();
    }
    this.isPumping = false;
  }

  /** A failure ends the batch, since the entries before it may fail first. */
  private takeBatch(): Entry[] {
    const batch: Entry[] = [];
    let bytes = 0;
    for (let entry = this.oldest; entry && !isPending(entry.item); entry = this.oldest) {
      const failure = this.obstacleTo(entry);
      bytes += failure ? 0 : (entry.bytes ?? 0);
      const isFull = batch.length === MOST_ITEMS_PER_REQUEST || bytes > MOST_BYTES_PER_REQUEST;
      if (batch.length > 0 && (isFull || (failure && !entry.isChore))) break;
      this.oldest = entry.next;
      if (!this.oldest) this.newest = undefined;
      if (failure) this.fail(entry, failure);
      else batch.push(entry);
      // Work that leaves no result can be told to have failed only if it is the last of its request.
      if (entry.onEnd && entry.outputs?.length === 0) break;
    }
    return batch;
  }

  private obstacleTo({ item, inputs, isChore, time }: Entry): Failure | undefined {
    if (!isChore && this.failure?.covers(time)) return this.failure;
    const cause = item instanceof Failure ? item : (inputs?.find(({ failure }) => failure)?.failure ?? this.loss);
    return isChore ? cause : cause?.spreadTo(time);
  }

  private fail({ outputs = [], isChore, onEnd }: Entry, failure: Failure): void {
    if (!isChore) this.failure = failure;
    for (const output of outputs) output.failure = failure;
    onEnd?.(failure);
  }

  private async send(batch: readonly Entry[]): Promise<void> {
    const outcome = await this.lease.run(batch.map(({ item }) => item as RequestItem));
    if (!Array.isArray(outcome)) return this.recover(batch, outcome.error, outcome.isInDoubt);
    batch.forEach(({ outputs = [], onEnd }, at) => {
      const reply = outcome[at];
      for (const [index, output] of outputs.entries()) output.learnShape(reply.shape[index]);
      onEnd?.(undefined, reply);
    });
  }

  /** The server does not say how far it got, so each result is looked for, and each chore is done again alone. */
  private async recover(batch: readonly Entry[], error: MillraceError, isInDoubt: boolean): Promise<void> {
    const loss = isInDoubt ? error : await this.lease.check();
    const failure = new Failure(loss ?? error);
    if (loss) {
      this.loss = failure;
      for (const entry of batch) this.fail(entry, failure);
      return;
    }
    const computing = batch.filter(({ isChore }) => !isChore);
    if (computing.length > 0) this.failure = failure;
    await Promise.all(computing.flatMap(({ outputs = [] }) => outputs.map((output) => this.lookFor(output, failure))));
    for (const { onEnd, outputs = [] } of computing) onEnd?.(outputs.length > 0 ? outputs[0].failure : failure);
    const chores = batch.filter(({ isChore }) => isChore);
    await Promise.all(chores.map((chore) => this.redo(chore, failure)));
  }

  private async lookFor(handle: RemoteHandle, failure: Failure): Promise<void> {
    const outcome = await this.lease.run([query("Shape", handle, { T: handle.dtype, out_type: "int64" })]);
    if (!Array.isArray(outcome)) handle.failure = failure;
    else handle.shape = sizesIn(outcome[0].tensor[0]);
  }

  private async redo(chore: Entry, failure: Failure): Promise<void> {
    const outcome = this.obstacleTo(chore) ?? (await this.lease.run([chore.item as RequestItem]));
    if (Array.isArray(outcome)) chore.onEnd?.(undefined, outcome[0]);
    else chore.onEnd?.(failure);
  }
}

function sizesIn(proto: TensorProto): Shape {
  const sizes = tensorFromProto(proto);
  return readNumbers(sizes.storage, sizes.dtype);
}
