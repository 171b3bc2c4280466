// Where the files of a SavedModel are. A save moves them one by one from a staging folder into the model's folder, so
// until it has ended, each is in the one or the other.

import * as io from "../../io/index.ts";

export interface FolderFile {
  /** Its path within the folder, such as "assets/words.txt". */
  readonly name: string;
  readonly path: string;
  readonly size: number;
}

export class ModelFolder {
  /** @param staging The path within the folder of the staging folder from which the model is moving in, if it is. */
  constructor(
    readonly path: string,
    private readonly options: io.OperationOptions = {},
    private readonly staging?: string,
  ) {}

  get isMovingIn(): boolean {
    return this.staging !== undefined;
  }

  /** The name may come from a file. The file need not exist. */
  async pathOf(name: string): Promise<string> {
    const { path, staging, options } = this;
    const staged = staging && (await io.resolveInside(path, `${staging}/${name}`, options));
    return staged && (await io.exists(staged, options)) ? staged : io.resolveInside(path, name, options);
  }

  /** The bare names in a subfolder, or with "" in the folder itself. */
  async namesIn(subfolder: string): Promise<string[]> {
    const names = new Set<string>();
    for (const place of this.staging ? [this.staging, ""] : [""]) {
      const listing = io.listDirectory(io.joinPath(this.path, place, subfolder), this.options);
      for (const name of (await (this.staging ? io.tolerate(listing, "NOT_FOUND") : listing)) ?? []) names.add(name);
    }
    return [...names];
  }

  /** The file of this name, or all those below it. */
  async *filesAt(name: string, entered = new Set<string>()): AsyncIterable<FolderFile> {
    const path = await this.pathOf(name);
    const { isDirectory, size } = await io.stat(path, this.options);
    if (!isDirectory) return yield { name, path, size };
    // Links may lead in circles.
    const real = await io.realPath(path, this.options);
    if (entered.has(real)) return;
    entered.add(real);
    for (const child of await this.namesIn(name)) yield* this.filesAt(`${name}/${child}`, entered);
  }
}
