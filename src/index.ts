export { type ErrorCode, MillraceError } from "./core/errors.ts";
export { configureHttp, type HttpOptions } from "./io/http-request.ts";
export { mountOpenDal, type OpenDalOptions } from "./io/mount.ts";
export { configureS3, type S3Options } from "./io/s3.ts";

import "./runtime/immediate.ts";
import "./ops/all.ts";
import "./functional/symbolic-gradient.ts";

export { getGradient, type RegisterGradientOptions, registerGradient } from "./autodiff/registry.ts";
export { type GradientOptions, type GradientSource, GradientTape, type GradientTapeOptions } from "./autodiff/tape.ts";
export type { ThreadOptions } from "./backends/thread-options.ts";
export type { IntegersLike, TensorLike } from "./core/convert.ts";
export type { DType } from "./core/dtype.ts";
export type { TensorData } from "./core/elements.ts";
export { fromBytes, type TensorOptions, tensor } from "./core/literal.ts";
export type { GradientFunction } from "./core/op.ts";
export { scope } from "./core/scope.ts";
export type { PartialShape, Shape } from "./core/shape.ts";
export type { SliceEntry } from "./core/slicing.ts";
export { Tensor } from "./core/tensor.ts";
export { Variable } from "./core/variable.ts";
export * from "./formats/arrays/api.ts";
export { latestCheckpoint, readCheckpoint, restoreCheckpoint, saveCheckpoint } from "./formats/checkpoint/api.ts";
export type {
  ReadCheckpointOptions,
  RestoreCheckpointOptions,
  RestoredCheckpoint,
  SaveCheckpointOptions,
} from "./formats/checkpoint/types.ts";
export { loadFrozenGraph, loadGraphModel, loadSavedModel } from "./formats/load.ts";
export type {
  LoadedModel,
  LoadGraphOptions,
  LoadSavedModelOptions,
  ModelInputs,
  ModelSignature,
  ModelSource,
} from "./formats/model.ts";
export { type ModelToSave, type SaveSavedModelOptions, saveSavedModel } from "./formats/save.ts";
export { createSummaryWriter, type SummaryWriter } from "./formats/summary/api.ts";
export { cond, switchCase, type WhileLoopOptions, whileLoop } from "./functional/control/flow.ts";
export { mapFn, type ScanOptions, scan } from "./functional/control/scan.ts";
export { TensorArray, type TensorArrayOptions } from "./functional/control/tensor-array.ts";
export { customGradient, type WithGradient } from "./functional/custom-gradient.ts";
export { debugNans } from "./functional/debug-nans.ts";
export { grad, hessian, jacobian, jvp, valueAndGrad } from "./functional/derivatives.ts";
export type { FunctionOptions } from "./functional/function.ts";
export {
  type CheckGradientsOptions,
  checkGradients,
  type NumericalGradientOptions,
  numericalGradient,
} from "./functional/gradient-check.ts";
export type { TensorSpec } from "./functional/input-signature.ts";
export type { TracingEngine } from "./functional/unified/engines.ts";
export {
  type GraphFunctionOptions,
  type TracedFunction,
  tracedFunction as function,
} from "./functional/unified/function.ts";
export { type ImportFunctionDefOptions, importFunctionDef, importMlir } from "./functional/unified/import.ts";
export { OpBuilder } from "./functional/unified/op-builder.ts";
export { getOpDefinition, type OpDefinition } from "./functional/unified/op-definition.ts";
export { TracingContext, type TracingContextOptions } from "./functional/unified/tracing-context.ts";
export { type VariableOptions, variable } from "./functional/variable.ts";
export * from "./interop/dlpack/api.ts";
export { type StartThreadOptions, startThread, type Thread } from "./interop/threads/api.ts";
export * from "./ops/api/activations.ts";
export * from "./ops/api/array-create.ts";
export * from "./ops/api/array-index.ts";
export * from "./ops/api/array-order.ts";
export * from "./ops/api/array-shape.ts";
export * from "./ops/api/execute.ts";
export * as image from "./ops/api/image.ts";
export * as linalg from "./ops/api/linalg.ts";
export * from "./ops/api/logic.ts";
export * from "./ops/api/math.ts";
export * from "./ops/api/nn.ts";
export * from "./ops/api/nn-products.ts";
export * from "./ops/api/nn-windows.ts";
export * as random from "./ops/api/random.ts";
export * from "./ops/api/reductions.ts";
export * as signal from "./ops/api/signal.ts";
export * as strings from "./ops/api/strings.ts";
export type { PlacementPolicy } from "./runtime/devices/ambient.ts";
export {
  configureThreads,
  copyTo,
  copyToAsync,
  type RunOptions,
  setDefaultDevice,
  withDevice,
  withRunOptions,
} from "./runtime/devices/api.ts";
export type { AllReduceOptions } from "./runtime/devices/collective-group.ts";
export { Context, type ContextOptions } from "./runtime/devices/context.ts";
export {
  CustomDevice,
  type CustomDeviceCall,
  type CustomDeviceCallbacks,
  type CustomTensorOptions,
} from "./runtime/devices/custom-device.ts";
export { Executor, type ExecutorOptions } from "./runtime/devices/executor.ts";
export { initGpu } from "./runtime/devices/gpu.ts";
export { ParallelDevice, type ParallelDeviceOptions } from "./runtime/devices/parallel-device.ts";
export type { GraphFunction } from "./runtime/function-library.ts";
export { getContext } from "./runtime/immediate.ts";
export { info, type RuntimeInfo } from "./runtime/info.ts";
export { type Profile, type ProfileEntry, type ProfileOptions, profile, profileAsync } from "./runtime/profile.ts";
export {
  type AddGradientsOptions,
  type AddNodeOptions,
  type BuildOptions,
  Graph,
  type ImportGraphDefOptions,
  type NodeOptions,
} from "./session/graph.ts";
export type { GraphNode } from "./session/node.ts";
export { Session, type SessionRunOptions, type WaitOptions } from "./session/session.ts";
