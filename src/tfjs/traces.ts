// The graphs of traced kernels, cached by all that a trace depends on.

import { Key, KeyedCache } from "../core/keyed-cache.ts";
import type { Tensor } from "../core/tensor.ts";
import { callGraph } from "../trace/call.ts";
import { GraphTracer, type Trace } from "../trace/tracer.ts";

const MOST_TRACES = 1024;

interface TracedKernelCall {
  readonly name: string;
  readonly inputNames: readonly string[];
  readonly inputs: readonly Tensor[];
  /** For each input, whether it is expected to be the same on later calls. */
  readonly stable: readonly boolean[];
  readonly attrs: object | undefined;
}

function addValue(key: Key, value: unknown): void {
  if (!Array.isArray(value) && !(value instanceof Int32Array)) {
    key.add(value);
    return;
  }
  key.add(Array);
  key.addNumber(value.length);
  for (const item of value) addValue(key, item);
}

function keyOf({ name, inputNames, inputs, stable, attrs = {} }: TracedKernelCall): Key {
  const key = new Key();
  key.add(name);
  for (let at = 0; at < inputs.length; at++) {
    key.add(inputNames[at]);
    key.add(inputs[at].dtype);
    key.addNumbers(inputs[at].sizes);
    key.add(stable[at]);
  }
  for (const attribute in attrs) {
    key.add(attribute);
    addValue(key, attrs[attribute as never]);
  }
  return key;
}

const traces = new KeyedCache<Trace>(MOST_TRACES);

function trace({ name, inputNames, inputs, stable }: TracedKernelCall, compute: (inputs: Tensor[]) => Tensor[]): Trace {
  const tracer = new GraphTracer(name);
  const parameters = inputs.map((input, at) => tracer.parameter(input.type, inputNames[at], stable[at]));
  return tracer.trace(() => compute(parameters));
}

/** `compute` may use no tensors but its inputs and those that it makes. */
export function runTraced(call: TracedKernelCall, compute: (inputs: Tensor[]) => Tensor[]): Tensor[] {
  const key = keyOf(call);
  const { graph } = traces.get(key) ?? traces.set(key, trace(call, compute));
  return callGraph(graph, call.inputs);
}
