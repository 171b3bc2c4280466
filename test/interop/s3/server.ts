// `rclone serve s3` on loopback, over a temporary folder.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { rclone } from "../../../scripts/peers.ts";

const BUCKET = "models";
const KEYS = { accessKeyId: "millrace-test-key", secretAccessKey: "millrace-test-secret" };
const START_TIMEOUT_MS = 60_000;

/** rclone picks a free port, and tells it in its log. */
function endpointOf(server) {
  return new Promise((resolve, reject) => {
    let log = "";
    const fail = (reason) => reject(new Error(`rclone did not start (${reason}):\n${log}`));
    setTimeout(fail, START_TIMEOUT_MS, "timed out").unref();
    server.on("error", fail).on("exit", fail);
    server.stderr.on("data", (text) => {
      log += text;
      const endpoint = /(http:\/\/127\.0\.0\.1:\d+)\//.exec(log)?.[1];
      if (endpoint) resolve(endpoint);
    });
  });
}

/**
 * Starts a server with one empty bucket. Pass `options` to `configureS3`: they switch credential and metadata
 * look-ups off. `url` is the bucket's URI, and `folder` is where its objects lie as files. Call `stop` afterwards.
 */
export async function startS3Server() {
  const program = rclone();
  const scratch = mkdtempSync(join(tmpdir(), "millrace-s3-"));
  const buckets = join(scratch, "buckets");
  const folder = join(buckets, BUCKET);
  mkdirSync(folder, { recursive: true });

  const listen = ["--addr", "127.0.0.1:0", "--auth-key", `${KEYS.accessKeyId},${KEYS.secretAccessKey}`];
  const server = spawn(
    program,
    ["serve", "s3", ...listen, "--config", "", "--cache-dir", join(scratch, "cache"), buckets],
    {
      stdio: ["ignore", "ignore", "pipe"],
    },
  );
  const closed = once(server, "close").catch(() => {});

  async function stop() {
    server.kill("SIGKILL");
    await closed;
    rmSync(scratch, { recursive: true, force: true });
  }

  try {
    const endpoint = await endpointOf(server);
    const options = { endpoint, region: "us-east-1", ...KEYS, loadConfig: false, instanceMetadata: false };
    return { url: `s3://${BUCKET}`, folder, options, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
