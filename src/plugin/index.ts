// The entry point `millrace/plugin`: devices, graph optimizers, filesystems and ops from outside the package.

import "../devices/immediate.ts";
import "../ops/all.ts";
import "../trace/call.ts";

export type { FileStat, Filesystem, ReadableFile, WritableFile } from "../io/filesystem.ts";
export type { DeviceKernel, DeviceTensor, KernelCall } from "./device/kernels.ts";
export type { Platform } from "./device/platform.ts";
export type { FilesystemPlugin } from "./filesystems.ts";
export { type LoadedPlugin, loadPlugin, type Plugin, type PluginHost } from "./load.ts";
export { defineOp } from "./ops/define.ts";
export type { CustomOp, CustomOpAttr, HostArray } from "./ops/definition.ts";
export { decodeGraphDef, encodeGraphDef, type GraphDef, type NodeDef } from "./optimizer/graph-def.ts";
export type { GraphOptimizer, OptimizerItem } from "./optimizer/install.ts";
export type { Profiler } from "./profiler.ts";
