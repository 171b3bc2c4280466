import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "../../src/index.ts";

test("a refused option does not show what may be a secret", () => {
  const refusals = [
    () => tf.configureS3("id", "hush"),
    () => tf.configureHttp("Bearer hush"),
    () => tf.mountOpenDal("x", "key=hush"),
    () => tf.configureS3({ accessKeyId: "id", secretAccessKey: ["hush"] }),
    () => tf.configureS3({ endpoint: "https://me:hush@store.test" }),
    () => tf.configureHttp({ headers: "Authorization: hush" }),
    () => tf.configureHttp({ headers: { authorization: "hush" } }),
    () => tf.mountOpenDal("x", { service: "memory", config: "key=hush" }),
    () => tf.mountOpenDal("x", { service: "memory", config: { root: ["hush"] } }),
  ];
  for (const refuse of refusals) assert.throws(refuse, { code: "INVALID_ARGUMENT", message: /^(?!.*hush)/s });
});
