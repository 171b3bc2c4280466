// An event file is a series of records: a length, its checksum, an Event message, and its checksum. Records gather in
// memory and are appended in batches.

import { create, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { BinaryWriter } from "@bufbuild/protobuf/wire";
import { type TensorLike, toTensor } from "../../core/convert.ts";
import { REALS } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { checkNoSurplus } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import { scope } from "../../core/scope.ts";
import { showShape } from "../../core/shape.ts";
import * as io from "../../io/index.ts";
import { EventSchema } from "../../proto/event_pb.ts";
import { crc32c, maskCrc } from "../crc32c.ts";

const MILLISECONDS_BEFORE_WRITING = 2000;

const INT64 = is.satisfying("an integer", (step) =>
  typeof step === "bigint" ? BigInt.asIntN(64, step) === step : Number.isSafeInteger(step),
);

function toNumber(name: string, value: TensorLike): number {
  if (typeof value === "number") return value;
  return scope(() => {
    const tensor = toTensor(value);
    if (tensor.rank === 0 && REALS.includes(tensor.dtype)) return Number(tensor.item());
    throw invalidArgument(
      `scalar: "${name}" must be one real number, but is ${tensor.dtype} ${showShape(tensor.dims)}.`,
    );
  });
}

class EventFile {
  #pending = new BinaryWriter();
  /** Set while records are pending. It keeps the process alive until they are written. */
  #timer: ReturnType<typeof setTimeout> | undefined;
  #writes: Promise<void> = Promise.resolve();
  /** A failed append may have left part of a record, after which no reader would find more. */
  #failure: unknown;
  readonly #path: string;

  constructor(path: string) {
    this.#path = path;
    this.#add({ case: "fileVersion", value: "brain.Event:2" }, 0n);
  }

  scalar(name: string, value: TensorLike, step: number | bigint, ...surplus: []): void {
    checkNoSurplus("scalar", surplus);
    if (this.#failure) throw this.#failure;
    check("scalar: the name", name, is.name);
    const point = { tag: name, value: { case: "simpleValue", value: Math.fround(toNumber(name, value)) } } as const;
    this.#add({ case: "summary", value: { value: [point] } }, BigInt(check("scalar: the step", step, INT64)));
  }

  flush(...surplus: []): Promise<void> {
    checkNoSurplus("flush", surplus);
    if (this.#timer === undefined) return this.#writes;
    clearTimeout(this.#timer);
    const records = this.#pending.finish();
    [this.#timer, this.#pending] = [undefined, new BinaryWriter()];
    this.#writes = this.#writes.then(() => io.writeFile(this.#path, records, { append: true }));
    this.#writes.catch((error) => {
      this.#failure = error;
    });
    return this.#writes;
  }

  #add(what: MessageInitShape<typeof EventSchema>["what"], step: bigint): void {
    const event = toBinary(EventSchema, create(EventSchema, { wallTime: Date.now() / 1000, step, what }));
    const length = new Uint8Array(BigUint64Array.of(BigInt(event.length)).buffer);
    for (const part of [length, event]) this.#pending.raw(part).fixed32(maskCrc(crc32c(part)));
    this.#timer ??= setTimeout(() => this.flush(), MILLISECONDS_BEFORE_WRITING);
  }
}

export async function startEventFile(folder: io.PathLike): Promise<Readonly<EventFile>> {
  await io.createDirectories(folder);
  // TensorBoard reads a run's files in the order of their names, which start with the time in seconds.
  const time = (Date.now() / 1000).toFixed(3);
  const [unique] = crypto.getRandomValues(new Uint32Array(1));
  const file = new EventFile(io.joinPath(folder, `events.out.tfevents.${time}.millrace.${unique}`));
  await file.flush();
  return Object.freeze(file);
}
