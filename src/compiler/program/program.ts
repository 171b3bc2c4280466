// What the compiler takes and gives. All of it is plain data, and passes a structured clone.

import type { DType } from "../../core/dtype.ts";
import type { TensorType } from "../../core/op.ts";
import type { Shape } from "../../core/shape.ts";
import type { BackendCapabilities } from "../capabilities.ts";
import type { StoredElements } from "../ir/primitive.ts";
import type { SizeFormulas } from "../ir/size-formulas.ts";
import type { NeedsFixedSizes } from "../ir/size-space.ts";
import type { KernelSchedule } from "../schedule/schedule.ts";

export interface ConcreteType extends TensorType {
  readonly shape: Shape;
}

/** All that a program assumes of one input. */
export interface InputType extends ConcreteType {
  /** Given for the inputs in a segment's `hostPositions`. */
  readonly elements?: StoredElements;
  /** The same, if some may be open sizes. */
  readonly sizes?: readonly number[];
  /** What a handle refers to, for errors. */
  readonly resourceName?: string;
  /** For the handle of a variable. `first` is the first input to refer to it, since two must see each other's assignments. */
  readonly variable?: { readonly dtype: DType; readonly first: number };
}

export interface CompileOptions {
  readonly capabilities: BackendCapabilities;
  /** Whether what depends only on constants and unchanged variables is computed once. */
  readonly foldsConstants: boolean;
  /** Whether the work of several ops may join one kernel. */
  readonly fusesOps: boolean;
}

export interface Program {
  /**
   * It takes `inputs`, then the values of `reads`, and then the random draws. It gives `outputs`, and
   * then the values of `assignments`.
   */
  readonly schedule: KernelSchedule;
  readonly inputs: readonly ConcreteType[];
  readonly outputs: readonly ConcreteType[];
  /** The inputs that are handles of variables whose values it needs. */
  readonly reads: readonly number[];
  readonly assignments: readonly { readonly position: number; readonly shape: Shape }[];
  readonly randomDraws: number;
}

/** What came of compiling with some sizes open. It holds for all sizes that the formulas can be solved for. */
export type OpenProgram = { readonly formulas: SizeFormulas } & (
  | { readonly program: Program; readonly refusal?: undefined }
  | { readonly program?: undefined; readonly refusal: NeedsFixedSizes }
);
