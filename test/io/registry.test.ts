import assert from "node:assert/strict";
import { test } from "node:test";
import { notFound, permissionDenied } from "../../src/core/errors.ts";
import { NO_LIFECYCLE } from "../../src/io/filesystem.ts";
import * as io from "../../src/io/index.ts";
import { createRamFilesystem } from "../../src/io/ram.ts";
import {
  registeredSchemes,
  registerFilesystem,
  registerFilesystemPlugin,
  unregisterFilesystem,
} from "../../src/io/registry.ts";
import { statusOf } from "./support.ts";

function mount(t, operations) {
  const filesystem = { ...NO_LIFECYCLE, ...operations };
  registerFilesystem("test", filesystem);
  t.after(() => unregisterFilesystem("test"));
  return filesystem;
}

test("an unknown scheme and an absent operation are UNIMPLEMENTED", async (t) => {
  await assert.rejects(io.readFile("nowhere://a"), { code: "UNIMPLEMENTED", message: /"nowhere".*ram/ });
  assert.deepEqual(await io.existsMany(["nowhere://a", "ram://"]), ["UNIMPLEMENTED", "OK"]);
  assert.deepEqual(await io.existsMany([]), []);
  mount(t, {});
  for (const operation of [io.readFile, io.openWriter, io.stat, io.exists, io.createDirectories, io.deleteFile]) {
    assert.equal(await statusOf(operation("test://a/b")), "UNIMPLEMENTED");
  }
  assert.equal(await statusOf(io.rename("ram://a", "test://a")), "UNIMPLEMENTED");
});

test("registration checks the scheme and what is required", () => {
  for (const scheme of [null, "a://", "1a"]) {
    assert.throws(() => registerFilesystem(scheme, NO_LIFECYCLE), { code: "INVALID_ARGUMENT" });
  }
  for (const scheme of ["", "RAM", "file"]) {
    assert.throws(() => registerFilesystem(scheme, NO_LIFECYCLE), { code: "ALREADY_EXISTS" });
  }
  for (const filesystem of [undefined, { init() {} }, { cleanup() {} }]) {
    assert.throws(() => registerFilesystem("test", filesystem), { code: "FAILED_PRECONDITION" });
  }
});

test("a plugin's bad scheme spares its others, and only the ABI must match", async (t) => {
  const warn = t.mock.method(console, "warn", () => {});
  const filesystems = ["ram", "good", null].map((scheme) => ({ scheme, filesystem: NO_LIFECYCLE }));
  const register = (abiVersion, apiVersion) => () => registerFilesystemPlugin({ abiVersion, apiVersion, filesystems });
  assert.throws(register(1, 0), { code: "FAILED_PRECONDITION" });
  assert.ok(!registeredSchemes().includes("good"));
  assert.throws(register(0, 1), { code: "ALREADY_EXISTS" });
  assert.ok(registeredSchemes().includes("good"));
  assert.equal(warn.mock.callCount(), 1);
  await unregisterFilesystem("good");
});

test("init runs until it succeeds, and cleanup after that", async () => {
  const events = [];
  registerFilesystem("test", {
    init() {
      if (events.push("init") === 1) throw new Error("not yet");
    },
    cleanup: () => events.push("cleanup"),
  });
  await assert.rejects(io.flushCaches("test://"), { code: "UNKNOWN", message: "test://: not yet" });
  await Promise.all([io.flushCaches("test://"), io.flushCaches("test://")]);
  await unregisterFilesystem("test");
  assert.deepEqual(events, ["init", "init", "cleanup"]);
});

test("operations are copied, and get names without scheme or host", async (t) => {
  const filesystem = mount(t, {
    suffix: "!",
    async listDirectory(name) {
      return [name + this.suffix];
    },
    glob: async () => ["/a/match"],
  });
  filesystem.listDirectory = undefined;
  assert.deepEqual(await io.listDirectory("TEST://host/a//b/./../c/"), ["/a/c!"]);
  assert.deepEqual(await io.glob("test://host/a/*"), ["test://host/a/match"]);
});

test("an open file must have close", async (t) => {
  mount(t, { openForReading: async () => ({ size: 0, read() {} }), openForWriting: async () => ({ write() {} }) });
  for (const operation of [io.readFile, io.openReader, io.openWriter]) {
    await assert.rejects(operation("test:///a"), { code: "FAILED_PRECONDITION", message: /has no close/ });
  }
});

test("sync defaults to flush, and a short write gives the file up", async (t) => {
  const events = [];
  const record = (event) => async () => events.push(event);
  const file = { write: async () => 2, flush: record("flush"), close: record("close"), abort: record("abort") };
  mount(t, { openForWriting: async () => file });
  const writer = await io.openWriter("test:///a");
  await writer.sync();
  const failure = { code: "RESOURCE_EXHAUSTED", message: /^test:\/\/\/a: .*2 of 3 bytes/ };
  await assert.rejects(writer.write("abc"), failure);
  await assert.rejects(writer.close(), failure);
  assert.deepEqual(events, ["flush", "abort"]);
});

test("what cannot be deleted is counted, and undoes a rename by copying", async (t) => {
  const ram = createRamFilesystem();
  const deleteFile = (name) =>
    name.endsWith("locked") ? Promise.reject(permissionDenied("no")) : ram.deleteFile(name);
  mount(t, { ...ram, rename: undefined, deleteFile });
  await io.createDirectories("test://a/b");
  for (const name of ["a/b/locked", "a/b/free", "a/free"]) await io.writeFile(`test://${name}`, "x");
  assert.equal(await statusOf(io.rename("test://a/b/locked", "test://moved")), "PERMISSION_DENIED");
  await assert.rejects(io.deleteRecursively("test://a"), {
    code: "PERMISSION_DENIED",
    undeleted: { files: 1, directories: 2 },
  });
  assert.deepEqual(await io.glob("test://*"), ["test://a"]);
  assert.deepEqual(await io.glob("test://*/*/*"), ["test://a/b/locked"]);
});

test("transaction tokens reach the filesystem, through defaults too", async (t) => {
  const ram = createRamFilesystem();
  const members = new Map();
  const seen = new Set();
  const check = (token) => ([...members.values()].includes(token) ? token : Promise.reject(notFound("no transaction")));
  mount(t, {
    ...ram,
    startTransaction: async (name) => members.set(name, {}).get(name),
    addToTransaction: async (name, token) => members.set(name, await check(token)),
    transactionFor: async (name) => check(members.get(name)),
    endTransaction: async (token) => (await check(token)) && members.clear(),
    createDirectory: (name, { transaction }) => seen.add(transaction) && ram.createDirectory(name),
  });
  const transaction = await io.startTransaction("test://a");
  await io.addToTransaction("test://a/b", transaction);
  assert.equal(await io.transactionFor("test://a/b"), transaction);
  await io.createDirectories("test://a/b", { transaction });
  assert.ok(seen.size === 1 && seen.has(transaction));
  await io.endTransaction("test://", transaction);
  assert.equal(await statusOf(io.endTransaction("test://", transaction)), "NOT_FOUND");
});

test("a glob with many stars takes no longer than its size suggests", async () => {
  await io.writeFile(`ram://${"a".repeat(200)}`, "");
  assert.deepEqual(await io.glob(`ram://${"*a".repeat(30)}*b`), []);
});
