// Real jobs under both MPIs. The programs that their ranks run are beside this file.

import assert from "node:assert/strict";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { buildProgram, MPI_NAMES, outputOf, runJob } from "../../../scripts/mpi.ts";

const [collectives, train, faults, blockedHeap] = ["collectives", "train", "faults", "blocked-heap"].map((name) =>
  buildProgram(`test/interop/mpi/${name}.ts`),
);

const root = mkdtempSync(join(tmpdir(), "millrace-mpi-"));
after(() => rmSync(root, { recursive: true }));
const newFolder = () => mkdtempSync(join(root, "job-"));

/** What the ranks end with, which must be the same bits on all. */
async function trained(job, scenario, folder = newFolder()) {
  await outputOf({ ...job, command: [train, scenario, folder] });
  const resultOf = (rank) => JSON.parse(readFileSync(join(folder, `${rank}.json`), "utf8"));
  for (let rank = 1; rank < (job.ranks ?? 1); rank++) assert.deepEqual(resultOf(rank), resultOf(0));
  return resultOf(0);
}

function assertClose(actual, expected, what) {
  const [got, wanted] = [actual, expected].map((nested) => nested.flat(Infinity));
  assert.equal(got.length, wanted.length);
  const worst = Math.max(...got.map((value, at) => Math.abs((value ?? NaN) - wanted[at])));
  assert.ok(worst < 1e-5, `${what} differs by ${worst}`);
}

/** The errors of a job of two ranks that must fail. */
async function failureOf(mpi, fault, env) {
  const report = join(newFolder(), "errors");
  const { status, stdout, stderr } = await runJob({ mpi, ranks: 2, command: [faults, fault, report], env });
  assert.notEqual(status, 0);
  assert.ok(existsSync(report), `no rank threw, and the job ended with status ${status}:\n${stdout}${stderr}`);
  return readFileSync(report, "utf8");
}

const alone = await trained({}, "combined");

for (const mpi of MPI_NAMES) {
  describe(mpi, () => {
    for (const [ranks, MILLRACE_TARGET] of [
      [3, ""],
      [2, "wasm"],
    ]) {
      test(`collectives of ${ranks} ranks on ${MILLRACE_TARGET || "the best target"}`, async () => {
        const command = [collectives, String(ranks), join(newFolder(), "go-ahead")];
        const env = { MILLRACE_TARGET, MILLRACE_THREADS: "" };
        assert.match(await outputOf({ mpi, ranks, command, env }), /all passed/);
      });
    }

    for (const ranks of [2, 4]) {
      test(`${ranks} ranks end with the weights and scores of one process on the combined batch`, async () => {
        const { ofWholeBatches, dropoutCounts } = await trained({ mpi, ranks }, "combined");
        for (const [way, expected] of Object.entries(alone.ofWholeBatches)) {
          assertClose(ofWholeBatches[way], expected, way);
        }
        assert.deepEqual(dropoutCounts, [...Array(ranks + 1).keys()]);
      });
    }

    test("a job with a rank killed, started again, ends with the bits of an unbroken run", async () => {
      const job = { mpi, ranks: 2 };
      const unbroken = await trained(job, "resumable");
      const folder = newFolder();
      const { status } = await runJob({ ...job, command: [train, "resumable", folder, "7"] });
      assert.notEqual(status, 0);
      assert.deepEqual(readdirSync(folder).sort(), ["checkpoints-0", "logs-0"]);
      assert.equal(unbroken.steps, 16);
      assert.deepEqual(await trained(job, "resumable", folder), { ...unbroken, steps: 10 });
    });

    test("a rank that throws ends the job", async () => {
      assert.match(await failureOf(mpi, "throws"), /a fault of rank 1/);
    });

    test("a rank that ends early fails the collective that waits for it", async () => {
      assert.match(await failureOf(mpi, "endsEarly"), /^ABORTED .*rank 1 ended its program/);
    });

    test("a signal ends the wait for a rank that has stalled", async () => {
      assert.match(await failureOf(mpi, "stalls"), /^DEADLINE_EXCEEDED/);
    });

    test("a rank whose heap cannot grow loses none of it", async () => {
      await outputOf({ mpi, ranks: 2, command: [blockedHeap] });
    });

    test("a missing library is an error", async () => {
      const errors = await failureOf(mpi, "endsEarly", { MILLRACE_MPI_LIBRARY: join(root, "libmpi.so") });
      assert.match(errors, /^FAILED_PRECONDITION initMpi: .*no MPI library could be loaded/);
    });
  });
}

test("MPICH's library under Open MPI's launcher is an error, not two jobs of one rank", async () => {
  const env = { MILLRACE_MPI_LIBRARY: "libmpich.so.12", UCX_TLS: "self,sm" };
  assert.match(await failureOf("Open MPI", "endsEarly", env), /OMPI_COMM_WORLD_SIZE=2, but MPI counts 1/);
});

test("the example learns, alone and on two ranks", async () => {
  const command = [buildProgram("examples/mpi-train.ts")];
  for (const job of [{ command }, { mpi: "MPICH", ranks: 2, command }]) {
    assert.match(await outputOf(job), /^(epoch \d: .*\n){3}epoch 4: accuracy 0\.[89]\d+\n$/);
  }
});
