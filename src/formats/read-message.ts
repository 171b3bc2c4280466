// Parses a protobuf file, binary or text. Whatever is wrong with one is DATA_LOSS.

import { createRegistry, type DescField, type DescMessage, type MessageShape } from "@bufbuild/protobuf";
import { dataLoss, hasCode, locate, messageOf } from "../core/errors.ts";
import { fromBinaryIfRoom } from "../proto/footprint.ts";

/** A comment, a quoted string, a word or number, or one other character. */
const TOKEN = /#.*|"[^"\\\n]*(?:\\.[^"\\\n]*)*"|'[^'\\\n]*(?:\\.[^'\\\n]*)*'|[\w.+-]+|\S/g;

export function whileParsing<T>(schema: DescMessage, path: string, parse: () => T): T {
  try {
    return parse();
  } catch (cause) {
    if (hasCode(cause, "RESOURCE_EXHAUSTED")) throw locate(cause, path);
    const reason = messageOf(cause);
    throw dataLoss(`${path}: the file is cut short or corrupt, or is not a ${schema.name} (${reason}).`, { cause });
  }
}

export function parseBinary<Schema extends DescMessage>(
  schema: Schema,
  bytes: Uint8Array,
  path: string,
): MessageShape<Schema> {
  return whileParsing(schema, path, () => fromBinaryIfRoom(schema, bytes));
}

class Tokens {
  /** Empty at the end. */
  next = "";
  /** Where `next` starts. */
  offset = 0;
  private readonly matches: Iterator<RegExpExecArray>;

  constructor(private readonly text: string) {
    this.matches = text.matchAll(TOKEN);
    this.take();
  }

  take(): string {
    const taken = this.next;
    let match: RegExpExecArray | undefined;
    do match = this.matches.next().value;
    while (match?.[0].startsWith("#"));
    this.next = match?.[0] ?? "";
    this.offset = match?.index ?? this.text.length;
    return taken;
  }

  accept(...choices: string[]): boolean {
    return choices.includes(this.next) && this.take() !== "";
  }

  /** Passes over one scalar, or everything up to the bracket that closes the next token. */
  skipValue(): void {
    let depth = 0;
    do {
      if (this.next === "") throw new Error("the text ends inside a field");
      if (this.accept("{", "<", "[")) depth++;
      else if (this.accept("}", ">", "]")) depth--;
      else this.take();
    } while (depth > 0 || /^["']/.test(this.next));
  }
}

/** The fields that may appear within a field's braces, by name. A map is written as a list of keys and values. */
type Fields = (name: string) => { readonly within: Fields | undefined } | undefined;

function fieldsOf(schema: DescMessage): Fields {
  return (name) => {
    const field = schema.fields.find((one) => one.name === name);
    return field && { within: fieldsWithin(field) };
  };
}

function fieldsWithin({ message, fieldKind }: DescField): Fields | undefined {
  const own = message && fieldsOf(message);
  return fieldKind === "map" ? (name) => ({ within: name === "value" ? own : undefined }) : own;
}

/**
 * Our schemas leave out the fields that Millrace has no use for. Text has no way to carry those along, and the parser
 * refuses them, so they are cut first.
 */
function withoutUnknownFields(schema: DescMessage, text: string): string {
  const tokens = new Tokens(text);
  const kept: string[] = [];
  let keptUpTo = 0;
  const enclosing = [fieldsOf(schema)];
  while (tokens.next !== "" && enclosing.length > 0) {
    if (tokens.accept(",", ";")) continue;
    if (tokens.accept("}", ">")) {
      enclosing.pop();
      continue;
    }
    const start = tokens.offset;
    const isTypeName = tokens.next === "[";
    if (!isTypeName && !/^[a-z_]\w*$/i.test(tokens.next)) throw new Error(`expected a field at character ${start}`);
    const field = isTypeName ? { within: undefined } : enclosing[enclosing.length - 1](tokens.next);
    tokens.skipValue();
    const hasColon = tokens.accept(":");
    if (!hasColon && !"{<[".includes(tokens.next)) throw new Error(`expected a colon at character ${tokens.offset}`);
    if (field?.within && tokens.accept("{", "<")) enclosing.push(field.within);
    else tokens.skipValue();
    if (field) continue;
    tokens.accept(",", ";");
    kept.push(text.slice(keptUpTo, start));
    keptUpTo = tokens.offset;
  }
  return kept.join("") + text.slice(keptUpTo);
}

export async function parseText<Schema extends DescMessage>(
  schema: Schema,
  bytes: Uint8Array,
  path: string,
): Promise<MessageShape<Schema>> {
  const { fromText } = await import("./text-format.ts");
  const registry = createRegistry(schema.file);
  return whileParsing(schema, path, () =>
    fromText(schema, withoutUnknownFields(schema, new TextDecoder().decode(bytes)), { registry }),
  );
}
