// Nothing here connects to S3: the settings are checked as data.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { loadOptionalPeer } from "#optional-peer";
import * as io from "../../src/io/index.ts";
import { mountOpenDal } from "../../src/io/mount.ts";
import { configureS3, s3Config } from "../../src/io/s3.ts";
import { NEEDS_OPENDAL } from "../support/opendal.ts";
import { scratchFolder, statusOf } from "./support.ts";

test("a missing optional peer gives the install line", () => {
  assert.throws(() => loadOptionalPeer("millrace-absent-peer", "1.2.3", "Flying"), {
    code: "UNIMPLEMENTED",
    message: /^Flying needs .* npm install millrace-absent-peer@1\.2\.3$/,
  });
});

test("a configuration function gives each host its own store", NEEDS_OPENDAL, async (t) => {
  const folder = scratchFolder(t);
  const unmount = mountOpenDal("disk", { service: "fs", config: (bucket) => ({ root: join(folder, bucket) }) });
  await io.writeFile("disk://one/logs/events", "a");
  await io.writeFile("disk://one/logs/events", "b", { append: true });
  assert.equal(readFileSync(join(folder, "one/logs/events"), "utf8"), "ab");
  assert.equal(await io.exists("disk://two/logs/events"), false);
  assert.equal(await statusOf(io.stat("disk://one/logs/events/child")), "FAILED_PRECONDITION");
  assert.equal(await statusOf(io.writeFile("disk://one/name ", "")), "INVALID_ARGUMENT");
  assert.equal(await statusOf(io.stat("disk://")), "INVALID_ARGUMENT");
  await io.deleteRecursively("disk://one/logs");
  assert.deepEqual(await io.listDirectory("disk://one"), []);
  await unmount();
  await unmount();
  assert.equal(await statusOf(io.stat("disk://one")), "UNIMPLEMENTED");
});

test("bad mounts are refused", NEEDS_OPENDAL, () => {
  assert.throws(() => mountOpenDal("x", { service: "absent" }), { code: "UNIMPLEMENTED", message: /absent/ });
  assert.throws(() => mountOpenDal("ram", { service: "memory" }), { code: "ALREADY_EXISTS" });
  for (const options of [undefined, {}, { service: "memory", root: "/" }, { service: "memory", config: { root: 1 } }]) {
    assert.throws(() => mountOpenDal("x", options), { code: "INVALID_ARGUMENT" });
  }
});

test("S3 looks for credentials only when it has none, and for metadata only when told to", () => {
  const lookUps = (options) => {
    const config = s3Config(options, "bucket");
    return [config.disable_config_load === "false", config.disable_ec2_metadata === "false"];
  };
  assert.deepEqual(lookUps({}), [true, false]);
  assert.deepEqual(lookUps({ accessKeyId: "a", secretAccessKey: "b" }), [false, false]);
  assert.deepEqual(lookUps({ anonymous: true }), [false, false]);
  assert.deepEqual(lookUps({ loadConfig: false, instanceMetadata: true }), [false, true]);
});

test("bad S3 settings are refused", () => {
  for (const options of [{ bucket: "a" }, { accessKeyId: "a" }, { anonymous: "true" }]) {
    assert.throws(() => configureS3(options), { code: "INVALID_ARGUMENT" });
  }
});
