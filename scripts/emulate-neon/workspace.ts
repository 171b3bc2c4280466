// A copy of the project in which `./node` is an ARM64 Node under qemu, and koffi is its ARM64 build.

import { execFileSync } from "node:child_process";
import { chmodSync, cpSync, mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { debianPackages, npmPackages, peerFolder } from "../peers.ts";

/** The first release of Debian whose Node is new enough. */
const DEBIAN_RELEASE = "trixie";
const DEBIAN_KEYS = "/usr/share/keyrings/debian-archive-keyring.gpg";

const require = createRequire(import.meta.url);

/** The address of the mirror that this machine gets Debian's packages from. */
function debianMirror(): string {
  execFileSync("apt-get", ["-qq", "update"], { stdio: ["ignore", 2, 2] });
  const query = ["indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"];
  return execFileSync("apt-get", query, { encoding: "utf8" }).split("\n")[0];
}

/** Unpacks Debian's ARM64 Node and its libraries. apt keeps its state aside, so the machine's packages are untouched. */
function unpackNode(root: string): void {
  const mirror = debianMirror();
  const apt = mkdtempSync(join(tmpdir(), "millrace-apt-"));
  // apt downloads as a user of its own.
  chmodSync(apt, 0o755);
  for (const folder of ["lists", "archives"]) mkdirSync(join(apt, folder, "partial"), { recursive: true });
  writeFileSync(join(apt, "status"), "");
  writeFileSync(join(apt, "sources.list"), `deb [signed-by=${DEBIAN_KEYS}] ${mirror} ${DEBIAN_RELEASE} main\n`);
  const settings = [
    "APT::Architecture=arm64",
    "APT::Architectures=arm64",
    `Dir::State=${apt}`,
    `Dir::State::status=${apt}/status`,
    `Dir::Cache=${apt}`,
    `Dir::Etc::sourcelist=${apt}/sources.list`,
    "Dir::Etc::sourceparts=-",
  ].flatMap((setting) => ["-o", setting]);
  for (const command of [["update"], ["install", "--yes", "--download-only", "--no-install-recommends", "nodejs"]]) {
    execFileSync("apt-get", ["-qq", ...settings, ...command], { stdio: ["ignore", 2, 2] });
  }
  for (const file of readdirSync(join(apt, "archives")).filter((name) => name.endsWith(".deb"))) {
    execFileSync("dpkg-deb", ["--extract", join(apt, "archives", file), root]);
  }
  symlinkSync("usr/lib", join(root, "lib"));
  rmSync(apt, { recursive: true });
}

function linkPackages(workspace: string): void {
  const { version } = require("koffi");
  const armKoffi = npmPackages(`koffi-${version}-arm64`, [`koffi@${version}`], ["--cpu=arm64", "--os=linux"]);
  mkdirSync(join(workspace, "node_modules"));
  for (const name of readdirSync("node_modules")) {
    symlinkSync(
      resolve(name === "koffi" ? armKoffi : ".", "node_modules", name),
      join(workspace, "node_modules", name),
    );
  }
}

/** Returns the folder, which the caller removes. */
export function createWorkspace(): string {
  debianPackages(["qemu-user-static"]);
  const root = peerFolder(`node-${DEBIAN_RELEASE}-arm64`, unpackNode);
  const workspace = mkdtempSync(join(tmpdir(), "millrace-neon-"));
  for (const name of ["package.json", "dist", "scripts", "src", "test"]) {
    cpSync(name, join(workspace, name), { recursive: true });
  }
  linkPackages(workspace);

  // A program that the emulated Node starts runs on the real processor. So esbuild is this machine's own, and another
  // Node is this script again.
  const [node, preload] = ["node", "preload.cjs"].map((name) => join(workspace, name));
  writeFileSync(preload, `process.execPath = ${JSON.stringify(node)};\n`);
  const script = [
    "#!/bin/sh",
    `export ESBUILD_BINARY_PATH='${require.resolve("@esbuild/linux-x64/bin/esbuild")}'`,
    `exec qemu-aarch64-static -L '${root}' '${root}/usr/bin/node' --require '${preload}' "$@"`,
  ];
  writeFileSync(node, `${script.join("\n")}\n`, { mode: 0o755 });
  return workspace;
}
