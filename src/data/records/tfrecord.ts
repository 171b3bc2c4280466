// The source for TFRecord files, plain or compressed.

import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import type { PathLike } from "../../io/paths.ts";
import type { Dataset } from "../dataset.ts";
import { fileDataset } from "../files.ts";
import { RecordParser } from "./framing.ts";
import { inflated } from "./inflate.ts";

/** For `tfRecords`. */
export interface TfRecordOptions {
  /** How the files were compressed, if they were. */
  compression?: "gzip" | "zlib";
}

/** The records of a TFRecord file, or of several in turn, each as its bytes. Damage is DATA_LOSS. */
export function tfRecords(
  paths: PathLike | readonly PathLike[],
  options: TfRecordOptions = {},
  ...surplus: []
): Dataset<Uint8Array> {
  checkNoSurplus("tfRecords", surplus);
  const { compression } = checkOptions("tfRecords", options, { compression: is.oneOf(["gzip", "zlib"]) });
  if (!compression) return fileDataset("tfRecords", paths, (size) => new RecordParser(size));
  return fileDataset(
    "tfRecords",
    paths,
    () => new RecordParser(undefined),
    (pieces) => inflated(pieces, compression),
  );
}
