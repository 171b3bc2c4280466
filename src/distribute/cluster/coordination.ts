// A task's client of TensorFlow's coordination service. The service pushes errors to the tasks that serve a port.
// Millrace serves none, so with each heartbeat it asks how the others are.

import type { DescMessage, DescMethodUnary, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { describe } from "../../core/describe.ts";
import { encodeText } from "../../core/elements.ts";
import {
  dataLoss,
  failedPrecondition,
  hasCode,
  invalidArgument,
  locating,
  locatingAsync,
  MillraceError,
  STATUS_CODES,
} from "../../core/errors.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import { CoordinatedTaskState, CoordinationService, type KeyValueEntry } from "../../proto/coordination_pb.ts";
import { Channel, CONNECTION_RULES, codeOfStatus, type RpcOptions, randomId } from "./channel.ts";
import { type ClusterLayout, type ClusterTask, findTask, readDescription } from "./description.ts";
import type { ClusterDescription, ConnectionOptions } from "./types.ts";

/** For `new CoordinationAgent`. */
export interface CoordinationOptions extends ConnectionOptions {
  /** The task that hosts the service. By default task 0 of the job "chief", or else of "worker". */
  leader?: string;
  /** By default 2 seconds. Unless it is told otherwise, the service gives up on a task after 10. */
  heartbeatIntervalMs?: number;
  /** The jobs whose failures leave this agent connected. List the same ones as the service does. */
  recoverableJobs?: readonly string[];
  /** Called when the agent's state becomes "error". */
  onError?: (error: MillraceError) => void;
}

/** Whether a task has joined the coordination service, or has failed. */
export type AgentState = "disconnected" | "connected" | "error";

/** What the coordination service knows of one task. */
export interface TaskState {
  /** As in "/job:worker/replica:0/task:1". */
  task: string;
  state: AgentState;
  error?: MillraceError;
}

const DEFAULT_HEARTBEAT_INTERVAL_MS = 2000;
const DEFAULT_BARRIER_TIMEOUT_MS = 600_000;
const REGISTRATION_RETRY_MS = 100;

const AGENT_RULES = {
  leader: is.checkedInUse,
  heartbeatIntervalMs: is.orNull(is.milliseconds(1)),
  recoverableJobs: is.array,
  onError: is.callback,
  ...CONNECTION_RULES,
};
const BARRIER_RULES = { timeoutMs: is.milliseconds(1), tasks: is.array };

const { method: rpc } = CoordinationService;

class NotEnabledError extends MillraceError {}

function defaultLeader({ tasks }: ClusterLayout): string {
  return `/job:${tasks.some(({ jobName }) => jobName === "chief") ? "chief" : "worker"}/task:0`;
}

function textOf(entry: KeyValueEntry | undefined): string {
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(entry?.value);
  } catch (cause) {
    throw dataLoss(`the value of "${entry?.key}" is not UTF-8 text.`, { cause });
  }
}

function publicCall<T>(name: string, surplus: readonly unknown[], run: () => Promise<T>): Promise<T> {
  checkNoSurplus(name, surplus);
  return locatingAsync(name, run);
}

/** Joins TensorFlow's coordination service as one task of a cluster: heartbeats, keys and values, barriers, errors. */
export class CoordinationAgent {
  private readonly layout: ClusterLayout;
  private readonly sourceTask: ClusterTask;
  private readonly channel: Channel;
  private readonly heartbeatIntervalMs: number;
  /** The tasks whose failure is also this one's. */
  private readonly vitalTasks: readonly ClusterTask[];
  private readonly onError: CoordinationOptions["onError"];
  private readonly incarnation = randomId();
  /** The ids used so far. The service passes a barrier at once the second time, without a word. */
  private readonly barriers = new Set<string>();
  /** There while the agent is connected. Aborting it ends the heartbeats and the waits. */
  private membership: AbortController | undefined = undefined;
  private failure: MillraceError | undefined = undefined;
  private isConnecting = false;

  /** @param description Says which task this process is. By default, TF_CONFIG. */
  constructor(description?: ClusterDescription, options: CoordinationOptions = {}, ...surplus: []) {
    checkNoSurplus("CoordinationAgent", surplus);
    checkOptions("CoordinationAgent", options, AGENT_RULES);
    const { leader, heartbeatIntervalMs, recoverableJobs = [], onError } = options;
    this.layout = locating("CoordinationAgent", () => readDescription(description));
    const { own, tasks } = this.layout;
    if (!own) throw invalidArgument("CoordinationAgent: the description must say which task this process is.");
    this.sourceTask = own;
    this.onError = onError;
    this.vitalTasks = tasks.filter(({ jobName }) => !recoverableJobs.includes(jobName));
    this.heartbeatIntervalMs = heartbeatIntervalMs ?? DEFAULT_HEARTBEAT_INTERVAL_MS;
    const leaderName = leader ?? defaultLeader(this.layout);
    this.channel = locating("CoordinationAgent", () => new Channel(findTask(this.layout, leaderName), options));
  }

  /** It starts as "disconnected". */
  get state(): AgentState {
    if (this.failure) return "error";
    return this.membership ? "connected" : "disconnected";
  }

  /** Why the state is "error". */
  get error(): MillraceError | undefined {
    return this.failure;
  }

  /** Registers the task and starts its heartbeats. It waits up to `timeoutMs` for the service to come up. */
  connect(...surplus: []): Promise<void> {
    return publicCall("connect", surplus, async () => {
      this.requireState("disconnected");
      if (this.isConnecting) throw failedPrecondition("the agent is connecting already.");
      this.isConnecting = true;
      try {
        const leaderIncarnation = await this.register();
        this.membership = new AbortController();
        this.scheduleHeartbeat(leaderIncarnation, this.membership.signal);
      } finally {
        this.isConnecting = false;
      }
    });
  }

  /** Waits until every task has connected and called this. TensorFlow's tasks call it as they start. */
  waitForAllTasks(...surplus: []): Promise<void> {
    return publicCall("waitForAllTasks", surplus, async () => {
      this.requireState("connected");
      const wait = { timeoutMs: Infinity, signal: this.membership?.signal };
      await this.call(rpc.waitForAllTasks, { sourceTask: this.sourceTask }, wait);
    });
  }

  /** A key that exists is ALREADY_EXISTS, unless `overwrite` is set. Keys are paths, with "/" between parts. */
  insertKeyValue(key: string, value: string, options: { overwrite?: boolean } = {}, ...surplus: []): Promise<void> {
    return publicCall("insertKeyValue", surplus, async () => {
      const { overwrite = false } = checkOptions("insertKeyValue", options, { overwrite: is.flag });
      const kv = { key: check("key", key, is.text), value: encodeText(check("value", value, is.text)) };
      await this.call(rpc.insertKeyValue, { kv, allowOverwrite: overwrite });
    });
  }

  /** Waits until the key exists. With a `timeoutMs` of 0, the default, it waits for as long as the cluster is well. */
  getKeyValue(key: string, options: { timeoutMs?: number } = {}, ...surplus: []): Promise<string> {
    return publicCall("getKeyValue", surplus, async () => {
      const { timeoutMs = 0 } = checkOptions("getKeyValue", options, { timeoutMs: is.milliseconds() });
      const wait = { timeoutMs: timeoutMs || Infinity, signal: this.membership?.signal };
      try {
        return textOf((await this.call(rpc.getKeyValue, { key: check("key", key, is.text) }, wait)).kv);
      } catch (error) {
        if (!hasCode(error, "DEADLINE_EXCEEDED")) throw error;
        throw new MillraceError("DEADLINE_EXCEEDED", `"${key}" was not inserted within ${timeoutMs} ms.`);
      }
    });
  }

  /** A key that does not exist is NOT_FOUND. */
  tryGetKeyValue(key: string, ...surplus: []): Promise<string> {
    return publicCall("tryGetKeyValue", surplus, async () => {
      const { kv } = await this.call(rpc.tryGetKeyValue, { key: check("key", key, is.text) });
      return textOf(kv);
    });
  }

  /** The values of all keys under a directory, by key. */
  getKeyValueDir(directory: string, ...surplus: []): Promise<Map<string, string>> {
    return publicCall("getKeyValueDir", surplus, async () => {
      const { kv } = await this.call(rpc.getKeyValueDir, { key: check("directory", directory, is.text) });
      return new Map(kv.map((entry) => [entry.key, textOf(entry)]));
    });
  }

  /** Deletes a key and all keys under it. */
  deleteKeyValue(key: string, ...surplus: []): Promise<void> {
    return publicCall("deleteKeyValue", surplus, async () => {
      await this.call(rpc.deleteKeyValue, { key: check("key", key, is.text), isDirectory: true });
    });
  }

  /**
   * Waits until `tasks`, by default all, are at the barrier. The `timeoutMs` of the first to arrive holds for all, and
   * is 10 minutes by default. Use each id once.
   */
  waitAtBarrier(
    id: string,
    options: { timeoutMs?: number; tasks?: readonly string[] } = {},
    ...surplus: []
  ): Promise<void> {
    return publicCall("waitAtBarrier", surplus, async () => {
      checkOptions("waitAtBarrier", options, BARRIER_RULES);
      const { timeoutMs = DEFAULT_BARRIER_TIMEOUT_MS, tasks = [] } = options;
      const request = {
        barrierId: check("id", id, is.text),
        barrierTimeoutInMs: BigInt(Math.ceil(timeoutMs)),
        tasks: this.findTasks(tasks),
        sourceTask: this.sourceTask,
      };
      this.requireState("connected");
      if (this.barriers.has(id)) throw failedPrecondition(`this agent has been at the barrier "${id}" before.`);
      this.barriers.add(id);
      await this.call(rpc.barrier, request, { timeoutMs: Infinity });
    });
  }

  /** Fails a barrier that some task has reached with CANCELLED, for those that come later too. */
  cancelBarrier(id: string, ...surplus: []): Promise<void> {
    return publicCall("cancelBarrier", surplus, async () => {
      this.requireState("connected");
      await this.call(rpc.cancelBarrier, { barrierId: check("id", id, is.text), sourceTask: this.sourceTask });
    });
  }

  /** Puts this task in error, and the service tells the others. An error of another class counts as UNKNOWN. */
  reportError(error: Error, ...surplus: []): Promise<void> {
    return publicCall("reportError", surplus, async () => {
      if (!(error instanceof Error)) throw invalidArgument(`expected an Error, but got ${describe(error)}.`);
      this.requireState("connected");
      const { code, message } = error instanceof MillraceError ? error : new MillraceError("UNKNOWN", error.message);
      this.fail(new MillraceError(code, message, { cause: error }));
      const report = { errorCode: STATUS_CODES.indexOf(code), errorMessage: message, errorOrigin: this.sourceTask };
      await this.call(rpc.reportErrorToService, report);
    });
  }

  /** What the service knows of `tasks`, by default all. */
  getTaskStates(tasks?: readonly string[], ...surplus: []): Promise<TaskState[]> {
    return publicCall("getTaskStates", surplus, async () =>
      this.statesOf(tasks ? this.findTasks(tasks) : this.layout.tasks),
    );
  }

  /** Leads from "error" to "disconnected", from where the agent may connect again. */
  reset(...surplus: []): Promise<void> {
    return publicCall("reset", surplus, async () => {
      this.requireState("error");
      await this.call(rpc.resetTask, { sourceTask: this.sourceTask });
      this.failure = undefined;
    });
  }

  /** Leaves the cluster in good order, so that the end of the heartbeats is no error to the others. */
  shutdown(...surplus: []): Promise<void> {
    return publicCall("shutdown", surplus, async () => {
      this.requireState("connected");
      try {
        // The service may hold the task at a last barrier, during which the heartbeats must go on.
        await this.call(rpc.shutdownTask, { sourceTask: this.sourceTask }, { timeoutMs: Infinity });
      } finally {
        this.leave(new MillraceError("CANCELLED", "the agent was shut down."));
      }
    });
  }

  private findTasks(names: readonly string[]): ClusterTask[] {
    return check("tasks", names, is.array).map((name) => findTask(this.layout, name));
  }

  private requireState(needed: AgentState): void {
    if (this.state === needed) return;
    const reason = this.failure ? ` The error was: ${this.failure.message}` : "";
    throw failedPrecondition(`the agent's state must be "${needed}", but is "${this.state}".${reason}`);
  }

  private async call<Request extends DescMessage, Response extends DescMessage>(
    method: DescMethodUnary<Request, Response>,
    request: MessageInitShape<Request>,
    options?: RpcOptions,
  ): Promise<MessageShape<Response>> {
    try {
      return await this.channel.call(method, request, options);
    } catch (error) {
      const { code, message } = error as MillraceError;
      if (code === "INTERNAL" && message.includes("service is not enabled")) {
        throw new NotEnabledError("FAILED_PRECONDITION", message);
      }
      // Several waits may fail with the agent's one error, and each puts its own name on it.
      throw error === options?.signal?.reason ? new MillraceError(code, message, { cause: error }) : error;
    }
  }

  /** A leader opens its port a moment before it enables the service. */
  private async register(): Promise<bigint> {
    const request = { sourceTask: this.sourceTask, incarnation: this.incarnation };
    const deadline = performance.now() + this.channel.timeoutMs;
    for (;;) {
      try {
        return (await this.call(rpc.registerTask, request, { waitForReady: true })).leaderIncarnation;
      } catch (error) {
        if (!(error instanceof NotEnabledError) || performance.now() > deadline) throw error;
      }
      await new Promise((resolve) => setTimeout(resolve, REGISTRATION_RETRY_MS));
    }
  }

  private async statesOf(tasks: readonly ClusterTask[]): Promise<TaskState[]> {
    const { taskState } = await this.call(rpc.getTaskState, { sourceTask: [...tasks] });
    return taskState.map(({ state, errorCode, errorMessage }, at): TaskState => {
      const task = tasks[at].name;
      if (state === CoordinatedTaskState.TASKSTATE_ERROR) {
        return { task, state: "error", error: new MillraceError(codeOfStatus(errorCode), `${task}: ${errorMessage}`) };
      }
      return { task, state: state === CoordinatedTaskState.TASKSTATE_CONNECTED ? "connected" : "disconnected" };
    });
  }

  private scheduleHeartbeat(leaderIncarnation: bigint, signal: AbortSignal): void {
    const beat = async (): Promise<void> => {
      if (signal.aborted) return;
      const error = await this.heartbeat(leaderIncarnation).catch((failure: MillraceError) => failure);
      if (signal.aborted) return;
      if (error) this.fail(error);
      else this.scheduleHeartbeat(leaderIncarnation, signal);
    };
    setTimeout(beat, this.heartbeatIntervalMs).unref();
  }

  /** Gives the error of a task that this one cannot do without, if there is one. */
  private async heartbeat(leaderIncarnation: bigint): Promise<MillraceError | undefined> {
    const reply = await this.call(rpc.heartbeat, { sourceTask: this.sourceTask, incarnation: this.incarnation });
    if (reply.leaderIncarnation !== leaderIncarnation) {
      return new MillraceError("ABORTED", `the leader ${this.channel.task.name} has restarted.`);
    }
    return (await this.statesOf(this.vitalTasks)).find(({ error }) => error)?.error;
  }

  private fail(error: MillraceError): void {
    this.failure = error;
    this.leave(error);
    this.onError?.(error);
  }

  private leave(reason: MillraceError): void {
    this.membership?.abort(reason);
    this.membership = undefined;
  }
}
