// What a cluster is made of: jobs, each with numbered tasks, each at an address. It is read from the form that
// TF_CONFIG has or from a ServerDef.

import { create, fromBinary } from "@bufbuild/protobuf";
import { describe } from "../../core/describe.ts";
import { invalidArgument, messageOf } from "../../core/errors.ts";
import { isPlainObject } from "../../core/nest.ts";
import { type ServerDef_Config, ServerDef_ConfigSchema, ServerDefSchema } from "../../proto/cluster_pb.ts";
import type { ClusterConfig, ClusterDescription } from "./types.ts";

interface TaskId {
  readonly jobName: string;
  readonly taskId: number;
}

export interface ClusterTask extends TaskId {
  /** As in "/job:worker/replica:0/task:1". */
  readonly name: string;
  readonly address: string;
}

export interface ClusterLayout {
  readonly tasks: readonly ClusterTask[];
  /** Which of them this process is, if any. */
  readonly own: ClusterTask | undefined;
  readonly config: ServerDef_Config;
}

const JOB_NAME = /^[A-Za-z]\w*$/;
const TASK_INDEX = /^(0|[1-9]\d{0,8})$/;
const ADDRESS = /^(?:\[[\da-fA-F:.]+\]|[\w.-]+):(\d{1,5})$/;
const TASK_NAME = /^\/job:(\w+)(?:\/replica:0)?\/task:(\d+)$/;
const HIGHEST_PORT = 65535;

const nameOfTask = ({ jobName, taskId }: TaskId): string => `/job:${jobName}/replica:0/task:${taskId}`;

function memberOf(tasks: readonly ClusterTask[], name: string): ClusterTask {
  const task = tasks.find((one) => one.name === name);
  if (task) return task;
  throw invalidArgument(`${name} is not in the cluster, whose tasks are ${describe(tasks.map((one) => one.name))}.`);
}

/** The task that a name such as "/job:worker/task:1" stands for. */
export function findTask({ tasks }: ClusterLayout, name: string): ClusterTask {
  const match = typeof name === "string" && TASK_NAME.exec(name);
  if (!match) throw invalidArgument(`a task is named like "/job:worker/task:0", not ${describe(name)}.`);
  return memberOf(tasks, nameOfTask({ jobName: match[1], taskId: Number(match[2]) }));
}

function tasksOfJob(jobName: string, addresses: unknown): ClusterTask[] {
  if (!JOB_NAME.test(jobName) || jobName === "localhost") {
    throw invalidArgument(`${describe(jobName)} cannot be the name of a job.`);
  }
  if (!Array.isArray(addresses) && !isPlainObject(addresses)) {
    throw invalidArgument(`job "${jobName}" must be a list of addresses, but is ${describe(addresses)}.`);
  }
  return Object.entries(addresses).map(([index, address]) => {
    if (!TASK_INDEX.test(index)) throw invalidArgument(`job "${jobName}" has the task index ${describe(index)}.`);
    const id = { jobName, taskId: Number(index) };
    const port = typeof address === "string" ? Number(ADDRESS.exec(address)?.[1]) : Number.NaN;
    if (!(port <= HIGHEST_PORT)) {
      throw invalidArgument(`the address of ${nameOfTask(id)} must be "host:port", but is ${describe(address)}.`);
    }
    return { ...id, name: nameOfTask(id), address };
  });
}

function layoutOf(jobs: [string, unknown][], own: TaskId | undefined, config?: ServerDef_Config): ClusterLayout {
  const tasks = jobs.flatMap(([jobName, addresses]) => tasksOfJob(jobName, addresses));
  if (tasks.length === 0) throw invalidArgument("the cluster has no tasks.");
  if (new Set(jobs.map(([jobName]) => jobName)).size < jobs.length) throw invalidArgument("a job is listed twice.");
  return { tasks, own: own && memberOf(tasks, nameOfTask(own)), config: config ?? create(ServerDef_ConfigSchema) };
}

function checkProtocol(protocol: unknown): void {
  if (protocol && protocol !== "grpc") throw invalidArgument(`the protocol must be "grpc", not ${describe(protocol)}.`);
}

function parsing<T>(what: string, parse: () => T): T {
  try {
    return parse();
  } catch (cause) {
    throw invalidArgument(`${what} cannot be parsed: ${messageOf(cause)}`, { cause });
  }
}

function fromServerDef(bytes: Uint8Array): ClusterLayout {
  const def = parsing("the ServerDef", () => fromBinary(ServerDefSchema, bytes));
  checkProtocol(def.protocol);
  // TensorFlow's own client adds a job of this name to stand for itself.
  const jobs = (def.cluster?.job ?? []).filter(({ name }) => name !== "localhost");
  const isMember = def.jobName !== "" && def.jobName !== "localhost";
  return layoutOf(
    jobs.map(({ name, tasks }) => [name, tasks]),
    isMember ? { jobName: def.jobName, taskId: def.taskIndex } : undefined,
    def.defaultSessionConfig,
  );
}

/** Other keys are let through, since launchers put their own in TF_CONFIG. */
function fromConfig(config: unknown): ClusterLayout {
  if (!isPlainObject(config) || !isPlainObject(config.cluster)) {
    throw invalidArgument(`expected { cluster: { worker: ["host:port"] } }, but got ${describe(config)}.`);
  }
  checkProtocol(config.rpc_layer);
  const { cluster, task } = config as unknown as ClusterConfig;
  if (task !== undefined && typeof task?.type !== "string") {
    throw invalidArgument(`task must be like { type: "worker", index: 0 }, but is ${describe(task)}.`);
  }
  return layoutOf(Object.entries(cluster), task && { jobName: task.type, taskId: task.index ?? 0 });
}

export function readDescription(description: ClusterDescription | undefined): ClusterLayout {
  const given = description ?? globalThis.process?.env.TF_CONFIG;
  if (given === undefined) throw invalidArgument("no cluster is given, and TF_CONFIG is not set.");
  if (given instanceof Uint8Array) return fromServerDef(given);
  if (typeof given !== "string") return fromConfig(given);
  // Text that was read from a file may start with a byte-order mark, which counts as white space here.
  return fromConfig(parsing("the cluster's JSON", () => JSON.parse(given.trimStart())));
}
