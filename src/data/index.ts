// `millrace/data`: lazy input pipelines, and their sources.

import "../devices/immediate.ts";
import "../ops/all.ts";

export type { Batched, DatasetBatchOptions, PaddedBatchOptions, PerPart } from "./batch.ts";
export type { CsvColumn, CsvRow, CsvTypes } from "./csv/columns.ts";
export { type CsvOptions, csv } from "./csv/csv.ts";
export { Dataset, type DatasetMapOptions, type ShuffleOptions } from "./dataset.ts";
export type { LabelledImage } from "./images/decoding.ts";
export { type ImageFolder, type ImageFolderOptions, imageFolder } from "./images/folder.ts";
export type { LabelledFile } from "./images/listing.ts";
export { type ExampleFeature, parseExample } from "./records/example.ts";
export { type TfRecordOptions, tfRecords } from "./records/tfrecord.ts";
export { from, fromTensorSlices } from "./sources.ts";
