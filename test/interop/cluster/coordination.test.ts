// Agents against TensorFlow's own coordination service. Task 0 is Python and hosts it; the other tasks are agents in
// this process. Nothing listens at their addresses.

import assert from "node:assert/strict";
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { after, before, describe, test } from "node:test";
import { MillraceError } from "millrace";
import { CoordinationAgent } from "millrace/distribute";
import { enterLoopbackNamespace } from "./namespace.ts";
import { PATIENCE_MS, Peer, until } from "./peer.ts";

enterLoopbackNamespace();

const INVALID_ARGUMENT = { code: "INVALID_ARGUMENT" };
const FAILED_PRECONDITION = { code: "FAILED_PRECONDITION" };
const patient = { timeout: PATIENCE_MS };

const leaders = [new Peer(), new Peer()];
after(() => Promise.all(leaders.map((leader) => leader.kill())));

function agentOf(cluster, type, index, options = {}) {
  const defaults = { timeoutMs: PATIENCE_MS, heartbeatIntervalMs: 50, recoverableJobs: ["spare"] };
  return new CoordinationAgent({ cluster, task: { type, index } }, { ...defaults, ...options });
}

async function join(agent) {
  await agent.connect();
  await agent.waitForAllTasks();
}

describe("a cluster whose tasks keep their heartbeats up", patient, () => {
  const [leader] = leaders;
  const cluster = { worker: ["127.0.0.1:2000", "127.0.0.1:2001", "127.0.0.1:2002"], spare: ["127.0.0.1:2003"] };
  const heard = [];
  const first = agentOf(cluster, "worker", 1);
  const second = agentOf(cluster, "worker", 2, { onError: (error) => heard.push(error) });
  const spare = agentOf(cluster, "spare", 0);
  const agents = [first, second, spare];
  const pair = ["/job:worker/task:1", "/job:worker/task:2"];

  test("agents wait for the leader to come up, and it waits for all of them", async () => {
    assert.equal(first.state, "disconnected");
    await assert.rejects(first.waitAtBarrier("early"), FAILED_PRECONDITION);
    let hasStarted = false;
    const leading = leader.ask("lead", cluster, PATIENCE_MS, ["spare"]).then(() => {
      hasStarted = true;
    });
    await Promise.all([first.connect(), second.connect()]);
    assert.equal(first.state, "connected");
    assert.deepEqual(await first.getTaskStates(["/job:worker/task:2", "/job:spare/task:0"]), [
      { task: "/job:worker/replica:0/task:2", state: "connected" },
      { task: "/job:spare/replica:0/task:0", state: "disconnected" },
    ]);
    assert.equal(hasStarted, false);
    await Promise.all([first.waitForAllTasks(), second.waitForAllTasks(), join(spare), leading]);
    await assert.rejects(first.connect(), FAILED_PRECONDITION);
    await assert.rejects(first.reset(), FAILED_PRECONDITION);
  });

  test("a task that the service does not know cannot register", async () => {
    const stranger = agentOf({ ...cluster, other: ["127.0.0.1:2009"] }, "other", 0);
    await assert.rejects(stranger.connect(), INVALID_ARGUMENT);
    assert.equal(stranger.state, "disconnected");
  });

  test("values pass between Millrace and TensorFlow", async () => {
    await first.insertKeyValue("greeting", "grüß dich");
    assert.equal(await leader.ask("get", "greeting"), "grüß dich");
    await leader.ask("insert", "reply", "servus");
    assert.equal(await second.getKeyValue("reply"), "servus");
    assert.equal(await second.tryGetKeyValue("reply"), "servus");
  });

  test("inserting a key again is ALREADY_EXISTS, unless it may be overwritten", async () => {
    await first.insertKeyValue("once", "1");
    await assert.rejects(second.insertKeyValue("once", "2"), { code: "ALREADY_EXISTS" });
    await second.insertKeyValue("once", "", { overwrite: true });
    assert.equal(await first.getKeyValue("once"), "");
  });

  test("a get waits for its key, for a time or for good, and a try does not", async () => {
    const waiting = first.getKeyValue("late", { timeoutMs: 0 });
    await assert.rejects(second.tryGetKeyValue("late"), { code: "NOT_FOUND" });
    await assert.rejects(second.getKeyValue("late", { timeoutMs: 200 }), {
      code: "DEADLINE_EXCEEDED",
      message: /"late" was not inserted within 200 ms/,
    });
    await second.insertKeyValue("late", "here");
    assert.equal(await waiting, "here");
  });

  test("deleting a directory is recursive", async () => {
    for (const key of ["dir/a", "dir/deep/b", "dirt"]) await first.insertKeyValue(key, key.toUpperCase());
    assert.deepEqual(Object.fromEntries(await first.getKeyValueDir("dir")), {
      "dir/a": "DIR/A",
      "dir/deep/b": "DIR/DEEP/B",
    });
    await second.deleteKeyValue("dir");
    assert.equal((await first.getKeyValueDir("dir")).size, 0);
    await assert.rejects(first.tryGetKeyValue("dir/deep/b"), { code: "NOT_FOUND" });
    assert.equal(await first.tryGetKeyValue("dirt"), "DIRT");
  });

  test("a barrier holds all tasks until the last arrives", async () => {
    let passed = 0;
    const waits = agents.map((agent) => agent.waitAtBarrier("all").then(() => passed++));
    await Promise.all(agents.map((agent) => agent.getTaskStates()));
    assert.equal(passed, 0);
    await leader.ask("barrier", "all", PATIENCE_MS);
    await Promise.all(waits);
    await assert.rejects(first.waitAtBarrier("all"), FAILED_PRECONDITION);
  });

  test("a barrier may be for some tasks", async () => {
    await Promise.all([first, second].map((agent) => agent.waitAtBarrier("two", { tasks: pair })));
  });

  test("the first arrival fixes a barrier's deadline", async () => {
    await assert.rejects(first.waitAtBarrier("brief", { timeoutMs: 100 }), { code: "DEADLINE_EXCEEDED" });
    await assert.rejects(second.waitAtBarrier("brief", { timeoutMs: 10 * PATIENCE_MS }), { code: "DEADLINE_EXCEEDED" });
  });

  test("conflicting lists of tasks, and a caller that is not listed, are INVALID_ARGUMENT", async () => {
    await Promise.all([
      assert.rejects(first.waitAtBarrier("conflict", { tasks: pair }), INVALID_ARGUMENT),
      assert.rejects(second.waitAtBarrier("conflict", { tasks: [pair[1], "/job:spare/task:0"] }), INVALID_ARGUMENT),
    ]);
    await assert.rejects(spare.waitAtBarrier("uninvited", { tasks: pair }), INVALID_ARGUMENT);
  });

  test("a cancelled barrier is CANCELLED, for later arrivals too", async () => {
    let id = "called off";
    // Nothing tells that a task has arrived, and TensorFlow refuses those that come to a barrier cancelled when empty.
    await until(async () => {
      id += "!";
      const waiting = first.waitAtBarrier(id).then(assert.fail, ({ code }) => code);
      await first.getTaskStates();
      await second.cancelBarrier(id);
      assert.match(await waiting, /^(CANCELLED|INVALID_ARGUMENT)$/);
      return (await waiting) === "CANCELLED";
    });
    await assert.rejects(spare.waitAtBarrier(id), { code: "CANCELLED" });
  });

  test("the failure of a recoverable job does not spread, but fails a barrier that needs it", async () => {
    await spare.reportError(new MillraceError("DATA_LOSS", "the shard is damaged"));
    assert.equal(spare.state, "error");
    await assert.rejects(spare.reportError(new Error("again")), FAILED_PRECONDITION);
    await assert.rejects(spare.connect(), FAILED_PRECONDITION);
    const [{ state, error }] = await first.getTaskStates(["/job:spare/task:0"]);
    assert.deepEqual([state, error.code], ["error", "DATA_LOSS"]);
    assert.match(error.message, /the shard is damaged/);

    // The service looks at deadlines once a second, so this spans many heartbeats.
    await assert.rejects(first.waitAtBarrier("pause", { tasks: pair, timeoutMs: 500 }), { code: "DEADLINE_EXCEEDED" });
    await assert.rejects(first.waitAtBarrier("needs the spare"), { code: "INTERNAL" });
    assert.deepEqual([first.state, second.state], ["connected", "connected"]);
    assert.equal(await leader.ask("allReduce", 1), 1);
  });

  test("a reset leads from error to disconnected, and the task can connect again and shut down", async () => {
    const seen = async () => (await first.getTaskStates(["/job:spare/task:0"]))[0].state;
    await spare.reset();
    assert.deepEqual([spare.state, spare.error, await seen()], ["disconnected", undefined, "disconnected"]);
    await spare.connect();
    assert.equal(await seen(), "connected");
    await spare.shutdown();
    assert.deepEqual([spare.state, await seen()], ["disconnected", "disconnected"]);
  });

  test("a reported error reaches every task with its code, and fails TensorFlow's collectives", async () => {
    const expected = { code: "RESOURCE_EXHAUSTED", message: /the disk is full/ };
    const waits = [leader.ask("allReduce", 2), second.getKeyValue("never")].map((wait) =>
      assert.rejects(wait, expected),
    );
    await first.reportError(new MillraceError("RESOURCE_EXHAUSTED", "the disk is full"));
    await Promise.all(waits);
    assert.equal(second.state, "error");
    assert.deepEqual(heard, [second.error]);
    assert.match(second.error.message, /^\/job:worker\/replica:0\/task:1: /);
  });
});

describe("a cluster that loses tasks", patient, () => {
  const [, leader] = leaders;
  const cluster = { worker: ["127.0.0.1:2100", "127.0.0.1:2101", "127.0.0.1:2102"] };
  const survivor = agentOf(cluster, "worker", 1);
  let child: ChildProcess;

  before(async () => {
    const program = `
      import { CoordinationAgent } from "millrace/distribute";
      const agent = new CoordinationAgent(undefined, { timeoutMs: ${PATIENCE_MS}, heartbeatIntervalMs: 50 });
      await agent.connect();
      await agent.waitForAllTasks();`;
    const env = { ...process.env, TF_CONFIG: JSON.stringify({ cluster, task: { type: "worker", index: 2 } }) };
    child = spawn(process.execPath, ["--input-type=module", "--eval", program], { env, stdio: ["ignore", 2, 2] });
    const [[status]] = await Promise.all([
      once(child, "exit"),
      leader.ask("lead", cluster, 10_000, []),
      join(survivor),
    ]);
    assert.equal(status, 0, "Heartbeats alone do not keep a process alive.");
  });
  after(() => child.kill("SIGKILL"));

  test("lost heartbeats are UNAVAILABLE to the other tasks, and fail TensorFlow's collectives", async () => {
    await assert.rejects(leader.ask("allReduce", 2), { code: "UNAVAILABLE" });
    await until(() => survivor.state === "error");
    assert.equal(survivor.error.code, "UNAVAILABLE");
    assert.match(survivor.error.message, /task:2/);
  });

  test("a dead leader is UNAVAILABLE, even to a get that has no timeout", async () => {
    const expected = { code: "UNAVAILABLE", message: /\/job:worker\/replica:0\/task:0/ };
    const waiting = assert.rejects(survivor.getKeyValue("never"), expected);
    await leader.kill();
    await waiting;
    await assert.rejects(survivor.insertKeyValue("key", "value"), expected);
  });
});
