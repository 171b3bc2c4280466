// The parts of TensorFlow.js that the backend uses. They are described here because the caller brings its own copy.

import type { Shape } from "../core/shape.ts";

export type TfjsDType = "float32" | "int32" | "bool" | "complex64" | "string";

/** Names a tensor's elements. Tensors of different shapes may share one. */
export type DataId = object;

/** What TensorFlow.js tells a backend of a tensor. */
export interface TfjsInfo {
  readonly dataId: DataId;
  readonly shape: Shape;
  readonly dtype: TfjsDType;
}

/** Complex parts are interleaved. */
export type Values = Float32Array | Int32Array | Uint8Array | Uint8Array[];

/** Looking up data that another backend holds moves it to this one first. */
export interface DataStorage<T> {
  get(id: DataId): T;
  set(id: DataId, value: T): void;
  has(id: DataId): boolean;
  delete(id: DataId): boolean;
}

export interface ModelArtifacts {
  readonly weightSpecs?: readonly unknown[];
  readonly weightData?: ArrayBuffer | ArrayBuffer[];
}

export interface TfjsWeightGroup {
  readonly paths: readonly string[];
  readonly weights: readonly unknown[];
}

type Router = (url: unknown) => object | null;

export type Rounding = "floor" | "round" | "ceil";

export interface Tfjs {
  readonly DataStorage: new <T>(backend: object, mover: object) => DataStorage<T>;
  engine(): { makeTensorFromTensorInfo(info: TfjsInfo, backend: object): unknown };
  findBackend(name: string): unknown;
  findBackendFactory(name: string): unknown;
  registerBackend(name: string, factory: () => object, priority: number): boolean;
  setBackend(name: string): Promise<boolean>;
  getKernel(kernelName: string, backendName: string): unknown;
  registerKernel(config: { kernelName: string; backendName: string; kernelFunc(call: never): unknown }): void;
  readonly util: {
    inferFromImplicitShape(shape: Shape, size: number): number[];
    parseAxisParam(axis: number | readonly number[] | null, shape: Shape): number[];
  };
  readonly backend_util: {
    assertAndGetBroadcastShape(a: Shape, b: Shape): number[];
    assertParamsConsistent(shapes: readonly Shape[], axis: number): void;
    prepareSplitSize(x: object, sizes: number | readonly number[], axis: number): number[];
    decodeEinsumEquation(equation: string, count: number): { allDims: string[]; idDims: number[][] };
    checkEinsumDimSizes(labelCount: number, idDims: number[][], factors: readonly object[]): void;
    readonly segment_util: {
      collectGatherOpShapeInfo(x: object, indices: object, axis: number, batchDims: number): unknown;
    };
    /** These make error messages. */
    readonly [name: `getSparse${string}`]: (...facts: (number | Shape)[]) => string;
  };
  readonly slice_util: {
    parseSliceParams(x: { shape: Shape }, begin: number | Shape, size?: number | Shape): [number[], number[]];
    assertParamsValid(x: { shape: Shape }, begin: Shape, size: Shape): void;
  };
  readonly io: {
    registerLoadRouter(router: Router): void;
    registerSaveRouter(router: Router): void;
    getModelArtifactsInfoForJSON(artifacts: ModelArtifacts): unknown;
    getModelArtifactsForJSON(
      json: object,
      loadWeights: (groups: readonly TfjsWeightGroup[]) => Promise<[unknown[], ArrayBuffer]>,
    ): Promise<ModelArtifacts>;
  };
}
