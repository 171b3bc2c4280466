// The way in to MPI.

import { joinJob } from "#mpi";
import { World } from "../../collectives/world.ts";
import { locating } from "../../core/errors.ts";
import { checkNoSurplus } from "../../core/options.ts";

let world: World | undefined;

/**
 * Joins the job that `mpirun` or `srun` started, and divides a host's cores among its ranks. Call it before making any
 * tensor. Without a launcher the world has one rank, and MPI is not needed. Later calls give the same world.
 */
export function initMpi(...surplus: []): World {
  checkNoSurplus("initMpi", surplus);
  return locating("initMpi", () => {
    world ??= new World(joinJob());
    return world;
  });
}
