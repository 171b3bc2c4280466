// The control flow that the importer builds with.

import { unimplemented } from "../core/errors.ts";
import type { Constructs } from "../graph/import/values.ts";

const refuse = (): never => {
  throw unimplemented("control flow cannot be imported.");
};

export const CONSTRUCTS: Constructs = { cond: refuse, switchCase: refuse, whileLoop: refuse };
