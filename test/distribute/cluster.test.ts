// What the cluster client does without TensorFlow: checking its input, and giving up on servers that do not answer.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:net";
import { test } from "node:test";
import { create, toBinary } from "@bufbuild/protobuf";
import * as tf from "millrace";
import {
  CoordinationAgent,
  checkAlive,
  connectToCluster,
  disconnectFromCluster,
  updateCluster,
} from "millrace/distribute";
import { readDescription } from "../../src/distribute/cluster/description.ts";
import { ServerDefSchema } from "../../src/proto/cluster_pb.ts";

delete process.env.TF_CONFIG;

const invalid = (message) => ({ name: "MillraceError", code: "INVALID_ARGUMENT", message });
const serverDef = (fields) => toBinary(ServerDefSchema, create(ServerDefSchema, fields));

/** A cluster whose one worker accepts connections and hands them to `greet`. */
async function clusterOfMock(t, greet = () => {}) {
  const sockets = [];
  const server = createServer((socket) => {
    sockets.push(socket.on("error", () => {}));
    greet(socket);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  return { worker: [`127.0.0.1:${server.address().port}`] };
}

test("an object, its JSON and a ServerDef describe the same cluster", () => {
  const config = {
    cluster: { chief: ["[::1]:1"], ps: { 4: "ps-4.test:2" } },
    task: { type: "ps", index: 4 },
    trial: 1,
  };
  const job = [
    { name: "chief", tasks: { 0: "[::1]:1" } },
    { name: "ps", tasks: { 4: "ps-4.test:2" } },
  ];
  const def = serverDef({ cluster: { job }, jobName: "ps", taskIndex: 4, protocol: "grpc" });
  for (const { tasks, own } of [config, JSON.stringify(config), def].map(readDescription)) {
    assert.deepEqual(
      tasks.map(({ name, address }) => `${name} ${address}`),
      ["/job:chief/replica:0/task:0 [::1]:1", "/job:ps/replica:0/task:4 ps-4.test:2"],
    );
    assert.equal(own, tasks[1]);
  }
});

test("a bad description is INVALID_ARGUMENT", () => {
  const worker = ["worker.test:1"];
  const job = { name: "worker", tasks: { 0: worker[0] } };
  const cases = [
    [undefined, /TF_CONFIG is not set/],
    [Uint8Array.of(10, 200), /ServerDef cannot be parsed/],
    [serverDef({ cluster: { job: [job] }, protocol: "rdma" }), /"rdma"/],
    [serverDef({ cluster: { job: [job, job] } }), /listed twice/],
    ["{", /JSON cannot be parsed/],
    [{ worker }, /expected \{ cluster/],
    [{ cluster: {} }, /no tasks/],
    [{ cluster: { "a/b": worker } }, /name of a job/],
    [{ cluster: { worker: worker[0] } }, /list of addresses/],
    [{ cluster: { worker: { first: worker[0] } } }, /task index "first"/],
    ...["worker.test", "worker.test:70000", "unix:/socket", 2222].map((address) => [
      { cluster: { worker: [address] } },
      /"host:port"/,
    ]),
    [{ cluster: { worker }, task: null }, /task must be like/],
    [{ cluster: { worker }, task: { type: "worker", index: 1 } }, /task:1 is not in the cluster/],
  ];
  for (const [description, message] of cases) assert.throws(() => readDescription(description), invalid(message));
});

test("bad options are INVALID_ARGUMENT, and connect nothing", async (t) => {
  const cluster = await clusterOfMock(t);
  const cases = [
    [{ timeout: 1 }, /unknown option "timeout"/],
    [{ timeoutMs: 0 }, /timeoutMs must be/],
    [{ operationTimeoutMs: "1" }, /operationTimeoutMs must be/],
    [{ keepAliveMs: 10 }, /keepAliveMs must be/],
    [{ tls: true }, /options object/],
    [{ tls: { ca: 1 } }, /TLS credentials/],
    [{ tls: { key: "no certificate" } }, /TLS credentials/],
    [{ tls: { key: "not", cert: "PEM" } }, /TLS credentials/],
  ];
  for (const [options, message] of cases)
    await assert.rejects(connectToCluster({ cluster }, options), invalid(message));
  await assert.rejects(updateCluster({ cluster }), invalid(/connectToCluster first/));
  await assert.rejects(checkAlive("/job:worker/task:0"), { code: "FAILED_PRECONDITION" });
  await disconnectFromCluster();
});

test("an agent checks its arguments before it sends anything", async (t) => {
  const cluster = await clusterOfMock(t);
  const description = { cluster, task: { type: "worker", index: 0 } };
  assert.throws(() => new CoordinationAgent({ cluster }), invalid(/which task this process is/));
  assert.throws(() => new CoordinationAgent(description, { leader: "worker" }), invalid(/is named like/));
  const agent = new CoordinationAgent(description);
  await assert.rejects(agent.insertKeyValue("key", 1), invalid(/^insertKeyValue: value must be a string/));
  await assert.rejects(agent.getKeyValue("key", { timeoutMs: -1 }), invalid(/timeoutMs/));
  await assert.rejects(agent.getTaskStates(["/job:worker/task:1"]), invalid(/not in the cluster/));
  await assert.rejects(agent.reportError("text"), invalid(/expected an Error/));
  await assert.rejects(agent.waitAtBarrier("id"), { code: "FAILED_PRECONDITION" });
});

const GREETINGS = {
  "says nothing": () => {},
  "hangs up": (socket) => socket.destroy(),
  "speaks another protocol": (socket) => socket.end("HTTP/1.1 400 Bad Request\r\n\r\n"),
};

for (const [behaviour, greet] of Object.entries(GREETINGS)) {
  test(`a server that ${behaviour} is UNAVAILABLE, under its task's name`, async (t) => {
    const cluster = await clusterOfMock(t, greet);
    const unavailable = { code: "UNAVAILABLE", message: /\/job:worker\/replica:0\/task:0/ };
    const options = { timeoutMs: 150 };
    const devices = tf.getContext().devices;
    await assert.rejects(connectToCluster({ cluster }, options), unavailable);
    await connectToCluster({ cluster }, { ...options, localOnly: true });
    t.after(disconnectFromCluster);
    assert.equal(await checkAlive("/job:worker/task:0"), false);
    assert.deepEqual(tf.getContext().devices, devices);

    const agent = new CoordinationAgent({ cluster, task: { type: "worker" } }, options);
    await assert.rejects(agent.connect(), unavailable);
    await assert.rejects(agent.getKeyValue("key"), unavailable);
  });
}
