// Parses the serialized messages that users pass.

import { type DescMessage, fromBinary, type MessageShape } from "@bufbuild/protobuf";
import { describe } from "../core/describe.ts";
import { invalidArgument, messageOf } from "../core/errors.ts";
import { claimForMessage } from "./footprint.ts";

export function decodeMessage<Schema extends DescMessage>(schema: Schema, bytes: Uint8Array): MessageShape<Schema> {
  if (!(bytes instanceof Uint8Array)) {
    throw invalidArgument(`expected a serialized ${schema.name}, but got ${describe(bytes)}.`);
  }
  claimForMessage(schema, bytes);
  try {
    // The message would otherwise keep views of the caller's memory.
    return fromBinary(schema, new Uint8Array(bytes));
  } catch (cause) {
    throw invalidArgument(`the bytes are not a valid ${schema.name} (${messageOf(cause)}).`, { cause });
  }
}
