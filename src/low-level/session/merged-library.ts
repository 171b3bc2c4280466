// The functions of a graph. They come from several libraries, each of which chose its names alone, so a name that is
// taken is changed on the way in.

import { create, equals } from "@bufbuild/protobuf";
import { functionNameOf, functionsIn } from "../../graphdef/import/attrs.ts";
import {
  type FunctionDef,
  type FunctionDefLibrary,
  FunctionDefLibrarySchema,
  FunctionDefSchema,
  type NodeProto,
} from "../../proto/graph_pb.ts";

function renameCallees(node: NodeProto, renamed: (name: string) => string): void {
  node.op = renamed(node.op);
  for (const attr of Object.values(node.attr)) {
    for (const callee of functionsIn(attr)) callee.name = renamed(callee.name);
  }
}

export class MergedLibrary {
  private readonly byName = new Map<string, FunctionDef>();
  /** Millrace does not use these, but hands them on. */
  private gradients: Pick<FunctionDefLibrary, "gradient" | "registeredGradients"> = {
    gradient: [],
    registeredGradients: [],
  };
  private lastSuffix = 0;
  private snapshot: FunctionDefLibrary | undefined = undefined;

  constructor(private readonly noteChange: (undo: () => void) => void) {}

  /** The same object until a function is added. */
  toProto(): FunctionDefLibrary {
    this.snapshot ??= create(FunctionDefLibrarySchema, { function: [...this.byName.values()], ...this.gradients });
    return this.snapshot;
  }

  /** Takes over a library, and changes both it and `callers` to use the names that its functions get. */
  merge(library: FunctionDefLibrary, callers: readonly NodeProto[]): void {
    const newNames = this.namesFor(library.function);
    const renamed = (name: string): string => newNames.get(name) ?? name;
    if (newNames.size > 0) {
      for (const node of [...callers, ...library.function.flatMap((def) => def.nodeDef)]) renameCallees(node, renamed);
      for (const { signature } of library.function) if (signature) signature.name = renamed(signature.name);
      for (const pair of library.gradient) pair.functionName = renamed(pair.functionName);
      for (const pair of [...library.gradient, ...library.registeredGradients]) {
        pair.gradientFunc = renamed(pair.gradientFunc);
      }
    }
    const added = new Map(
      library.function.filter((def) => !this.byName.has(functionNameOf(def))).map((def) => [functionNameOf(def), def]),
    );
    const before = this.gradients;
    for (const [name, def] of added) this.byName.set(name, def);
    this.gradients = {
      gradient: before.gradient.concat(library.gradient.filter((pair) => added.has(pair.functionName))),
      registeredGradients: before.registeredGradients.concat(
        library.registeredGradients.filter((pair) => added.has(pair.gradientFunc)),
      ),
    };
    this.snapshot = undefined;
    this.noteChange(() => {
      for (const name of added.keys()) this.byName.delete(name);
      this.gradients = before;
      this.snapshot = undefined;
    });
  }

  /** Equal functions may call unequal ones, so they are shared only if all of one name are equal. */
  private namesFor(incoming: readonly FunctionDef[]): Map<string, string> {
    const clashing = incoming.filter((def) => this.byName.has(functionNameOf(def)));
    const isKnown = (def: FunctionDef): boolean =>
      equals(FunctionDefSchema, def, this.byName.get(functionNameOf(def)) as FunctionDef);
    if (clashing.every(isKnown)) return new Map();
    const alsoTaken = new Set(incoming.map(functionNameOf));
    const freeName = (base: string): string => {
      const name = `${base}_${++this.lastSuffix}`;
      return this.byName.has(name) || alsoTaken.has(name) ? freeName(base) : name;
    };
    return new Map(clashing.map((def) => [functionNameOf(def), freeName(functionNameOf(def))]));
  }
}
