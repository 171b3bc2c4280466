// Starts jobs on this machine under Debian's Open MPI and MPICH, over loopback and shared memory only.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { basename, resolve } from "node:path";
import { buildSync } from "esbuild";
import { debianPackages } from "./peers.ts";

const LAUNCHERS = {
  "Open MPI": {
    debianPackage: "openmpi-bin",
    command:
      "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none " +
      "--mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo",
  },
  MPICH: {
    debianPackage: "mpich",
    command: "mpirun.mpich -launcher fork -hosts 127.0.0.1 -iface lo -genv UCX_TLS self,sm",
  },
};

const TIMEOUT_MS = 300_000;

export type MpiName = keyof typeof LAUNCHERS;

export const MPI_NAMES = Object.keys(LAUNCHERS) as MpiName[];

export interface Job {
  /** Without it, the program runs alone. */
  readonly mpi?: MpiName;
  readonly ranks?: number;
  /** What `buildProgram` gave, and its arguments. */
  readonly command: readonly string[];
  readonly env?: Readonly<Record<string, string>>;
}

export interface Outcome {
  readonly status: number | null;
  readonly stdout: string;
  readonly stderr: string;
}

/** Makes JavaScript that uses the built package, so that no rank has to start a compiler. Gives its path. */
export function buildProgram(source: string): string {
  const outfile = resolve(".cache", "mpi", `${basename(source, ".ts")}.js`);
  buildSync({ entryPoints: [source], outfile, bundle: true, packages: "external", target: "node20", format: "esm" });
  return outfile;
}

/** Fails if the job hangs. The launcher then gets SIGTERM, on which it stops its ranks. */
export async function runJob({ mpi, ranks, command, env }: Job): Promise<Outcome> {
  if (mpi) debianPackages([LAUNCHERS[mpi].debianPackage]);
  const launcher = mpi ? [...LAUNCHERS[mpi].command.split(" "), "-np", String(ranks)] : [];
  const [program, ...args] = [...launcher, process.execPath, ...command];
  const child = spawn(program, args, {
    env: { ...process.env, ...env },
    stdio: ["ignore", "pipe", "pipe"],
    timeout: TIMEOUT_MS,
  });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const) {
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
    });
  }
  const [status] = await once(child, "close");
  if (child.killed) throw new Error(`${command.join(" ")} did not end within ${TIMEOUT_MS} ms:\n${output.stderr}`);
  return { status, ...output };
}

/** The standard output of a job that must succeed. */
export async function outputOf(job: Job): Promise<string> {
  const { status, stdout, stderr } = await runJob(job);
  if (status === 0) return stdout;
  throw new Error(`${job.command.join(" ")} ended with status ${status}:\n${stdout}${stderr}`);
}
