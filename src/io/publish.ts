// Writes a whole file so that it appears all at once.

import { allocateBytes } from "../core/bytes.ts";
import { locate, MillraceError } from "../core/errors.ts";
import { PIECE_BYTES, readExactly, withFile } from "./bytes.ts";
import { tidyUp } from "./failures.ts";
import type { CompleteFilesystem, OperationOptions, ReadableFile } from "./filesystem.ts";
import { childName, splitName, temporaryFor } from "./names.ts";
import { type Content, type FillOptions, fill } from "./writer.ts";

export async function* streamOf(file: ReadableFile, options: OperationOptions): AsyncIterable<Uint8Array> {
  const buffer = allocateBytes(Math.min(file.size, PIECE_BYTES));
  for (let offset = 0; offset < file.size; offset += buffer.length) {
    yield readExactly(file, buffer.subarray(0, file.size - offset), offset, options);
  }
}

/** A file that is a mount point, as when a container is given just that one, cannot be renamed over. */
const isMountPoint = (error: unknown): boolean =>
  error instanceof MillraceError && (error.cause as { code?: unknown } | undefined)?.code === "EBUSY";

/** The old content goes with the first write, so no signal stops this, and the source stays until it has succeeded. */
async function copyOver(filesystem: CompleteFilesystem, source: string, target: string): Promise<void> {
  try {
    await withFile(filesystem.openForReading(source, {}), async (file) =>
      fill(await filesystem.openForWriting(target, {}), streamOf(file, {}), { sync: true }),
    );
  } catch (error) {
    throw locate(error, `it is a mount point, and could not be filled from ${source}, which has the new content`);
  }
  await tidyUp(() => filesystem.deleteFile(source, {}));
}

/** Replaces a file in one step: by renaming a temporary one, or on an object store by the upload itself. */
export async function publish(
  filesystem: CompleteFilesystem,
  name: string,
  content: Content,
  options: FillOptions,
): Promise<void> {
  if (!filesystem.capabilities.atomicRename) {
    return fill(await filesystem.openForWriting(name, options), content, options);
  }
  const [directory, base] = splitName(name);
  const temporary = childName(directory, temporaryFor(base));
  const replacing: FillOptions = { ...options, inPlaceOf: options.inPlaceOf ?? name };
  let isWritten = false;
  try {
    await fill(await filesystem.openForWriting(temporary, replacing), content, options);
    isWritten = true;
    await filesystem.rename(temporary, name, options);
  } catch (error) {
    if (isWritten && isMountPoint(error)) return copyOver(filesystem, temporary, name);
    await tidyUp(() => filesystem.deleteFile(temporary, { transaction: options.transaction }));
    throw error;
  }
  if (options.sync) await filesystem.syncDirectory(directory, options);
}
