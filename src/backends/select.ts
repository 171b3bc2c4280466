import type { Backend } from "./backend.ts";
import { referenceBackend } from "./reference/backend.ts";

export function openDefaultBackend(): Backend {
  return referenceBackend();
}
