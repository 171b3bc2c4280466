// The thread pool's machine code: the driver that runs a launch list, the workers' loop, and the clean-up.
//
// A caller shares a launch by storing its tile count in `unclaimed`. A thread claims a tile by decrementing that, and
// only then reads which kernel to run: the launch cannot end while the claimed tile is unfinished, so what it reads is
// current. The caller waits for tiles, never for threads, so a worker that is asleep or descheduled delays nothing.
//
// Kernels overwrite every register, so whatever must outlast one is kept in the thread's frame.

import type { PoolCode, System } from "../native/architecture.ts";
import {
  ASYNC_AREA,
  CONTROL,
  FRAME,
  frameOffset,
  LAUNCH,
  LIST,
  MAX_THREADS,
  SPIN_NANOSECONDS,
  SYNC_AREA,
  WORTH_WAKING_NANOSECONDS,
} from "../native/layout.ts";
import {
  Assembler,
  inCode,
  Label,
  type Memory,
  memory,
  type Operand,
  R8,
  R10,
  R12,
  RAX,
  RBX,
  RCX,
  RDI,
  RDX,
  RSI,
  RSP,
} from "./assembler.ts";
import type { CallingConvention } from "./convention.ts";
import { BINARY, type Condition, PLAIN, UNARY, VECTOR } from "./opcodes.ts";

/** MXCSR with flush-to-zero, denormals-are-zero, rounding to nearest and every exception masked. */
const KERNEL_FLOAT_MODE = 0x9fc0;

/** The time stamp counter ticks two to four times a nanosecond, which is close enough. */
const SPIN_TICKS = 2.5 * SPIN_NANOSECONDS;

/** How long the clean-up waits for an asynchronous run to start. Its thread may have ended before making the call. */
const START_WAIT_MILLISECONDS = 1000;

const SYS_FUTEX = 202;
const FUTEX_WAIT_PRIVATE = 128;
const FUTEX_WAKE_PRIVATE = 129;

const control = (field: keyof typeof CONTROL): Memory => inCode(CONTROL[field]);
const frame = (field: keyof typeof FRAME): Memory => memory(RSP, FRAME[field]);
/** RBX points at the current launch. */
const launch = (field: keyof typeof LAUNCH): Memory => memory(RBX, 8 * LAUNCH[field]);

export function assemblePool(system: System, convention: CallingConvention, rangeBytes: number): PoolCode {
  const writer = new PoolWriter(system, convention);
  const driver = writer.driver();
  const run = writer.syncEntry(driver);
  const runAsync = writer.asyncEntry(driver);
  const worker = writer.worker();
  const close = writer.close(rangeBytes);
  return { bytes: writer.finish(), run, runAsync, worker, close };
}

class PoolWriter extends Assembler {
  constructor(
    private readonly system: System,
    private readonly convention: CallingConvention,
  ) {
    super();
  }

  syncEntry(driver: Label): number {
    const entry = this.length;
    this.binary(BINARY.lea, this.convention.arguments[1], inCode(frameOffset(SYNC_AREA)));
    this.jump(driver);
    return entry;
  }

  /** Ends with a jump to the unlock, since the clean-up may unmap this code as soon as it has the mutex. */
  asyncEntry(driver: Label): number {
    const entry = this.length;
    const [first, second] = this.convention.arguments;
    this.unary(UNARY.push, first);
    this.binary(BINARY.lea, first, control("asyncMutex"));
    this.library("call", "pthread_mutex_lock");
    this.unary(UNARY.set, control("asyncQueued"), 0);
    this.unary(UNARY.pop, first);
    this.binary(BINARY.lea, second, inCode(frameOffset(ASYNC_AREA)));
    this.call(driver);
    this.binary(BINARY.lea, first, control("asyncMutex"));
    this.library("jmp", "pthread_mutex_unlock");
    return entry;
  }

  /** Takes the addresses of a launch list and of a frame. */
  driver(): Label {
    const entry = this.place();
    const [list, frameAddress] = this.convention.arguments;
    const [alone, finished] = [new Label(), new Label()];
    this.enterFrame(frameAddress);
    this.binary(BINARY.store, list, frame("list"));
    this.loadDouble(RAX, memory(list, 8 * LIST.firstLaunch));
    this.storeAddress(frame("nextLaunch"), memory(list, 0, RAX, 8));
    this.storeAddress(frame("arguments"), frame("resolvedArguments"));

    const nextLaunch = this.place();
    this.binary(BINARY.load, RBX, frame("nextLaunch"));
    this.loadDouble(RAX, launch("kernel"));
    this.jumpIf(RAX, "e", 0, finished);
    this.binary(BINARY.store, RAX, frame("kernel"));
    this.loadDouble(RAX, launch("tiles"));
    this.binary(BINARY.store, RAX, frame("tiles"));
    this.resolveArguments();

    this.loadDouble(RAX, launch("helpers"));
    this.jumpIf(RAX, "e", 0, alone);
    this.exchange(control("taken"), 1);
    this.jumpIf(RAX, "ne", 0, alone);
    this.shareLaunch();
    this.unary(UNARY.set, control("taken"), 0);
    this.jump(nextLaunch);

    this.place(alone);
    this.unary(UNARY.set, frame("tile"), 0);
    const nextTile = this.place();
    this.unary(UNARY.call, frame("kernel"));
    this.binary(BINARY.load, RAX, frame("tile"));
    this.unary(UNARY.add, RAX, 1);
    this.binary(BINARY.store, RAX, frame("tile"));
    this.binary(BINARY.cmp, RAX, frame("tiles"));
    this.jump(nextTile, "l");
    this.jump(nextLaunch);

    this.place(finished);
    this.leaveFrame();
    return entry;
  }

  worker(): number {
    const entry = this.length;
    const [work, awake, stop] = [new Label(), new Label(), new Label()];
    this.enterFrame(this.convention.arguments[0]);
    this.place(awake);
    this.unary(UNARY.lockAdd, control("awakeWorkers"), 1);

    const idle = this.place();
    const lookForWork = (found: Label): void => {
      this.jumpIf(control("unclaimed"), "g", 0, found);
      this.jumpIf(control("stopping"), "ne", 0, stop);
    };
    this.spin(() => lookForWork(work));
    // The alarm is read before the last look, so a wake that comes after the look makes the wait return at once.
    this.binary(BINARY.load, RDX, control("alarm"));
    this.unary(UNARY.lockAdd, control("awakeWorkers"), -1);
    lookForWork(awake);
    this.futex(FUTEX_WAIT_PRIVATE, control("alarm"));
    this.jump(awake);

    this.place(work);
    this.claimTiles();
    this.jumpIf(control("unfinished"), "ne", 0, idle);
    this.jumpIf(control("callerAsleep"), "e", 0, idle);
    this.unary(UNARY.set, RDX, 1);
    this.futex(FUTEX_WAKE_PRIVATE, control("unfinished"));
    this.jump(idle);

    this.place(stop);
    this.leaveFrame();
    return entry;
  }

  /** Ends with a jump to munmap, which returns to the host and not into the pages that it has just removed. */
  close(rangeBytes: number): number {
    const entry = this.length;
    const [first, second] = this.convention.arguments;
    const [started, joined] = [new Label(), new Label()];
    this.unary(UNARY.push, RBX);

    this.unary(UNARY.set, RBX, START_WAIT_MILLISECONDS);
    const checkStarted = this.place();
    this.jumpIf(control("asyncQueued"), "e", 0, started);
    this.unary(UNARY.set, first, 1000);
    this.library("call", "usleep");
    this.unary(UNARY.sub, RBX, 1);
    this.jump(checkStarted, "g");
    this.place(started);
    this.binary(BINARY.lea, first, control("asyncMutex"));
    this.library("call", "pthread_mutex_lock");

    this.unary(UNARY.set, control("stopping"), 1);
    this.unary(UNARY.set, RDX, MAX_THREADS);
    this.soundAlarm();
    this.binary(BINARY.lea, RBX, control("workers"));
    const nextWorker = this.place();
    this.binary(BINARY.load, first, memory(RBX));
    this.jumpIf(first, "e", 0, joined);
    this.unary(UNARY.set, second, 0);
    this.library("call", "pthread_join");
    this.unary(UNARY.add, RBX, 8);
    this.jump(nextWorker);

    this.place(joined);
    this.unary(UNARY.pop, RBX);
    this.binary(BINARY.lea, first, inCode(0));
    this.setWide(second, rangeBytes);
    this.library("jmp", "munmap");
    return entry;
  }

  /** Moves to the thread's own stack and float mode. The host's mode must come back, or JavaScript would flush too. */
  private enterFrame(frameAddress: number): void {
    for (const register of this.convention.preserved) this.unary(UNARY.push, register);
    this.binary(BINARY.store, RSP, memory(frameAddress, FRAME.hostStack));
    this.binary(BINARY.load, RSP, frameAddress);
    this.unary(UNARY.stmxcsr, frame("hostFloatMode"));
    this.unary(UNARY.set, frame("floatMode"), KERNEL_FLOAT_MODE);
    this.unary(UNARY.ldmxcsr, frame("floatMode"));
  }

  private leaveFrame(): void {
    this.plain(PLAIN.vzeroupper);
    this.unary(UNARY.ldmxcsr, frame("hostFloatMode"));
    this.binary(BINARY.load, RSP, frame("hostStack"));
    for (const register of this.convention.preserved.toReversed()) this.unary(UNARY.pop, register);
    this.plain(PLAIN.ret);
  }

  /** Adds each argument's number to its slot, and notes where the next launch starts. */
  private resolveArguments(): void {
    const [list, pair, position, count] = [RDI, RSI, RCX, R8];
    const test = new Label();
    this.binary(BINARY.load, list, frame("list"));
    this.binary(BINARY.lea, pair, launch("arguments"));
    this.loadDouble(count, launch("argumentCount"));
    this.unary(UNARY.set, position, 0);
    this.jump(test);

    const nextArgument = this.place();
    this.loadDouble(RAX, memory(pair));
    this.loadDouble(RAX, memory(list, 0, RAX, 8));
    this.loadDouble(RDX, memory(pair, 8));
    this.binary(BINARY.add, RAX, RDX);
    this.binary(BINARY.store, RAX, memory(RSP, FRAME.resolvedArguments, position, 8));
    this.unary(UNARY.add, pair, 16);
    this.unary(UNARY.add, position, 1);
    this.place(test);
    this.binary(BINARY.cmp, position, count);
    this.jump(nextArgument, "l");
    this.binary(BINARY.store, pair, frame("nextLaunch"));
  }

  private shareLaunch(): void {
    for (const field of ["kernel", "arguments", "tiles"] as const) this.copy(control(field), frame(field));
    this.copy(control("unfinished"), frame("tiles"));
    // An exchange, so that a worker on its way to sleep either sees the tiles or is seen to be asleep.
    this.binary(BINARY.xchg, RAX, control("unclaimed"));
    this.wakeIfWorthwhile();
    this.claimTiles();
    this.awaitTiles();
    this.readClock();
    this.binary(BINARY.store, RAX, control("lastEnd"));
  }

  /** Short lists that come in quick succession add up to a streak, which is worth a wake as a long list is. */
  private wakeIfWorthwhile(): void {
    const [continued, done] = [new Label(), new Label()];
    this.readClock();
    this.binary(BINARY.sub, RAX, control("lastEnd"));
    this.jumpIf(RAX, "l", SPIN_TICKS, continued);
    this.unary(UNARY.set, control("streak"), 0);
    this.place(continued);
    this.loadDouble(RCX, launch("nanosecondsAhead"));
    this.binary(BINARY.add, RCX, control("streak"));
    this.loadDouble(RAX, launch("nanoseconds"));
    this.binary(BINARY.add, RAX, control("streak"));
    this.binary(BINARY.store, RAX, control("streak"));
    this.jumpIf(RCX, "l", WORTH_WAKING_NANOSECONDS, done);
    this.loadDouble(RDX, launch("helpers"));
    this.binary(BINARY.sub, RDX, control("awakeWorkers"));
    this.jump(done, "le");
    this.soundAlarm();
    this.place(done);
  }

  /** Runs tiles until none is left, and then reports them all at once. */
  private claimTiles(): void {
    const exhausted = new Label();
    this.unary(UNARY.set, frame("tilesDone"), 0);
    const claim = this.place();
    this.unary(UNARY.set, RAX, -1);
    this.binary(BINARY.lockXadd, RAX, control("unclaimed"));
    this.jumpIf(RAX, "le", 0, exhausted);
    this.binary(BINARY.load, RCX, control("tiles"));
    this.binary(BINARY.sub, RCX, RAX);
    this.binary(BINARY.store, RCX, frame("tile"));
    this.copy(frame("arguments"), control("arguments"));
    this.unary(UNARY.add, frame("tilesDone"), 1);
    this.unary(UNARY.call, control("kernel"));
    this.jump(claim);
    this.place(exhausted);
    this.binary(BINARY.load, RAX, frame("tilesDone"));
    this.binary(BINARY.lockSubFrom, RAX, control("unfinished"));
  }

  /** Sleeps in the end, because the worker that holds the last tile may need this core. */
  private awaitTiles(): void {
    const [woken, finished] = [new Label(), new Label()];
    this.spin(() => this.jumpIf(control("unfinished"), "e", 0, finished));
    this.exchange(control("callerAsleep"), 1);
    const check = this.place();
    this.binary(BINARY.load, RDX, control("unfinished"));
    this.jumpIf(RDX, "e", 0, woken);
    this.futex(FUTEX_WAIT_PRIVATE, control("unfinished"));
    this.jump(check);
    this.place(woken);
    this.unary(UNARY.set, control("callerAsleep"), 0);
    this.place(finished);
  }

  /** Repeats `poll`, which jumps away when it succeeds, for SPIN_TICKS. */
  private spin(poll: () => void): void {
    this.readClock();
    this.binary(BINARY.lea, R12, memory(RAX, SPIN_TICKS));
    const again = this.place();
    poll();
    this.plain(PLAIN.pause);
    this.readClock();
    this.binary(BINARY.cmp, RAX, R12);
    this.jump(again, "l");
  }

  /** Wakes up to RDX workers. */
  private soundAlarm(): void {
    this.unary(UNARY.lockAdd, control("alarm"), 1);
    this.futex(FUTEX_WAKE_PRIVATE, control("alarm"));
  }

  /** RDX holds the value to wait on, or the number of threads to wake. */
  private futex(operation: number, word: Memory): void {
    this.binary(BINARY.lea, RDI, word);
    this.unary(UNARY.set, RSI, operation);
    this.unary(UNARY.set, R10, 0);
    this.unary(UNARY.set, RAX, SYS_FUTEX);
    this.plain(PLAIN.syscall);
  }

  /** Into RAX, overwriting RDX. */
  private readClock(): void {
    this.plain(PLAIN.rdtsc);
    this.unary(UNARY.shl, RDX, 32);
    this.binary(BINARY.or, RAX, RDX);
  }

  private library(transfer: "call" | "jmp", name: string): void {
    this.setWide(RAX, this.system.symbol(name));
    this.unary(UNARY[transfer], RAX);
  }

  private jumpIf(operand: Operand, condition: Condition, value: number, label: Label): void {
    this.unary(UNARY.cmp, operand, value);
    this.jump(label, condition);
  }

  private loadDouble(register: number, source: Memory): void {
    this.vector(VECTOR.vcvttsd2si, 16, register, 0, source);
  }

  /** Leaves the old value in RAX. */
  private exchange(word: Memory, value: number): void {
    this.unary(UNARY.set, RAX, value);
    this.binary(BINARY.xchg, RAX, word);
  }

  /** Leaves the value in RAX. */
  private copy(to: Memory, from: Memory): void {
    this.binary(BINARY.load, RAX, from);
    this.binary(BINARY.store, RAX, to);
  }

  private storeAddress(to: Memory, place: Memory): void {
    this.binary(BINARY.lea, RAX, place);
    this.binary(BINARY.store, RAX, to);
  }
}
