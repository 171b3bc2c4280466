// Tells from the environment whether a launcher started this process, and which MPI goes with it.

export interface MpiJob {
  /** The variable that gave it away, with its value. */
  readonly evidence: string;
  /** How many ranks there are, if the launcher says. */
  readonly size: number | undefined;
  /** To be tried in this order. */
  readonly libraries: readonly string[];
}

const OPEN_MPI = ["libmpi.so.40"];
/** The first is Debian's name, and the second MPICH's own. */
const MPICH = ["libmpich.so.12", "libmpi.so.12"];

/**
 * `mpirun` comes before Slurm, since within an allocation it starts its daemons with `srun`, whose variables then count
 * those. `sbatch` alone sets none of these. PMIx does not put the size in the environment.
 */
const LAUNCHERS = [
  { variable: "OMPI_COMM_WORLD_SIZE", isSize: true, libraries: OPEN_MPI },
  { variable: "PMI_SIZE", isSize: true, libraries: [...MPICH, ...OPEN_MPI] },
  { variable: "PMI_PORT", isSize: false, libraries: MPICH },
  { variable: "SLURM_STEP_NUM_TASKS", isSize: true, libraries: [...OPEN_MPI, ...MPICH] },
  { variable: "PMIX_RANK", isSize: false, libraries: [...OPEN_MPI, ...MPICH] },
];

/** Undefined if this process is alone. */
export function findJob(environment: Readonly<Record<string, string | undefined>>): MpiJob | undefined {
  const launcher = LAUNCHERS.find(({ variable }) => environment[variable]);
  if (!launcher) return undefined;
  const value = environment[launcher.variable];
  const size = launcher.isSize ? Number(value) : undefined;
  if (size === 1) return undefined;
  const chosen = environment.MILLRACE_MPI_LIBRARY;
  return { evidence: `${launcher.variable}=${value}`, size, libraries: chosen ? [chosen] : launcher.libraries };
}
