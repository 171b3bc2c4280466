// Connecting, updating and losing real TensorFlow servers. The tests of a suite build on each other.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { after, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { createServer } from "node:tls";
import * as tf from "millrace";
import {
  CoordinationAgent,
  checkAlive,
  connectToCluster,
  disconnectFromCluster,
  updateCluster,
} from "millrace/distribute";
import { enterLoopbackNamespace } from "./namespace.ts";
import { PATIENCE_MS, Peer, until } from "./peer.ts";
import { CLUSTER, computedOn, fullName, useWorkers, valuesOf, W0, W1 } from "./workers.ts";

enterLoopbackNamespace();
const [first, second] = useWorkers();
const replacement = new Peer();
after(() => replacement.kill());

const patient = { timeout: PATIENCE_MS };
const [ADDRESS_0, ADDRESS_1] = CLUSTER.worker;
const VACANT = "127.0.0.1:2099";
const FAILED_PRECONDITION = { code: "FAILED_PRECONDITION" };
const unavailable = (task) => ({ code: "UNAVAILABLE", message: new RegExp(`/job:worker/replica:0/task:${task}`) });

/** On a busy machine, a short `timeoutMs` may need several tries. */
const untilAvailable = (attempt) =>
  until(() => attempt().catch((error) => assert.equal(error.code, "UNAVAILABLE", error)));

/** A context beside the default one, connected on terms of its own. */
async function contextWith(t, description, options = {}) {
  const context = new tf.Context();
  t.after(() => context.dispose());
  await untilAvailable(() => context.run(() => connectToCluster(description, { timeoutMs: PATIENCE_MS, ...options })));
  return context;
}

const variableOn = (device, value) => tf.withDevice(device, () => tf.variable(value));
const sumOn = (device) => valuesOf(computedOn(device, [1, 2]).sum());

describe("connecting", patient, () => {
  test("with a ServerDef, local devices take its job's name, and no server is needed for that task", async (t) => {
    const def = await first.ask("serialize", { chief: [VACANT], trainer: { 3: ADDRESS_1 } }, "chief", 0);
    const context = await contextWith(t, Buffer.from(def, "hex"));
    const chief = "/job:chief/task:0";
    assert.deepEqual(context.devices, [fullName(chief), fullName(chief, 1), fullName("/job:trainer/task:3")]);
    assert.equal(context.run(() => tf.tensor(1).add(1)).device, fullName(chief));
    assert.deepEqual(await context.run(() => sumOn("/job:trainer")), [3]);
    assert.equal(await context.run(() => checkAlive(chief)), true);
    await context.run(disconnectFromCluster);
    assert.deepEqual(
      context.devices,
      [0, 1].map((cpu) => fullName("/job:localhost/task:0", cpu)),
    );
  });

  test("connecting again builds fresh state, and the old names fail", async (t) => {
    const context = await contextWith(t, { cluster: CLUSTER });
    const named = (device) =>
      tf.withDevice(
        device,
        () => tf.executeOp("VarHandleOp", [], { dtype: "float32", shape: [], shared_name: "kept" })[0],
      );
    const old = context.run(() => named(W0));
    context.run(() => tf.executeOp("AssignVariableOp", [old, tf.tensor(1)]));
    const read = (handle) => valuesOf(tf.executeOp("ReadVariableOp", [handle], { dtype: "float32" })[0]);
    assert.deepEqual(await context.run(() => read(named(W0))), [1]);

    await context.run(() => connectToCluster({ cluster: { ps: [ADDRESS_0] } }, { timeoutMs: PATIENCE_MS }));
    assert.throws(() => context.run(() => sumOn(W0)), { code: "INVALID_ARGUMENT" });
    assert.throws(() => context.run(() => read(old)), FAILED_PRECONDITION);
    await assert.rejects(
      context.run(() => read(named("/job:ps"))),
      FAILED_PRECONDITION,
    );
  });

  test("every worker must come up in time, or nothing is connected", async (t) => {
    const context = new tf.Context();
    t.after(() => context.dispose());
    const connecting = context.run(() =>
      connectToCluster({ cluster: { worker: [VACANT, ADDRESS_1] } }, { timeoutMs: 300 }),
    );
    await assert.rejects(connecting, unavailable(0));
    assert.equal(context.devices.length, 2);
  });

  test("a local-only start asks nothing of the workers, which count as alive without our context", async (t) => {
    const context = await contextWith(t, { cluster: { worker: [ADDRESS_0, VACANT] } }, { localOnly: true });
    assert.equal(context.devices.length, 2);
    assert.deepEqual(await context.run(() => Promise.all([W0, W1].map(checkAlive))), [true, false]);
    await context.run(() => updateCluster({ cluster: CLUSTER }));
    assert.deepEqual(await context.run(() => sumOn(W1)), [3]);
  });

  test("a program that takes its cluster from TF_CONFIG ends without disconnecting", async (t) => {
    const program = `
      import * as tf from "millrace";
      import { connectToCluster } from "millrace/distribute";
      await connectToCluster(undefined, { timeoutMs: ${PATIENCE_MS} });
      const sum = tf.withDevice("${W1}", () => tf.tensor([1, 2]).sum());
      console.log(tf.tensor(0).device, sum.device, ...(await sum.data()));`;
    const TF_CONFIG = JSON.stringify({ cluster: { chief: [VACANT], ...CLUSTER }, task: { type: "chief", index: 0 } });
    const options = { env: { ...process.env, TF_CONFIG }, stdio: ["ignore", "pipe", 2] };
    const child = spawn(process.execPath, ["--input-type=module", "--eval", program], options);
    t.after(() => child.kill("SIGKILL"));
    const [output, [status]] = await Promise.all([child.stdout.toArray(), once(child, "close")]);
    assert.deepEqual([status, output.join("")], [0, `${fullName("/job:chief/task:0")} ${fullName(W1)} 3\n`]);
  });

  test("a server without the coordination service is FAILED_PRECONDITION to an agent", async () => {
    const description = { cluster: CLUSTER, task: { type: "worker", index: 1 } };
    const agent = new CoordinationAgent(description, { timeoutMs: PATIENCE_MS });
    await assert.rejects(agent.insertKeyValue("key", "value"), FAILED_PRECONDITION);
    await assert.rejects(agent.getKeyValue("key"), FAILED_PRECONDITION);
    await assert.rejects(agent.getTaskStates(), FAILED_PRECONDITION);
  });

  test("TLS reaches a server behind a proxy that demands a certificate, and nothing else does", async (t) => {
    const folder = mkdtempSync(join(tmpdir(), "millrace-tls-"));
    t.after(() => rmSync(folder, { recursive: true }));
    const [proxy, client] = ["proxy.test", "client.test"].map((name) => {
      const kind = ["-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"];
      const naming = ["-subj", `/CN=${name}`, "-addext", `subjectAltName=DNS:${name}`];
      execFileSync("openssl", ["req", ...kind, ...naming, "-keyout", "key", "-out", "cert"], {
        cwd: folder,
        stdio: "pipe",
      });
      return { key: readFileSync(join(folder, "key")), cert: readFileSync(join(folder, "cert"), "utf8") };
    });
    const server = createServer({ ...proxy, ca: client.cert, requestCert: true, ALPNProtocols: ["h2"] }, (socket) =>
      pipeline(socket, connect(2000, "127.0.0.1"), socket, () => {}),
    );
    await once(server.listen(2443, "127.0.0.1"), "listening");
    t.after(() => void server.close());

    const description = { cluster: { worker: ["127.0.0.1:2443"] } };
    const tls = { ...client, ca: proxy.cert, serverName: "proxy.test" };
    const context = await contextWith(t, description, { tls });
    assert.deepEqual(await context.run(() => sumOn(W0)), [3]);
    const refused = [
      undefined,
      { ...tls, ca: client.cert },
      { ...tls, serverName: "other.test" },
      { ...tls, ...proxy },
    ];
    for (const wrong of refused) {
      await assert.rejects(
        context.run(() => connectToCluster(description, { tls: wrong, timeoutMs: 300 })),
        unavailable(0),
      );
    }
    await context.run(disconnectFromCluster);
  });
});

describe("keeping alive", patient, () => {
  test("an idle client keeps its context", async (t) => {
    const context = await contextWith(t, { cluster: CLUSTER }, { keepAliveMs: 6000 });
    const variable = context.run(() => variableOn(W0, 7));
    await context.wait();
    await sleep(8000);
    assert.deepEqual(await context.run(() => valuesOf(variable)), [7]);
  });

  test("the context of a client that falls silent expires, and an update makes a new one", async (t) => {
    const context = await contextWith(t, { cluster: { worker: [ADDRESS_0] } }, { keepAliveMs: 1000 });
    await until(() => {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2500);
      return context
        .run(() => sumOn(W0))
        .then(
          () => false,
          ({ code, message }) => code === "UNAVAILABLE" && /idle/.test(message),
        );
    });
    await until(async () => {
      await context.run(updateCluster);
      return context
        .run(() => sumOn(W0))
        .then(
          ([sum]) => sum === 3,
          () => false,
        );
    });
  });
});

describe("changing and losing workers", patient, () => {
  let kept: tf.Variable;
  let lost: tf.Variable;

  test("an update drops and adds a worker, and the other keeps its variables", async () => {
    [kept, lost] = [variableOn(W0, 1), variableOn(W1, 2)];
    const lastRead = valuesOf(lost);
    assert.deepEqual(await updateCluster({ cluster: { worker: [ADDRESS_0] } }), [fullName(W0), fullName(W0, 1)]);
    assert.deepEqual(await lastRead, [2]);
    assert.throws(() => sumOn(W1), { code: "INVALID_ARGUMENT" });
    await updateCluster({ cluster: CLUSTER });
    assert.throws(() => lost.read(), FAILED_PRECONDITION);
    assert.deepEqual(await valuesOf(tf.withDevice(W1, () => kept.add(1))), [2]);
  });

  test("an unreachable worker fails an update and changes nothing, and a later one succeeds", async (t) => {
    const context = await contextWith(t, { cluster: { worker: [ADDRESS_0] } }, { timeoutMs: 3000 });
    const variable = context.run(() => variableOn(W0, 5));
    const devices = context.devices;
    await assert.rejects(
      context.run(() => updateCluster({ cluster: { worker: [ADDRESS_0, VACANT] } })),
      unavailable(1),
    );
    assert.deepEqual(context.devices, devices);
    await untilAvailable(() => context.run(() => updateCluster({ cluster: CLUSTER })));
    assert.deepEqual(await context.run(() => valuesOf(tf.withDevice(W1, () => variable.add(1)))), [6]);
  });

  test("a worker that is frozen is UNAVAILABLE", async (t) => {
    const context = await contextWith(t, { cluster: CLUSTER }, { timeoutMs: 1500 });
    second.process.kill("SIGSTOP");
    t.after(() => second.process.kill("SIGCONT"));
    await until(() => /^State:\s+T/m.test(readFileSync(`/proc/${second.process.pid}/status`, "utf8")));
    const isAlive = context.run(() => checkAlive(W1));
    await assert.rejects(
      context.run(() => sumOn(W1)),
      unavailable(1),
    );
    assert.equal(await isAlive, false);
  });

  const endless = tf.function(
    (x) =>
      tf.whileLoop(
        (value) => value.greater(0),
        (value) => [value.sqrt()],
        [x],
      )[0],
  );

  test("a worker that is only busy has until operationTimeoutMs", async (t) => {
    const context = await contextWith(t, { cluster: CLUSTER }, { timeoutMs: 6000, operationTimeoutMs: 7000 });
    await assert.rejects(
      context.run(() => endless.callAsync(computedOn(W1, 2))),
      { code: "DEADLINE_EXCEEDED", message: /task:1/ },
    );
  });

  test("a killed worker is UNAVAILABLE to the work under way, to later work and to other workers' work", async () => {
    lost = variableOn(W1, 2);
    const held = lost.read();
    await tf.getContext().wait();
    assert.equal(await checkAlive(W1), true);
    const underWay = assert.rejects(endless.callAsync(held), unavailable(1));
    await second.kill();
    await underWay;
    await assert.rejects(lost.data(), unavailable(1));
    await assert.rejects(tf.withDevice(W0, () => held.add(1)).data(), unavailable(1));
    assert.deepEqual(await Promise.all([W0, W1].map(checkAlive)), [true, false]);
    assert.deepEqual(await valuesOf(kept.assignAdd(1)), [2]);
  });

  test("its replacement is used after an update, with functions that the old one had", async () => {
    await Promise.all([updateCluster(), replacement.ask("serve", CLUSTER, "worker", 1)]);
    assert.equal(await checkAlive(W1), true);
    assert.throws(() => lost.read(), FAILED_PRECONDITION);
    const fresh = variableOn(W1, kept.neg());
    assert.deepEqual(await valuesOf(endless(fresh.read())), [-2]);
  });
});
