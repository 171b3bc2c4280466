// Messages that parse themselves when a field is first read.

import type { DescMessage, MessageShape } from "@bufbuild/protobuf";
import { parseBinary, whileParsing } from "../read-message.ts";
import type { Encoded } from "./encoded.ts";

export interface MessageFile {
  /** In the form for messages. */
  readonly path: string;
}

class LazyMessage<Whole> {
  private parsed: Whole | undefined = undefined;

  constructor(
    protected readonly encoded: Encoded,
    protected readonly file: MessageFile,
  ) {}

  declare protected readonly schema: DescMessage;

  get whole(): Whole {
    this.parsed ??= parseBinary(this.schema, this.encoded.bytes(), this.file.path) as Whole;
    return this.parsed;
  }

  /** Takes something from the bytes. Whatever is wrong with them is DATA_LOSS. */
  protected take<T>(read: (encoded: Encoded) => T): T {
    return whileParsing(this.schema, this.file.path, () => read(this.encoded));
  }

  /** For the getter of a field: takes its value, which from then on stands in place of the getter. */
  protected settle<T>(name: keyof Whole, read: (encoded: Encoded) => T): T {
    const value = this.take(read);
    Object.defineProperty(this, name, { value });
    return value;
  }
}

/**
 * A base class whose instances are ordinary messages to all who read them. Reading any field has the library parse
 * the whole message, except for the fields named in `own`, which the subclass finds in a quicker way.
 */
export function lazyMessage<Schema extends DescMessage, Own extends keyof MessageShape<Schema>>(
  schema: Schema,
  ...own: Own[]
): new (
  encoded: Encoded,
  file: MessageFile,
) => LazyMessage<MessageShape<Schema>> & Omit<MessageShape<Schema>, Own> {
  const getterOf = (name: string): PropertyDescriptor => ({
    get(this: Lazy) {
      return this.whole[name];
    },
  });
  const members = schema.members.filter(({ localName }) => !own.includes(localName as Own));
  // The library takes a field that holds one message for absent unless it is a property of the object itself.
  const singles = members.filter((member) => member.kind === "field" && member.fieldKind === "message");
  const ownGetters = Object.fromEntries(singles.map(({ localName }) => [localName, getterOf(localName)]));

  class Lazy extends LazyMessage<Record<string, unknown>> {
    constructor(encoded: Encoded, file: MessageFile) {
      super(encoded, file);
      if (singles.length > 0) Object.defineProperties(this, ownGetters);
    }
  }
  Object.assign(Lazy.prototype, { schema, $typeName: schema.typeName });
  for (const name of ["$unknown", ...members.map((member) => member.localName)]) {
    Object.defineProperty(Lazy.prototype, name, getterOf(name));
  }
  return Lazy as never;
}
