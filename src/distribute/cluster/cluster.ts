// Gives a context the devices of a cluster's workers, and changes which those are.

import { getOrCreate } from "../../core/arrays.ts";
import { failedPrecondition, invalidArgument, locatingAsync } from "../../core/errors.ts";
import { checkNoOptions, checkNoSurplus, copyOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import type { Context } from "../../devices/context.ts";
import { getContext } from "../../devices/immediate.ts";
import { Channel, CONNECTION_RULES } from "./channel.ts";
import { type ClusterLayout, type ClusterTask, findTask, readDescription } from "./description.ts";
import { RemoteFunctions } from "./functions.ts";
import { WorkQueue } from "./queue.ts";
import { RemoteDevice, type Worker } from "./remote-device.ts";
import type { ClusterDescription, ClusterOptions } from "./types.ts";
import { WorkerLease } from "./worker-lease.ts";

const DEFAULT_KEEP_ALIVE_MS = 600_000;
const DEFAULT_OPERATION_TIMEOUT_MS = 3_600_000;

const RULES = {
  ...CONNECTION_RULES,
  operationTimeoutMs: is.milliseconds(1),
  keepAliveMs: is.milliseconds(1000),
  localOnly: is.flag,
};

class Member implements Worker {
  readonly queue: WorkQueue;
  readonly functions: RemoteFunctions;
  readonly devices: readonly RemoteDevice[];
  private closing: Promise<void> | undefined = undefined;

  constructor(
    readonly task: ClusterTask,
    private readonly lease: WorkerLease,
  ) {
    this.queue = new WorkQueue(lease);
    this.functions = new RemoteFunctions(this.queue);
    this.devices = lease.devices.map(
      (name) => new RemoteDevice(task.name + name.slice(name.indexOf("/device:")), name, this),
    );
  }

  /** Whether it still is that task, and still has what it was given. */
  async serves({ name, address }: ClusterTask): Promise<boolean> {
    if (name !== this.task.name || address !== this.task.address) return false;
    await this.queue.drained();
    return !this.queue.isLost && !(await this.lease.check());
  }

  /** Lets the work that has been asked for end first. */
  close(): Promise<void> {
    this.closing ??= this.queue.drained().then(() => this.lease.close());
    return this.closing;
  }
}

interface Connection {
  readonly layout: ClusterLayout;
  readonly options: Required<Pick<ClusterOptions, "keepAliveMs" | "operationTimeoutMs">> & ClusterOptions;
  readonly members: readonly Member[];
}

async function memberFor(task: ClusterTask, { layout, options, members }: Connection): Promise<Member> {
  const known = members.find((member) => member.task.name === task.name);
  if (await known?.serves(task)) return known as Member;
  const channel = new Channel(task, options);
  try {
    return new Member(task, await WorkerLease.open(channel, { ...options, config: layout.config }));
  } catch (error) {
    channel.close();
    throw error;
  }
}

/** The cluster of one context. */
class Membership {
  connection: Connection | undefined = undefined;
  private lastChange: Promise<unknown> = Promise.resolve();

  constructor(private readonly context: Context) {}

  /** Changes do not overlap. */
  inTurn<T>(change: () => Promise<T>): Promise<T> {
    const changed = this.lastChange.then(change);
    this.lastChange = changed.catch(() => {});
    return changed;
  }

  /** Keeps those of `wanted.members` that are well, and adds the rest. If a task cannot be had, nothing changes. */
  async reach(wanted: Connection): Promise<string[]> {
    const { layout, options } = wanted;
    const tasks = options.localOnly ? [] : layout.tasks.filter((task) => task !== layout.own);
    const outcomes = await Promise.allSettled(tasks.map((task) => memberFor(task, wanted)));
    const members = outcomes.flatMap((outcome) => (outcome.status === "fulfilled" ? [outcome.value] : []));
    try {
      for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
      this.context.requireOpen();
    } catch (error) {
      await Promise.all(members.filter((member) => !wanted.members.includes(member)).map((member) => member.close()));
      throw error;
    }
    await this.replaceWith({ ...wanted, members });
    return members.flatMap(({ devices }) => devices.map(({ name }) => name));
  }

  async replaceWith(next: Connection | undefined): Promise<void> {
    const [before, after] = [this.connection?.members ?? [], next?.members ?? []];
    const leaving = before.filter((member) => !after.includes(member));
    const joining = after.filter((member) => !before.includes(member));
    const own = next?.layout.own;
    this.connection = next;
    for (const device of leaving.flatMap(({ devices }) => devices)) this.context.removeDevice(device);
    this.context.nameOwnTask(own && { job: own.jobName, replica: 0, task: own.taskId });
    for (const device of joining.flatMap(({ devices }) => devices)) this.context.addDevice(device);
    await Promise.all(leaving.map((member) => member.close()));
  }
}

const memberships = new WeakMap<Context, Membership>();

function currentMembership(): Membership {
  const context = getContext();
  context.requireOpen();
  return getOrCreate(memberships, context, () => new Membership(context));
}

/**
 * Adds the devices of a cluster's TensorFlow servers to the current context, and gives their names. Every task but this
 * process's own must come up within `timeoutMs`. Nothing of an earlier cluster is kept.
 *
 * @param description By default, TF_CONFIG.
 */
export function connectToCluster(
  description?: ClusterDescription,
  options: ClusterOptions = {},
  ...surplus: []
): Promise<string[]> {
  checkNoSurplus("connectToCluster", surplus);
  return locatingAsync("connectToCluster", () => {
    const given = copyOptions("connectToCluster", options, RULES);
    const { keepAliveMs = DEFAULT_KEEP_ALIVE_MS, operationTimeoutMs = DEFAULT_OPERATION_TIMEOUT_MS } = given;
    const settings = { ...given, keepAliveMs, operationTimeoutMs };
    const layout = readDescription(description);
    const membership = currentMembership();
    return membership.inTurn(() => membership.reach({ layout, options: settings, members: [] }));
  });
}

/**
 * Adds, drops and replaces workers, and gives the names of all remote devices. A worker that has kept its address and
 * has not failed keeps its tensors and variables. If any task is unreachable, the cluster stays as it was.
 *
 * @param description By default the present one, which replaces the workers that have restarted.
 */
export function updateCluster(description?: ClusterDescription, ...surplus: []): Promise<string[]> {
  checkNoSurplus("updateCluster", surplus);
  return locatingAsync("updateCluster", () => {
    const layout = description === undefined ? undefined : readDescription(description);
    const membership = currentMembership();
    return membership.inTurn(() => {
      const { connection } = membership;
      if (!connection) throw invalidArgument("there is no cluster to update. Call connectToCluster first.");
      const options = { ...connection.options, localOnly: false };
      return membership.reach({ layout: layout ?? connection.layout, options, members: connection.members });
    });
  });
}

/** Whether a server answers at the address of a task such as "/job:worker/task:1", even one that has restarted. */
export function checkAlive(task: string, ...surplus: []): Promise<boolean> {
  checkNoSurplus("checkAlive", surplus);
  return locatingAsync("checkAlive", async () => {
    const { connection } = currentMembership();
    if (!connection) throw failedPrecondition("there is no cluster. Call connectToCluster first.");
    const found = findTask(connection.layout, task);
    if (found === connection.layout.own) return true;
    const channel = new Channel(found, connection.options);
    return channel.isAlive().finally(() => channel.close());
  });
}

/** Removes the remote devices, lets their queued work end, and frees all that this context has on the servers. */
export function disconnectFromCluster(...surplus: []): Promise<void> {
  // It serves as a listener, whose event is no mistake.
  checkNoOptions("disconnectFromCluster", surplus.at(0));
  return locatingAsync("disconnectFromCluster", () => {
    const membership = currentMembership();
    return membership.inTurn(() => membership.replaceWith(undefined));
  });
}
