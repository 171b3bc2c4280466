// A SavedModel says which readers can make sense of it. One that needs a later reader is refused, not guessed at.

import { unimplemented } from "../../core/errors.ts";
import { GRAPH_VERSIONS } from "../../graphdef/export/library.ts";
import type { MetaGraphDef, SavedModel } from "../../proto/saved_model_pb.ts";

export const SCHEMA_VERSION = 1n;

const ADVICE = "Use a later Millrace.";

export function checkSchemaVersion({ savedModelSchemaVersion: version }: SavedModel): void {
  if (version <= SCHEMA_VERSION) return;
  throw unimplemented(`the model has schema version ${version}, but this Millrace reads ${SCHEMA_VERSION}. ${ADVICE}`);
}

/** A later producer is no obstacle: it raises `min_consumer` when older readers would go wrong. */
export function checkGraphVersion({ graphDef }: MetaGraphDef): void {
  const needed = graphDef?.versions?.minConsumer ?? 0;
  const ours = GRAPH_VERSIONS.producer;
  if (needed <= ours) return;
  throw unimplemented(`the graph needs a reader of GraphDef version ${needed}, but this is ${ours}. ${ADVICE}`);
}
