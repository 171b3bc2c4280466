// A batching rule does for all examples at once what an op does for one. It calls ops of the interpreter beneath.

import { dispatch } from "../../core/dispatch.ts";
import type { Attrs, Op, TensorType } from "../../core/op.ts";
import { argOfEach } from "../../core/signature.ts";
import type { Tensor } from "../../core/tensor.ts";
import { exampleDims, type MappedBatch } from "./batch.ts";
import { type ExampleValues, isMapped, shared } from "./mapped.ts";

export interface MappedCall {
  readonly batch: MappedBatch;
  readonly op: Op;
  /** Resolved. The call has passed the op's shape rule, as one example sees it. */
  readonly attrs: Attrs;
  readonly inputs: readonly ExampleValues[];
  /** Of one example's outputs. */
  readonly types: readonly TensorType[];
  /** Maps the ops that `run` calls, over the interpreter that is current. */
  within<T>(batch: MappedBatch, run: () => T): T;
}

/** A bare tensor among the results has a row for each example. Without results, the op runs once for each example. */
export type BatchingRule = (call: MappedCall) => readonly (Tensor | ExampleValues)[] | undefined;

export type BatchingRules = Record<string, BatchingRule>;

/** @param names With spaces between them. */
export function sameRule(names: string, rule: BatchingRule): BatchingRules {
  return Object.fromEntries(names.split(/\s+/).map((name) => [name, rule]));
}

export const rankOf = (x: ExampleValues): number => exampleDims(x)?.length ?? Number.NaN;

/** Which inputs are axes, sizes and the like. */
export function hostFlags({ op, attrs }: MappedCall): boolean[] {
  return argOfEach(op.inputs, attrs).map(({ name }) => op.hostInputs.includes(name));
}

/** Calls the same op on other inputs. */
export function again({ op, attrs }: MappedCall, inputs: readonly Tensor[], changes?: Attrs): Tensor[] {
  return dispatch(op.name, inputs, changes ? { ...attrs, ...changes } : attrs);
}

/** The inputs, of which those at `positions` get a row for each example. Undefined if one of the others is mapped. */
export function withRowsAt({ batch, inputs }: MappedCall, positions: readonly number[]): Tensor[] | undefined {
  if (inputs.some((x, at) => isMapped(x) && !positions.includes(at))) return undefined;
  return inputs.map((x, at) => (positions.includes(at) ? batch.rows(x) : x.tensor));
}

/** The inputs, with a row for each example in all but the op's host inputs. */
export function withRowsOfData(call: MappedCall): Tensor[] {
  const isHost = hostFlags(call);
  return call.inputs.map((x, at) => (isHost[at] ? x.tensor : call.batch.rows(x)));
}

/** For an op that keeps any leading axes of its data, or of the inputs at `positions`, apart. */
export function leading(...positions: number[]): BatchingRule {
  return (call) => {
    const inputs = positions.length > 0 ? withRowsAt(call, positions) : withRowsOfData(call);
    // An output that was not asked for, such as eigenvectors, is a placeholder without those axes.
    const isPlaceholder = ({ rank }: Tensor, at: number): boolean => rank === call.types[at].shape?.length;
    return inputs && again(call, inputs).map((output, at) => (isPlaceholder(output, at) ? shared(output) : output));
  };
}
