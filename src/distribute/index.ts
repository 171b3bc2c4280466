// `millrace/distribute`: more than one machine.

import "../devices/immediate.ts";
import "../ops/all.ts";

export type { BroadcastOptions, World } from "../collectives/world.ts";
export { checkAlive, connectToCluster, disconnectFromCluster, updateCluster } from "./cluster/cluster.ts";
export {
  type AgentState,
  CoordinationAgent,
  type CoordinationOptions,
  type TaskState,
} from "./cluster/coordination.ts";
export type {
  ClusterConfig,
  ClusterDescription,
  ClusterOptions,
  ConnectionOptions,
  TlsOptions,
} from "./cluster/types.ts";
export { initMpi } from "./mpi/init.ts";
