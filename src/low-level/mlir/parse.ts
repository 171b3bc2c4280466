// Parses a module of functions. Operations must be in the generic form. The module, its functions and their returns
// may also be in the short forms in which TensorFlow prints them.

import { unimplemented } from "../../core/errors.ts";
import type { TensorType } from "../../core/op.ts";
import {
  type Attribute,
  type Dictionary,
  type MlirSignature,
  parseDictionary,
  parseName,
  parseResultTypes,
  parseSignature,
  parseType,
} from "./parse-values.ts";
import { Scanner } from "./scanner.ts";
import { PARAMETER_NAME } from "./syntax.ts";

/** Values are named as "%x#0", with the number even where the text leaves it out. */
export interface MlirOperation extends MlirSignature {
  readonly name: string;
  readonly results: readonly string[];
  readonly operands: readonly string[];
  readonly attrs: Dictionary;
  /** The name that its location gives it. */
  readonly label: string | undefined;
}

interface MlirParameter {
  readonly value: string;
  readonly type: TensorType;
  readonly name: string | undefined;
}

export interface MlirFunction {
  readonly name: string;
  readonly isPrivate: boolean;
  readonly parameters: readonly MlirParameter[];
  readonly resultTypes: readonly TensorType[];
  readonly operations: readonly MlirOperation[];
  readonly returned: readonly string[];
}

const VALUE = /%[\w$.-]+/y;

const textOf = (attribute: Attribute | undefined): string | undefined =>
  attribute?.kind === "string" ? (attribute.value as string) : undefined;

class ModuleParser {
  constructor(private readonly scanner: Scanner) {}

  module(): MlirFunction[] {
    const { scanner } = this;
    let functions: MlirFunction[];
    if (scanner.accept('"builtin.module"')) {
      functions = this.genericForm(() => this.functions()).content;
    } else if (scanner.accept("module")) {
      if (scanner.accept("@")) parseName(scanner);
      if (scanner.accept("attributes")) parseDictionary(scanner);
      functions = this.braced(() => this.functions());
    } else {
      functions = this.functions();
    }
    this.location();
    if (!scanner.isAtEnd) throw scanner.failure("expected a function or the end");
    return functions;
  }

  private functions(): MlirFunction[] {
    const functions: MlirFunction[] = [];
    for (;;) {
      if (this.scanner.accept("func.func")) functions.push(this.shortFunction());
      else if (this.scanner.accept('"func.func"')) functions.push(this.genericFunction());
      else return functions;
      this.location();
    }
  }

  private shortFunction(): MlirFunction {
    const { scanner } = this;
    const isPrivate = scanner.match(/private|public|nested/y) === "private";
    scanner.expect("@");
    const name = parseName(scanner);
    const parameters = this.parameters();
    const resultTypes = scanner.accept("->") ? parseResultTypes(scanner) : [];
    if (scanner.accept("attributes")) parseDictionary(scanner);
    return { name, isPrivate, parameters, resultTypes, ...this.braced(() => this.body()) };
  }

  private genericFunction(): MlirFunction {
    const { scanner } = this;
    const { content, attrs } = this.genericForm(() => {
      const hasLabel = scanner.match(/\^\w+/y);
      const parameters = hasLabel && scanner.sees("(") ? this.parameters() : [];
      if (hasLabel) scanner.expect(":");
      return { parameters, ...this.body() };
    });
    const [name, type, argAttrs] = [textOf(attrs.get("sym_name")), attrs.get("function_type"), attrs.get("arg_attrs")];
    if (name === undefined || type?.kind !== "signature") throw scanner.failure("a function lacks its name or type");
    const parameters = content.parameters.map((parameter, at) => {
      const own = argAttrs?.kind === "list" ? argAttrs.value[at] : undefined;
      return own?.kind === "dictionary" ? { ...parameter, name: textOf(own.value.get(PARAMETER_NAME)) } : parameter;
    });
    const isPrivate = textOf(attrs.get("sym_visibility")) === "private";
    return { ...content, name, isPrivate, parameters, resultTypes: type.value.outputs };
  }

  /** What follows the name of an operation that has no operands and one region. */
  private genericForm<T>(parseRegion: () => T): { content: T; attrs: Dictionary } {
    const { scanner } = this;
    scanner.expect("(");
    scanner.expect(")");
    const properties = this.properties();
    scanner.expect("(");
    const content = this.braced(parseRegion);
    scanner.expect(")");
    const attrs = new Map([...properties, ...parseDictionary(scanner)]);
    scanner.expect(":");
    parseSignature(scanner);
    return { content, attrs };
  }

  private parameters(): MlirParameter[] {
    const { scanner } = this;
    return scanner.list("(", ")", () => {
      const value = `${scanner.require(VALUE, "a parameter")}#0`;
      scanner.expect(":");
      const type = parseType(scanner);
      const name = textOf(parseDictionary(scanner).get(PARAMETER_NAME));
      this.location();
      return { value, type, name };
    });
  }

  private body(): Pick<MlirFunction, "operations" | "returned"> {
    const { scanner } = this;
    const operations: MlirOperation[] = [];
    while (!scanner.match(/(func\.)?return\b/y)) {
      const operation = this.operation();
      if (operation.name === "func.return") return { operations, returned: operation.operands };
      operations.push(operation);
    }
    const returned = scanner.sees("%") ? scanner.separated(() => this.operand()) : [];
    if (scanner.accept(":")) scanner.separated(() => parseType(scanner));
    this.location();
    return { operations, returned };
  }

  private operation(): MlirOperation {
    const { scanner } = this;
    const groups = scanner.sees("%") ? scanner.separated(() => this.resultGroup()) : [];
    if (groups.length > 0) scanner.expect("=");
    if (!scanner.sees('"')) throw scanner.failure("expected an operation in the generic form, or a return");
    const name = parseName(scanner);
    const operands = scanner.list("(", ")", () => this.operand());
    const properties = this.properties();
    if (scanner.sees("("))
      throw unimplemented(`${name} has a region, but only control flow by functions is supported.`);
    const attrs = new Map([...properties, ...parseDictionary(scanner)]);
    scanner.expect(":");
    const signature = parseSignature(scanner);
    const count = groups.reduce((sum, { length }) => sum + length, 0);
    if (signature.inputs.length !== operands.length || (count > 0 && count !== signature.outputs.length)) {
      throw scanner.failure(`the type of ${name} does not match its ${operands.length} operands and ${count} results`);
    }
    const results = groups.flatMap(({ value, length }) => Array.from({ length }, (_, at) => `${value}#${at}`));
    return { name, results, operands, attrs, ...signature, label: this.location() };
  }

  private resultGroup(): { value: string; length: number } {
    const { scanner } = this;
    const value = scanner.require(VALUE, "a result");
    return { value, length: scanner.accept(":") ? Number(scanner.require(/\d+/y, "a number of results")) : 1 };
  }

  private operand(): string {
    return this.scanner.require(VALUE, "a value") + (this.scanner.match(/#\d+/y) ?? "#0");
  }

  private properties(): Dictionary {
    if (!this.scanner.accept("<")) return new Map();
    const properties = parseDictionary(this.scanner);
    this.scanner.expect(">");
    return properties;
  }

  private braced<T>(parse: () => T): T {
    this.scanner.expect("{");
    const content = parse();
    this.scanner.expect("}");
    return content;
  }

  /** Passes over a location, if one stands here, and gives it if it is only a name. */
  private location(): string | undefined {
    const { scanner } = this;
    if (!scanner.accept("loc(")) return undefined;
    const name = scanner.sees('"') ? parseName(scanner) : undefined;
    if (scanner.accept(")")) return name;
    for (let depth = 1; depth > 0; ) {
      if (scanner.sees('"')) scanner.string();
      else if (scanner.accept("(")) depth++;
      else if (scanner.accept(")")) depth--;
      else scanner.require(/[^"()]+/y, "the end of a location");
    }
    return undefined;
  }
}

export function parseModule(text: string): MlirFunction[] {
  return new ModuleParser(new Scanner(text)).module();
}
