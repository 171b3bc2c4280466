import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, beforeEach, describe, it } from "node:test";
import * as io from "../../../src/io/index.ts";
import { mountOpenDal } from "../../../src/io/mount.ts";
import { configureS3 } from "../../../src/io/s3.ts";
import { fullContract } from "../../io/contract.ts";
import { serve } from "../../io/http-server.ts";
import { statusOf } from "../../io/support.ts";
import { NEEDS_OPENDAL } from "../../support/opendal.ts";
import { startS3Server } from "./server.ts";

const server = await startS3Server();
configureS3(server.options);

describe("s3:// against rclone", () => {
  after(server.stop);
  beforeEach(() => configureS3(server.options));

  fullContract({ root: () => io.joinPath(server.url, "contract"), objectStore: true });

  describe("through mountOpenDal", NEEDS_OPENDAL, () => {
    const { endpoint, region, accessKeyId, secretAccessKey } = server.options;
    const keys = { access_key_id: accessKeyId, secret_access_key: secretAccessKey };
    const noLookUps = { disable_config_load: "true", disable_ec2_metadata: "true" };
    const config = (bucket) => ({ bucket, endpoint, region, ...keys, ...noLookUps });
    after(mountOpenDal("store", { service: "s3", config }));
    fullContract({ root: () => io.joinPath(server.url.replace("s3:", "store:"), "opendal"), objectStore: true });
  });

  it("stores an object under exactly its key", async () => {
    await io.writeFile(`${server.url}/é 50% #1+`, "text");
    assert.equal(readFileSync(join(server.folder, "é 50% #1+"), "utf8"), "text");
    assert.ok((await io.listDirectory(server.url)).includes("é 50% #1+"));
  });

  it("reports a missing bucket", async () => {
    assert.equal(await io.exists("s3://absent"), false);
    await assert.rejects(io.writeFile("s3://absent/file", "x"), { code: "NOT_FOUND", message: /NoSuchBucket/ });
  });

  it("reports a wrong secret without showing it", async () => {
    configureS3({ ...server.options, secretAccessKey: "mistyped-secret" });
    await assert.rejects(io.readFile(`${server.url}/file`), (error) => {
      return error.code === "PERMISSION_DENIED" && !error.message.includes("mistyped");
    });
  });

  it("times out on a silent server, and gives up on a failing one", async (t) => {
    const { origin, requests } = await serve(
      t,
      ({ url }, response) => url.endsWith("/fails") && response.writeHead(503).end(),
    );
    configureS3({ ...server.options, endpoint: origin });
    assert.equal(await statusOf(io.stat(`${server.url}/fails`)), "UNAVAILABLE");
    assert.equal(requests.length, 4);
    configureS3({ ...server.options, endpoint: origin, timeoutMs: 100 });
    assert.equal(await statusOf(io.stat(`${server.url}/silent`)), "DEADLINE_EXCEEDED");
  });
});
