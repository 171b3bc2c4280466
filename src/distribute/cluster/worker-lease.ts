// What one TensorFlow server keeps for us, for as long as we renew it: in its protocol, an eager context. It knows of
// no other worker, so each can be added or replaced alone.

import type { MessageInitShape } from "@bufbuild/protobuf";
import { dataLoss, MillraceError } from "../../core/errors.ts";
import type { ServerDef_Config } from "../../proto/cluster_pb.ts";
import { EagerService, type QueueItemSchema, type QueueResponse } from "../../proto/eager_pb.ts";
import { type Channel, randomId } from "./channel.ts";

export type RequestItem = MessageInitShape<typeof QueueItemSchema>;

export interface WorkerSettings {
  readonly config: ServerDef_Config;
  readonly keepAliveMs: number;
  readonly operationTimeoutMs: number;
}

export interface Refusal {
  readonly error: MillraceError;
  /** Whether the server never gave its verdict, and so may still be running the items. */
  readonly isInDoubt: boolean;
}

/** The id of an operation whose results come back in the reply. */
export const RETURNED = -1n;

const { method: rpc } = EagerService;

function isAnswered({ item }: RequestItem, reply: QueueResponse | undefined): boolean {
  const returnsTensor = item?.case === "operation" && item.value.id === RETURNED;
  return reply !== undefined && (!returnsTensor || reply.tensor.length > 0);
}

export class WorkerLease {
  private readonly keepingAlive: ReturnType<typeof setInterval>;

  private constructor(
    readonly channel: Channel,
    private readonly contextId: bigint,
    /** As the server names them. */
    readonly devices: readonly string[],
    private readonly settings: WorkerSettings,
  ) {
    this.keepingAlive = setInterval(() => this.check(), settings.keepAliveMs / 4).unref();
  }

  /** Waits for the server to come up. */
  static async open(channel: Channel, settings: WorkerSettings): Promise<WorkerLease> {
    const contextId = randomId();
    // Given a cluster, the server would insist that its port there is the one that it listens on, which fails behind
    // a proxy or a container's mapped port.
    const serverDef = { protocol: "grpc", defaultSessionConfig: { ...settings.config, isolateSessionState: true } };
    const keepAliveSecs = BigInt(Math.ceil(settings.keepAliveMs / 1000));
    const request = { contextId, serverDef, keepAliveSecs };
    const { deviceAttributes } = await channel.call(rpc.createContext, request, { waitForReady: true });
    const devices = deviceAttributes.map(({ name }) => name);
    return new WorkerLease(channel, contextId, devices, settings);
  }

  /** Runs the items in order. If one fails, the server does not say which. */
  async run(queue: RequestItem[]): Promise<QueueResponse[] | Refusal> {
    const { channel, contextId } = this;
    const timeoutMs = this.settings.operationTimeoutMs;
    const start = performance.now();
    try {
      const { queueResponse } = await channel.call(rpc.enqueue, { contextId, queue }, { timeoutMs });
      if (queue.every((item, at) => isAnswered(item, queueResponse[at]))) return queueResponse;
      throw dataLoss(`${channel.task.name} gave an incomplete reply.`);
    } catch (thrown) {
      const error = thrown as MillraceError;
      // An op may give this code too, for a timeout of its own. Timers are not exact.
      if (error.code === "DEADLINE_EXCEEDED" && performance.now() - start > 0.9 * timeoutMs) {
        const message = `${channel.task.name} took more than operationTimeoutMs, ${timeoutMs}. Call updateCluster.`;
        return { error: new MillraceError(error.code, message), isInDoubt: true };
      }
      return { error, isInDoubt: error.code === "UNAVAILABLE" };
    }
  }

  /** Renews it, or gives the reason why it cannot be used. */
  async check(): Promise<MillraceError | undefined> {
    const { channel, contextId, settings } = this;
    try {
      await channel.call(rpc.keepAlive, { contextId }, { timeoutMs: settings.operationTimeoutMs });
      return undefined;
    } catch (error) {
      if ((error as MillraceError).code === "UNAVAILABLE") return error as MillraceError;
      return channel.unavailable("it has restarted, or has dropped our context as idle. Call updateCluster.");
    }
  }

  /** Frees all that we have there. If the server cannot be told, it does so itself when the lease expires. */
  async close(): Promise<void> {
    clearInterval(this.keepingAlive);
    await this.channel.call(rpc.closeContext, { contextId: this.contextId }).catch(() => {});
    this.channel.close();
  }
}
