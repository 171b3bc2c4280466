// The facade through which all model, checkpoint and log I/O goes: `import * as io from "./index.ts"`.
// Each function picks a filesystem by the path's URI scheme, and fails with a MillraceError that names the path.

export { resolveInside } from "./confine.ts";
export * from "./controls.ts";
export { capabilities } from "./dispatch.ts";
export * from "./entries.ts";
export { tolerate, unlessAbsent } from "./failures.ts";
export type { Capabilities, FileStat, OperationOptions, ReadOptions, ReadProgress } from "./filesystem.ts";
export * from "./paths.ts";
export * from "./reading.ts";
export type { Content, FileWriter } from "./writer.ts";
export * from "./writing.ts";
