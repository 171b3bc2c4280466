import assert from "node:assert/strict";
import { join } from "node:path";
import { after, describe, it } from "node:test";
import * as tf from "millrace";
import * as io from "../../../src/io/index.ts";
import { answersOf, assertOutputs, fixture } from "../../formats/load-support.ts";
import { versionAt, versioned } from "../../formats/save-faults.ts";
import { startS3Server } from "./server.ts";

const server = await startS3Server();
tf.configureS3(server.options);

describe("SavedModels on s3:// against rclone", () => {
  after(server.stop);

  it("saves a model with an asset and a table, which loads from the store and from the server's disk", async () => {
    await tf.saveSavedModel(`${server.url}/module/1`, await tf.loadSavedModel(fixture("module")));
    for (const path of [`${server.url}/module`, join(server.folder, "module", "1")]) {
      const { signatures } = await tf.loadSavedModel(path);
      for (const { signature, inputs, outputs } of answersOf("module").calls) {
        assertOutputs(signatures[signature](inputs), outputs, signature);
      }
    }
  });

  it("replaces a model only when told to", async () => {
    const path = `${server.url}/traced`;
    await tf.saveSavedModel(path, versioned(1));
    await assert.rejects(tf.saveSavedModel(path, versioned(2)), { code: "ALREADY_EXISTS" });
    assert.equal(await versionAt(path), 1);
    await tf.saveSavedModel(path, versioned(2), { overwrite: true });
    assert.equal(await versionAt(path), 2);
    assert.deepEqual(await io.listDirectory(path), ["saved_model.pb", "variables"]);
  });

  it("does not replace other objects", async () => {
    await io.writeFile(`${server.url}/site/assets/logo.svg`, "<svg/>");
    const saving = tf.saveSavedModel(`${server.url}/site`, versioned(1), { overwrite: true });
    await assert.rejects(saving, { code: "FAILED_PRECONDITION" });
    assert.equal(await io.readText(`${server.url}/site/assets/logo.svg`), "<svg/>");
  });
});
