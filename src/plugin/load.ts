// Loads a plugin. Its entry points only describe what it has; all of that is checked and registered here, or none is.

import { importModule } from "#plugin-module";
import { getOrCreate } from "../core/arrays.ts";
import { describe } from "../core/describe.ts";
import { alreadyExists, failedPrecondition, invalidArgument } from "../core/errors.ts";
import { findOp, type Op, registerOp } from "../core/op.ts";
import { checkNoSurplus } from "../core/options.ts";
import { checkPlatform, installPlatform } from "./device/install.ts";
import { type DeviceKernel, KernelTable } from "./device/kernels.ts";
import type { Platform } from "./device/platform.ts";
import { blame, requireArray, requireObject, type Undo } from "./faults.ts";
import { type FilesystemPlugin, installFilesystems } from "./filesystems.ts";
import { makeOp } from "./ops/define.ts";
import type { CustomOp } from "./ops/definition.ts";
import { type GraphOptimizer, installOptimizer } from "./optimizer/install.ts";
import { installProfiler, type Profiler } from "./profiler.ts";

const HOST_VERSION = "0.0.1";

/** What an entry point is told of Millrace. */
export interface PluginHost {
  /** The version of the plugin interface, as "major.minor.patch". */
  readonly version: string;
}

type EntryPoint<Result> = (host: PluginHost) => Result | Promise<Result>;

/** A module's exports, or its default export. Each entry point that it has is called once, in this order. */
export interface Plugin {
  /** For errors. By default its path. */
  readonly name?: string;
  /** The version of the plugin interface that it was written for. Its major number must be the host's. */
  readonly version: string;
  readonly initOps?: EntryPoint<readonly CustomOp[]>;
  readonly initDevice?: EntryPoint<Platform>;
  /** The kernels of the platform that `initDevice` gave. */
  readonly initKernels?: EntryPoint<readonly DeviceKernel[]>;
  readonly initGraph?: EntryPoint<GraphOptimizer>;
  readonly initProfiler?: EntryPoint<Profiler>;
  readonly initFilesystems?: EntryPoint<FilesystemPlugin>;
}

/** What `loadPlugin` gives. */
export interface LoadedPlugin {
  readonly name: string;
  /** The full names of the devices that it added. */
  readonly devices: readonly string[];
  /** @internal Takes back all but its ops, for tests. */
  uninstall(): Promise<void>;
}

const ENTRY_POINTS = ["initOps", "initDevice", "initKernels", "initGraph", "initProfiler", "initFilesystems"] as const;

type Parts = { -readonly [Name in (typeof ENTRY_POINTS)[number]]?: Awaited<ReturnType<NonNullable<Plugin[Name]>>> };

function checkVersion(version: unknown): void {
  const major = typeof version === "string" ? /^(\d+)\.\d+\.\d+$/.exec(version)?.[1] : undefined;
  if (major === HOST_VERSION.split(".")[0]) return;
  throw failedPrecondition(
    `its version must have the major number of the host's, "${HOST_VERSION}", but is ${describe(version)}.`,
  );
}

async function callEntryPoints(plugin: Plugin): Promise<Parts> {
  const misspelt = Object.keys(plugin).find(
    (key) => /^init[A-Z]/.test(key) && !ENTRY_POINTS.some((name) => name === key),
  );
  if (misspelt) throw failedPrecondition(`${misspelt} is not an entry point. They are ${ENTRY_POINTS.join(", ")}.`);
  const present = ENTRY_POINTS.filter((name) => plugin[name] !== undefined);
  if (present.length > 0) checkVersion(plugin.version);
  const parts: Record<string, unknown> = {};
  for (const name of present) {
    if (typeof plugin[name] !== "function") throw failedPrecondition(`${name} must be a function.`);
    parts[name] = requireObject(await plugin[name]({ version: HOST_VERSION }), `the result of ${name}`);
  }
  return parts;
}

function makeOps(definitions: readonly CustomOp[], culprit: string): Map<string, Op> {
  const ops = new Map<string, Op>();
  for (const definition of requireArray(definitions, "the result of initOps")) {
    const op = makeOp(definition, culprit);
    if (ops.has(op.name) || findOp(op.name)) throw alreadyExists(`there is already an op named ${op.name}.`);
    ops.set(op.name, op);
  }
  return ops;
}

/** Notes in `undos` how to take back each thing that it registers. Gives the names of the devices. */
function install(parts: Parts, culprit: string, undos: Undo[]): string[] {
  const { initDevice: platform, initKernels, initGraph, initProfiler, initFilesystems } = parts;
  const ops = makeOps(parts.initOps ?? [], culprit);
  if (initKernels && !platform) throw failedPrecondition("it has initKernels, and so needs initDevice.");
  if (platform) checkPlatform(platform);
  const kernels = new KernelTable(initKernels ?? [], (name) => ops.get(name) ?? findOp(name));

  if (initGraph) undos.push(installOptimizer(initGraph, culprit));
  if (initProfiler) undos.push(installProfiler(initProfiler, culprit));
  if (initFilesystems) installFilesystems(initFilesystems, culprit, undos);
  const devices = platform ? installPlatform(platform, kernels, culprit, undos) : [];
  // These cannot be taken back, and cannot fail any more.
  for (const op of ops.values()) registerOp(op.name, op);
  return devices;
}

async function initialize(plugin: Plugin, name: string): Promise<LoadedPlugin> {
  const culprit = `plugin "${name}"`;
  const undos: Undo[] = [];
  const uninstall = async (): Promise<void> => {
    loads.delete(plugin);
    await Promise.allSettled(undos.toReversed().map((undo) => undo()));
  };
  try {
    return { name, devices: install(await callEntryPoints(plugin), culprit, undos), uninstall };
  } catch (error) {
    await uninstall();
    throw blame(error, culprit);
  }
}

const loads = new WeakMap<object, Promise<LoadedPlugin>>();

async function moduleOf(source: unknown): Promise<object> {
  if (typeof source !== "string" && !(source instanceof URL)) {
    if (typeof source === "object" && source !== null && !(source instanceof Promise)) return source;
    throw invalidArgument(`loadPlugin: expected a module or its path, but got ${describe(source)}.`);
  }
  try {
    return await importModule(source);
  } catch (error) {
    throw blame(error, `plugin "${source}"`);
  }
}

/**
 * Registers what a plugin has, for good. `source` is the plugin, a module that has it as its default export, or the path
 * of one. Loading it again gives the same result; one that fails registers nothing, and may be loaded again.
 */
export async function loadPlugin(
  source: Plugin | { readonly default: Plugin } | string | URL,
  ...surplus: []
): Promise<LoadedPlugin> {
  checkNoSurplus("loadPlugin", surplus);
  const exported = (await moduleOf(source)) as Plugin & { readonly default?: Plugin };
  const hasOwnEntryPoints = ENTRY_POINTS.some((name) => exported[name] !== undefined);
  const plugin =
    !hasOwnEntryPoints && exported.default && typeof exported.default === "object" ? exported.default : exported;
  const fallback = source === exported ? "unnamed" : String(source);
  return getOrCreate(loads, plugin, () => initialize(plugin, typeof plugin.name === "string" ? plugin.name : fallback));
}
