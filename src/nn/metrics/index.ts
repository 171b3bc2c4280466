// The `metrics` namespace.

export { accuracy, binaryAccuracy, topKAccuracy } from "./accuracy.ts";
export { auc } from "./auc.ts";
export { confusionMatrix, meanIoU } from "./confusion.ts";
export { ofOutput } from "./metric.ts";
export { f1, precision, recall } from "./rates.ts";
export { rootMeanSquaredError } from "./regression.ts";
