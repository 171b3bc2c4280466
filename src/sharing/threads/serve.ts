// Runs a thread's function, inside that thread.

import "../../ops/all.ts";

import { moveToNumaNode } from "#native";
import { describe } from "../../core/describe.ts";
import { invalidArgument, notFound } from "../../core/errors.ts";
import { configureThreads } from "../../devices/api.ts";
import { type Outcome, packError, packNest, type ThreadOrder, transferablesOf, unpackNest } from "./message.ts";

interface Reply {
  readonly outcome: Outcome;
  readonly transferables: ArrayBuffer[];
}

export const failureOf = (error: unknown): Reply => ({ outcome: { error: packError(error) }, transferables: [] });

async function importFunction({ url, name }: ThreadOrder): Promise<(argument: unknown) => unknown> {
  const { default: run } = await import(url).catch((error) => {
    throw error?.code === "ERR_MODULE_NOT_FOUND" ? notFound(`thread "${name}": ${error.message}`) : error;
  });
  if (typeof run === "function") return run;
  throw invalidArgument(`thread "${name}": the default export of ${url} must be a function, but is ${describe(run)}.`);
}

export async function serve(order: ThreadOrder): Promise<Reply> {
  try {
    const { numaNode = -1 } = order.options;
    if (numaNode >= 0) moveToNumaNode(numaNode);
    configureThreads(order.options);
    const run = await importFunction(order);
    const result = packNest(await run(unpackNest(order.argument)));
    return { outcome: { result }, transferables: transferablesOf(result) };
  } catch (error) {
    return failureOf(error);
  }
}
