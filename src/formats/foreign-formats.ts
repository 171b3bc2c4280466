// Files that people take for SavedModels. The error says how to get one.

import { byteKey } from "../core/elements.ts";
import { invalidArgument } from "../core/errors.ts";
import * as io from "../io/index.ts";

const FROM_KERAS = 'In Python, run keras.models.load_model(FILE).export("FOLDER"), and load that folder.';

const FORMATS = [
  { name: /\.keras$/i, magic: "PK\x03\x04", at: 0, what: "a Keras archive", advice: FROM_KERAS },
  { name: /\.(h5|hdf5)$/i, magic: "\x89HDF", at: 0, what: "a Keras HDF5 file", advice: FROM_KERAS },
  {
    name: /\.tflite$/i,
    magic: "TFL3",
    at: 4,
    what: "a TensorFlow Lite model",
    advice:
      "It cannot be turned back. In Python, export the model that it was converted from, " +
      'with tf.saved_model.save(model, "FOLDER") or Keras\'s model.export("FOLDER"), and load that folder.',
  },
];

export const MAGIC_BYTES = 8;

export const hasForeignName = (path: io.PathLike): boolean => FORMATS.some(({ name }) => name.test(io.basename(path)));

/** @param start The file's first bytes. They outrank its name. */
export function refuseForeignFormat(path: io.PathLike, start: Uint8Array): void {
  const text = byteKey(start.subarray(0, MAGIC_BYTES));
  const name = io.basename(path);
  // A zip file under another name is more likely a packed folder than a Keras archive.
  if (/\.(zip|tar|tgz|gz)$/i.test(name)) throw invalidArgument(`${io.displayPath(path)}: unpack this archive first.`);
  const format =
    FORMATS.find(({ magic, at }) => text.startsWith(magic, at)) ?? FORMATS.find((one) => one.name.test(name));
  if (format)
    throw invalidArgument(`${io.displayPath(path)}: this is ${format.what}, not a SavedModel. ${format.advice}`);
}
