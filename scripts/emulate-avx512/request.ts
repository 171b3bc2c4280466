// One request to the guest: a header, the data that it needs, and the commands that it follows.

import { roundUp } from "../../src/core/arrays.ts";
import { resourceExhausted } from "../../src/core/errors.ts";
import { GUEST } from "./emulator.ts";

const ALIGNMENT = 64;

export const wordsOf = (values: readonly number[]): Uint8Array =>
  new Uint8Array(BigInt64Array.from(values, BigInt).buffer);

export class Request {
  /** The guest address just past the data so far. */
  end: number = GUEST.REQUEST + GUEST.HEADER_BYTES;
  private readonly parts: Uint8Array[] = [];
  private readonly commands: number[] = [];

  /** Returns the address at which the guest will find the bytes. */
  add(bytes: Uint8Array): number {
    const address = this.end;
    this.end += roundUp(bytes.length, ALIGNMENT);
    if (this.end > GUEST.FREE_MEMORY) {
      throw resourceExhausted(`the emulated machine cannot take a request of ${this.end - GUEST.REQUEST} bytes.`);
    }
    this.parts.push(bytes, new Uint8Array(this.end - address - bytes.length));
    return address;
  }

  copy(to: number, from: number, byteLength: number): void {
    this.commands.push(GUEST.COMMAND_COPY, to, from, byteLength);
  }

  setPresent(page: number, isPresent: boolean): void {
    this.commands.push(GUEST.COMMAND_SET_PRESENT, page, Number(isPresent), 0);
  }

  launch(code: number, argumentsAddress: number, tiles: number): void {
    this.commands.push(GUEST.COMMAND_LAUNCH, code, argumentsAddress, tiles);
  }

  finish(): Buffer {
    const commandsAddress = this.add(wordsOf([...this.commands, GUEST.COMMAND_STOP]));
    const header = Buffer.alloc(GUEST.HEADER_BYTES);
    header.writeUInt32LE(GUEST.STATUS_RUNNING, GUEST.HEADER_STATUS);
    header.writeUInt32LE(commandsAddress, GUEST.HEADER_COMMANDS);
    header.writeUInt32LE(this.end, GUEST.HEADER_END);
    return Buffer.concat([header, ...this.parts]);
  }
}
