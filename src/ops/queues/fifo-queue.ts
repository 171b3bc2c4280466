// A first-in, first-out queue of tuples of tensors.
//
// Those who wait stand in two lines, and are served in order. A waiting dequeue takes nothing until it can take all
// that it wants, so cancelling one loses no element. What it wants counts as room, so it may want more than fits.

import type { DType } from "../../core/dtype.ts";
import { cancelled, failedPrecondition, type MillraceError, outOfRange } from "../../core/errors.ts";
import type { Shape } from "../../core/shape.ts";
import { abortError, onAbort, type Step, type Task } from "../../core/task.ts";
import type { Handle, Tensor } from "../../core/tensor.ts";
import { Resource } from "../../runtime/resource.ts";
import type { Contents } from "../lists/contents.ts";

export type QueueElement = readonly Tensor[];

export interface QueueType {
  readonly dtypes: readonly DType[];
  /** Empty if elements may have any shapes. */
  readonly shapes: readonly (Shape | null)[];
  /** Infinity if there is no bound. */
  readonly capacity: number;
}

export function contentsOfQueue({ dtypes, shapes }: QueueType): Contents {
  return {
    dtype: "variant",
    shape: null,
    components: dtypes.map((dtype, at) => ({ dtype, shape: shapes[at] ?? null })),
  };
}

interface Request {
  /** How many elements it has yet to give or take. */
  left: number;
  /** Those to give, or those that were taken. */
  elements: readonly QueueElement[];
  readonly acceptsFewer?: boolean;
  error?: MillraceError;
  wake?: () => void;
}

class Line {
  private readonly requests = new Set<Request>();
  /** The sum of what is left of the requests. */
  left = 0;

  get first(): Request | undefined {
    return this.requests.values().next().value;
  }

  join(request: Request): void {
    this.requests.add(request);
    this.left += request.left;
  }

  end(request: Request, error?: MillraceError): void {
    if (!this.requests.delete(request)) return;
    this.left -= request.left;
    request.error = error;
    request.wake?.();
  }

  endAll(error: () => MillraceError): void {
    for (const request of this.requests) this.end(request, error());
  }
}

export class FifoQueue extends Resource implements Handle {
  readonly contents: Contents;
  override readonly ordersItsUsers = true;
  isClosed = false;
  /** Those before `head` have been taken. */
  private elements: QueueElement[] = [];
  private head = 0;
  private readonly givers = new Line();
  private readonly takers = new Line();

  constructor(
    name: string,
    readonly type: QueueType,
  ) {
    super(name);
    this.contents = contentsOfQueue(type);
  }

  get size(): number {
    return this.elements.length - this.head;
  }

  /** Takes over the tensors. */
  *enqueue(elements: readonly QueueElement[]): Task<void> {
    if (this.isClosed) throw this.closedError();
    const request = { left: elements.length, elements };
    const mustWait = this.givers.left + elements.length > this.room;
    if (elements.length > 0) yield* this.submit(this.givers, request, mustWait ? "is full" : undefined);
  }

  /** Gives fewer than `count` only if that is accepted and the queue is closed. */
  *dequeue(count: number, acceptsFewer = false): Task<readonly QueueElement[]> {
    const request: Request = { left: count, elements: [], acceptsFewer };
    const mustWait = !this.isClosed && this.takers.left + count > this.size + this.givers.left;
    const reason = this.size === 0 ? "is empty" : `has only ${this.size} elements`;
    if (count > 0) yield* this.submit(this.takers, request, mustWait ? reason : undefined);
    return request.elements;
  }

  close(cancelsEnqueues: boolean): void {
    if (this.isClosed && !cancelsEnqueues) throw this.closedError();
    this.isClosed = true;
    if (cancelsEnqueues) this.givers.endAll(() => this.closedError());
    this.serve();
  }

  override destroy(): void {
    this.takers.endAll(() => cancelled(`queue "${this.name}" was destroyed.`));
    this.close(true);
    for (const element of this.take(this.size)) for (const tensor of element) tensor.dispose();
  }

  private get room(): number {
    return this.type.capacity + this.takers.left - this.size;
  }

  private closedError(): MillraceError {
    return cancelled(`queue "${this.name}" is closed.`);
  }

  /** A request that must wait joins its line only under the asynchronous driver, so the other changes nothing. */
  private *submit(line: Line, request: Request, reasonToWait: string | undefined): Task<void> {
    const join = (): void => {
      line.join(request);
      this.serve();
    };
    if (reasonToWait) yield this.waitingStep(line, request, reasonToWait, join);
    else join();
    if (request.error) throw request.error;
  }

  private waitingStep(line: Line, request: Request, reason: string, join: () => void): Step {
    return {
      awaitsOthers: true,
      run: () => {
        throw failedPrecondition(
          `queue "${this.name}" ${reason}, and a synchronous call cannot wait. Await session.runAsync or callAsync.`,
        );
      },
      runAsync: (signal) =>
        new Promise((resolve) => {
          const giveUp = (): void => {
            line.end(request, abortError(signal as AbortSignal));
            this.serve();
          };
          const stopListening = signal && onAbort(signal, giveUp);
          request.wake = () => {
            stopListening?.();
            resolve();
          };
          join();
        }),
    };
  }

  private serve(): void {
    while (this.serveGiver() || this.serveTaker());
  }

  private serveGiver(): boolean {
    const giver = this.givers.first;
    if (!giver || this.room <= 0) return false;
    this.elements.push(giver.elements[giver.elements.length - giver.left]);
    this.givers.left--;
    if (--giver.left === 0) this.givers.end(giver);
    return true;
  }

  private serveTaker(): boolean {
    const taker = this.takers.first;
    if (!taker || (this.size < taker.left && !this.isClosed)) return false;
    if (this.size >= taker.left || (taker.acceptsFewer && this.size > 0)) {
      taker.elements = this.take(Math.min(taker.left, this.size));
      this.takers.end(taker);
    } else {
      const shortage = `has ${this.size} elements, but ${taker.left} are wanted`;
      this.takers.end(taker, outOfRange(`queue "${this.name}" is closed and ${shortage}.`));
    }
    return true;
  }

  private take(count: number): QueueElement[] {
    const taken = this.elements.slice(this.head, this.head + count);
    this.head += count;
    if (this.head > this.size) [this.elements, this.head] = [this.elements.slice(this.head), 0];
    return taken;
  }
}
