// A change to an object store whose failure has been reported must not take effect after later ones.

import assert from "node:assert/strict";
import { describe, it } from "node:test";
import * as tf from "millrace";
import * as io from "../../src/io/index.ts";
import { NEEDS_OPENDAL } from "../support/opendal.ts";
import { KEYS, refuse, serveS3 } from "./s3-server.ts";
import { statusOf } from "./support.ts";

/** Each gives the URI of the store's bucket. */
const CLIENTS = {
  "s3://"(t, { origin }, timeoutMs) {
    tf.configureS3({ endpoint: origin, ...KEYS, timeoutMs });
    t.after(() => tf.configureS3());
    return "s3://bucket";
  },
  mountOpenDal(t, { origin }, timeoutMs) {
    const config = {
      endpoint: origin,
      bucket: "bucket",
      region: "us-east-1",
      access_key_id: KEYS.accessKeyId,
      secret_access_key: KEYS.secretAccessKey,
      disable_config_load: "true",
      disable_ec2_metadata: "true",
    };
    const scheme = `store${timeoutMs ?? ""}`;
    t.after(tf.mountOpenDal(scheme, { service: "s3", config, timeoutMs }));
    return `${scheme}://`;
  },
};

function hold({ socket }, carryOut) {
  return { carryOut, closed: new Promise((resolve) => (socket.closed ? resolve() : socket.on("close", resolve))) };
}

/** Holds up the next request that `matches`. */
function holdNext(store, matches) {
  return new Promise((resolve) => {
    store.intercept = (request, _response, carryOut) => {
      if (!matches(request)) return carryOut();
      store.intercept = undefined;
      resolve(hold(request, carryOut));
    };
  });
}

const isPut = ({ method }) => method === "PUT";
const textAt = (store, key) => String(store.objects.get(key));

for (const [name, connect] of Object.entries(CLIENTS)) {
  describe(name, name === "mountOpenDal" ? NEEDS_OPENDAL : {}, () => {
    for (const before of ["old", undefined]) {
      it(`hangs up on a write that times out, which then cannot undo the next (${before ?? "no"} file)`, async (t) => {
        const store = await serveS3(t);
        if (before) store.objects.set("a", Buffer.from(before));
        const held = [];
        store.intercept = (request, _, carryOut) => (isPut(request) ? held.push(hold(request, carryOut)) : carryOut());
        const hasty = `${connect(t, store, 300)}/a`;
        // On a busy machine, the time may be up before the write is sent.
        while (held.length === 0) assert.equal(await statusOf(io.writeFile(hasty, "late")), "DEADLINE_EXCEEDED");
        await Promise.all(held.map(({ closed }) => closed));
        store.intercept = undefined;
        await io.writeFile(`${connect(t, store)}/a`, "new");
        for (const { carryOut } of held) carryOut();
        assert.equal(textAt(store, "a"), "new");
      });
    }

    it("retries a write whose answer was lost", async (t) => {
      const store = await serveS3(t);
      store.intercept = (request, response, carryOut) => {
        if (isPut(request)) {
          store.intercept = undefined;
          response.destroy();
        }
        carryOut();
      };
      await io.writeFile(`${connect(t, store)}/a`, "new");
      assert.equal(textAt(store, "a"), "new");
    });

    it("lets the last writer win", async (t) => {
      const store = await serveS3(t);
      const writer = await io.openWriter(`${connect(t, store)}/a`);
      await writer.write("ours");
      store.objects.set("a", Buffer.from("theirs"));
      await writer.close();
      assert.equal(textAt(store, "a"), "ours");
    });

    it("writes to a store that refuses conditions", async (t) => {
      const store = await serveS3(t);
      const path = `${connect(t, store)}/a`;
      for (const [status, code] of Object.entries({ 501: "NotImplemented", 412: "PreconditionFailed" })) {
        store.intercept = ({ method, headers }, response, carryOut) =>
          method !== "GET" && (headers["if-match"] || headers["if-none-match"])
            ? refuse(response, Number(status), code)
            : carryOut();
        for (const text of ["one", "two"]) await io.writeFile(path, text);
        assert.equal(await io.readText(path), "two");
        await io.deleteFile(path);
        assert.equal(store.objects.size, 0);
      }
    });
  });
}

describe("a cancelled change", () => {
  it("of the file `checkpoint` on s3:// cannot make it name a deleted checkpoint", async (t) => {
    const store = await serveS3(t);
    const folder = `${CLIENTS["s3://"](t, store)}/run`;
    const weight = tf.variable(0);
    const save = (value, signal) => {
      weight.assign(value);
      return tf.saveCheckpoint(folder, { weight }, { keep: 1, signal });
    };
    await save(1);
    const controller = new AbortController();
    const holding = holdNext(store, (request) => isPut(request) && /\/checkpoint(\?|$)/.test(request.url));
    const saving = statusOf(save(2, controller.signal));
    const { carryOut, closed } = await holding;
    controller.abort();
    assert.equal(await saving, "CANCELLED");
    await closed;
    for (const value of [3, 4]) await save(value);
    carryOut();
    weight.assign(0);
    await tf.restoreCheckpoint(folder, { weight });
    assert.equal(weight.read().item(), 4);
  });

  it("that deletes on s3:// spares a later object", async (t) => {
    const store = await serveS3(t);
    const path = `${CLIENTS["s3://"](t, store)}/a`;
    await io.writeFile(path, "old");
    const controller = new AbortController();
    const holding = holdNext(store, ({ method }) => method === "DELETE");
    const deleting = statusOf(io.deleteFile(path, { signal: controller.signal }));
    const { carryOut } = await holding;
    controller.abort();
    assert.equal(await deleting, "CANCELLED");
    await io.writeFile(path, "new");
    carryOut();
    assert.equal(textAt(store, "a"), "new");
  });

  it("through OpenDAL is waited for, and reports what happened", NEEDS_OPENDAL, async (t) => {
    const store = await serveS3(t);
    const controller = new AbortController();
    const holding = holdNext(store, isPut);
    const writing = statusOf(io.writeFile(`${CLIENTS.mountOpenDal(t, store)}/a`, "new", { signal: controller.signal }));
    const { carryOut } = await holding;
    controller.abort();
    setImmediate(carryOut);
    assert.equal(await writing, "OK");
    assert.equal(textAt(store, "a"), "new");
  });
});
