// While. It holds one set of variables at a time, so its memory does not grow with the number of iterations.

import { whenReadable } from "../../core/fetch.ts";
import { type OpGraph, stateUseOf } from "../../core/graph.ts";
import { Pacer } from "../../core/pacer.ts";
import type { Task } from "../../core/task.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp, listOf } from "../../runtime/define-op.ts";
import type { Runner } from "../../runtime/implementation.ts";
import { isPassOn } from "../../runtime/optimizers.ts";
import { differentiateLoop, keepLoop } from "./loop-gradient.ts";
import { checkSignature, isTrue } from "./selectors.ts";
import { UnrolledLoop } from "./unroll.ts";

function* runLoop(cond: OpGraph, body: OpGraph, initial: readonly Tensor[], runner: Runner): Task<Tensor[]> {
  const unrolled = isPassOn(runner.deviceType, "loopOptimization") ? UnrolledLoop.of(cond, body) : undefined;
  let variables = initial.map((tensor) => tensor.alias());
  const pacer = new Pacer();
  try {
    for (;;) {
      if (pacer.isDue) yield* pacer.pause();
      const length = unrolled && (yield* whenReadable(() => unrolled.chunkLength(variables)));
      if (!length) {
        const [test] = yield* runner.runGraph(cond, variables);
        const goesOn = yield* whenReadable(() => isTrue(test));
        test.dispose();
        if (!goesOn) return variables.map((tensor) => tensor.alias());
      }
      const next = yield* unrolled && length
        ? unrolled.run(length, variables, runner)
        : runner.runGraph(body, variables);
      for (const tensor of variables) tensor.dispose();
      variables = next;
    }
  } finally {
    for (const tensor of variables) tensor.dispose();
  }
}

defineOp(["While", "StatelessWhile"], {
  inputs: { input: listOf("T") },
  outputs: { output: listOf("T") },
  attrs: {
    T: attr.types(),
    cond: attr.func(),
    body: attr.func(),
    output_shapes: attr.shapes([]),
    parallel_iterations: attr.int(10),
  },
  state: ({ cond, body }) => stateUseOf([cond, body]),
  shape: (_, { body }) => body.parameters.map((parameter) => parameter.type),
  task: ({ input }, { T, cond, body }, runner) => {
    checkSignature(cond, T);
    checkSignature(body, T, T);
    return runLoop(cond, body, input, runner);
  },
  keepForGradient: keepLoop,
  grad: (dys, { input }, { attrs, outputs, needed }) => ({
    input: differentiateLoop(attrs.body, input, outputs.output, dys, needed.input),
  }),
});
