// Drives Bochs, which emulates a Skylake-X processor, synchronously. The guest (guest.s) reads each request from
// its disk. The emulator's debugger does the rest: it holds the guest still between requests, and saves its answers.

import { execFileSync, spawn, spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { FRAME } from "../../src/backends/cpu/native/layout.ts";
import { roundUp } from "../../src/core/arrays.ts";
import { failedPrecondition, internal } from "../../src/core/errors.ts";

const MEGABYTE = 2 ** 20;

/**
 * What the host and the guest agree on. A request starts with a header of 64-bit words, and ends with its commands,
 * of four words each.
 */
export const GUEST = {
  FRAME_TILE: FRAME.tile,
  FRAME_ARGUMENTS: FRAME.arguments,

  REQUEST: 8 * MEGABYTE,
  /** Requests end before this, and the memory above it is theirs to use. */
  FREE_MEMORY: 128 * MEGABYTE,
  MEMORY_BYTES: 256 * MEGABYTE,
  CHUNK_BYTES: 16384,

  /** STATUS_DONE, or the number of an exception, with the instruction and the address that caused it. */
  HEADER_STATUS: 0,
  HEADER_INSTRUCTION: 8,
  HEADER_ADDRESS: 16,
  HEADER_COMMANDS: 24,
  HEADER_END: 32,
  HEADER_BYTES: 64,
  STATUS_RUNNING: 256,
  STATUS_DONE: 257,

  COMMAND_STOP: 0,
  COMMAND_COPY: 1,
  COMMAND_SET_PRESENT: 2,
  COMMAND_LAUNCH: 3,
} as const;

const DEBIAN_PACKAGES = "bochs bochs-term bochsbios vgabios binutils";
/** About a minute's worth. It stops a kernel that loops for ever. */
const MAX_INSTRUCTIONS = 1e9;
/** What the debugger prints for the last command of each exchange. */
const END_MARK = "0x5eed5eed";

const CONFIGURATION = `
cpu: model=corei7_skylake_x, ips=1000000, reset_on_triple_fault=0
megs: ${GUEST.MEMORY_BYTES / MEGABYTE}
romimage: file=guest.rom
ata0-master: type=disk, mode=flat, path=disk
pci: enabled=0
display_library: term
sound: driver=dummy
speaker: enabled=0
vga: update_freq=1
magic_break: enabled=1
log: log
info: action=ignore
`;

function requireTools(): void {
  const missing = ["bochs", "as", "objcopy"].filter((tool) => spawnSync(tool, ["--help"]).error);
  if (missing.length === 0) return;
  throw failedPrecondition(
    `emulating AVX-512 needs ${missing.join(", ")}. On Debian, run: ` +
      `apt-get install --no-install-recommends ${DEBIAN_PACKAGES}`,
  );
}

function prepareFolder(cwd: string): void {
  const source = fileURLToPath(new URL("guest.s", import.meta.url));
  const symbols = Object.entries(GUEST).flatMap(([name, value]) => ["--defsym", `${name}=${value}`]);
  execFileSync("as", ["--64", ...symbols, source, "-o", "guest.o"], { cwd });
  execFileSync("objcopy", ["-O", "binary", "-j", ".text", "guest.o", "guest.rom"], { cwd });
  execFileSync("mkfifo", ["input", "output"], { cwd });
  fs.writeFileSync(join(cwd, "bochsrc"), CONFIGURATION);
  const cylinderBytes = 16 * 63 * 512;
  fs.writeFileSync(join(cwd, "disk"), "");
  fs.truncateSync(join(cwd, "disk"), roundUp(GUEST.FREE_MEMORY, cylinderBytes));
}

export class Emulator {
  private readonly folder: string;
  private readonly input: number;
  private readonly output: number;
  private readonly disk: number;
  private isStuck = false;

  constructor() {
    requireTools();
    this.folder = fs.mkdtempSync(join(tmpdir(), "millrace-bochs-"));
    process.on("exit", () => fs.rmSync(this.folder, { recursive: true }));
    prepareFolder(this.folder);
    // Named pipes, unlike Node's own, can be read synchronously. Bochs quits when its input closes with this process.
    const options = { cwd: this.folder, env: { ...process.env, TERM: "vt100" }, stdio: "ignore" } as const;
    spawn("sh", ["-c", "exec bochs -q -f bochsrc <input >output 2>&1"], options).unref();
    this.input = fs.openSync(join(this.folder, "input"), "w");
    this.output = fs.openSync(join(this.folder, "output"), "r");
    this.disk = fs.openSync(join(this.folder, "disk"), "r+");
    this.command("continue");
  }

  /** Has the guest serve a request, and returns the first bytes of it as they are afterwards. */
  exchange(request: Uint8Array, replyBytes: number): Buffer {
    if (this.isStuck) throw failedPrecondition("the emulator is still inside an earlier kernel.");
    fs.writeSync(this.disk, request, 0, request.length, 0);
    this.command(`step ${MAX_INSTRUCTIONS}`, `writemem "reply" ${GUEST.REQUEST} ${replyBytes}`);
    const reply = fs.readFileSync(join(this.folder, "reply"));
    // If Bochs ever failed to write one, the last reply must not pass for the next.
    fs.rmSync(join(this.folder, "reply"));
    this.isStuck = reply.readUInt32LE(GUEST.HEADER_STATUS) === GUEST.STATUS_RUNNING;
    if (this.isStuck) throw internal(`emulated kernels did not finish within ${MAX_INSTRUCTIONS} instructions.`);
    return reply;
  }

  private command(...lines: string[]): void {
    fs.writeSync(this.input, [...lines, `calc ${END_MARK}`, ""].join("\n"));
    const chunk = Buffer.alloc(4096);
    let printed = "";
    while (!printed.includes(`${END_MARK} ${Number(END_MARK)}`)) {
      const length = fs.readSync(this.output, chunk);
      if (length === 0) throw internal(`Bochs ended. It needs the Debian packages ${DEBIAN_PACKAGES}.\n${printed}`);
      printed += chunk.toString("latin1", 0, length);
    }
  }
}
