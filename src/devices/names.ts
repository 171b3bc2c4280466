// Device names, such as /job:localhost/replica:0/task:0/device:CPU:0. Any part may be left out of a partial name.

import { describe } from "../core/describe.ts";
import { invalidArgument } from "../core/errors.ts";

export interface DeviceSpec {
  readonly job?: string;
  readonly replica?: number;
  readonly task?: number;
  readonly type?: string;
  readonly index?: number;
}

const FIELDS = ["job", "replica", "task", "type", "index"] as const;

export const LOCAL_TASK: DeviceSpec = { job: "localhost", replica: 0, task: 0 };

const NUMBERED = /^(replica|task):(\d{1,9}|\*)$/;
const JOB = /^job:([a-zA-Z]\w*|\*)$/;
const DEVICE = /^(?:device:([a-zA-Z]\w*|\*)(?::(\d{1,9}|\*))?|(cpu|gpu|CPU|GPU):(\d{1,9}|\*))$/;

const given = (text: string | undefined): string | undefined => (text === "*" ? undefined : text);
const givenNumber = (text: string | undefined): number | undefined => (given(text) ? Number(text) : undefined);

function parsePart(part: string): DeviceSpec | undefined {
  const [job, numbered, device] = [JOB, NUMBERED, DEVICE].map((pattern) => pattern.exec(part));
  if (job) return { job: given(job[1]) };
  if (numbered) return { [numbered[1]]: givenNumber(numbered[2]) };
  if (!device) return undefined;
  return { type: given(device[1]) ?? device[3]?.toUpperCase(), index: givenNumber(device[2] ?? device[4]) };
}

export function parseDeviceName(name: string): DeviceSpec {
  if (name === "" || name === "/") return {};
  const parts = typeof name === "string" && name.startsWith("/") ? name.slice(1).split("/").map(parsePart) : undefined;
  if (parts?.every((part) => part !== undefined)) return parts.reduce(mergeSpecs);
  throw invalidArgument(`${describe(name)} is not a device name such as "/device:CPU:1" or "/job:worker/task:0".`);
}

/** The same, but `CPU:1` will do too, as it does for the target of a copy. */
export function parseShortName(name: string): DeviceSpec {
  return parseDeviceName(/^\w+:\d+$/.test(name) ? `/device:${name}` : name);
}

/** What `inner` says, and where it says nothing, what `outer` does. */
export function mergeSpecs(outer: DeviceSpec, inner: DeviceSpec): DeviceSpec {
  return Object.fromEntries(FIELDS.map((field) => [field, inner[field] ?? outer[field]]));
}

export function specMatches(wanted: DeviceSpec, full: DeviceSpec): boolean {
  return FIELDS.every((field) => wanted[field] === undefined || wanted[field] === full[field]);
}

export const isFullSpec = (spec: DeviceSpec): boolean => FIELDS.every((field) => spec[field] !== undefined);

export function showSpec({ job, replica, task, type, index }: DeviceSpec): string {
  const device = type === undefined && index === undefined ? undefined : `${type ?? "*"}:${index ?? "*"}`;
  return Object.entries({ job, replica, task, device })
    .map(([field, value]) => (value === undefined ? "" : `/${field}:${value}`))
    .join("");
}

/** `CPU:1` for a device of this process, and the full name for any other. */
export function shortName(name: string): string {
  return name.replace(`${showSpec(LOCAL_TASK)}/device:`, "");
}
