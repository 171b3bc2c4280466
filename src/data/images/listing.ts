// Finds the images in a folder that has a folder for each class.

import { describe } from "../../core/describe.ts";
import { invalidArgument, unimplemented } from "../../core/errors.ts";
import * as io from "../../io/index.ts";

/** An image file, and the number of its class. */
export interface LabelledFile {
  /** It starts with the folder that was given. */
  readonly path: string;
  /** An index into `classNames`. */
  readonly label: number;
}

const IMAGE = /\.(jpe?g|jfif|png)$/i;
/** To pass over one of these would lose an example without a word. */
const OTHER_IMAGE = /\.(bmp|gif|webp|tiff?|heic|heif|avif)$/i;
/** What systems and tools leave about, such as `._photo.jpg` and `.ipynb_checkpoints`. */
const HIDDEN = /^(\.|__MACOSX$|@eaDir$)/;

interface Entries {
  readonly images: string[];
  readonly folders: string[];
}

/** Names are sorted. Only those that are not an image's are looked up, which on an object store takes a request each. */
async function entriesOf(folder: string): Promise<Entries> {
  const entries: Entries = { images: [], folders: [] };
  for (const name of await io.listDirectory(folder)) {
    if (HIDDEN.test(name)) continue;
    if (IMAGE.test(name) || OTHER_IMAGE.test(name)) entries.images.push(name);
    else if (await io.isDirectory(io.joinPath(folder, name))) entries.folders.push(name);
  }
  return entries;
}

/** @param above The real paths of the folders around it, to which a link may lead back. */
async function* imagesWithin(folder: string, above: readonly string[]): AsyncIterable<string> {
  const real = await io.realPath(folder);
  if (above.includes(real)) return;
  const { images, folders } = await entriesOf(folder);
  for (const name of images) {
    const path = io.joinPath(folder, name);
    if (IMAGE.test(name)) yield path;
    else
      throw unimplemented(
        `${io.displayPath(path)}: only JPEG and PNG files can be decoded. Convert it, or move it away.`,
      );
  }
  for (const name of folders) yield* imagesWithin(io.joinPath(folder, name), [...above, real]);
}

/** @param wanted The classes in the order of their labels, if not all the folders in the order of their names. */
export async function listImages(
  root: string,
  wanted: readonly string[] | undefined,
): Promise<{ classNames: string[]; files: LabelledFile[] }> {
  const { folders } = await entriesOf(root);
  const absent = wanted?.find((name) => !folders.includes(name));
  if (absent !== undefined) {
    throw invalidArgument(
      `classNames has ${describe(absent)}, but the folders in ${io.displayPath(root)} are ${describe(folders)}.`,
    );
  }
  const classNames = [...(wanted ?? folders)];
  const above = [await io.realPath(root)];
  const files: LabelledFile[] = [];
  for (const [label, name] of classNames.entries()) {
    for await (const path of imagesWithin(io.joinPath(root, name), above)) files.push({ path, label });
  }
  if (files.length > 0) return { classNames, files };
  throw invalidArgument(
    `${io.displayPath(root)} must have a folder of JPEG or PNG files for each class, but has none.`,
  );
}
