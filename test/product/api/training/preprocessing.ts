import * as nn from "millrace/nn";
import { samples } from "../calls.ts";
import { construction, layer, methodsOf } from "../classes.ts";

const { O, matrix, image } = samples;
const words = ["a", "b"];

export const PREPROCESSING_CALLS = [
  construction("nn.Normalization", [O]),
  construction("nn.StringLookup", [O]),
  construction("nn.IntegerLookup", [O]),
  construction("nn.TextVectorization", [O]),
  ...methodsOf("nn.Normalization", () => new nn.Normalization(), [["adapt", matrix]]),
  ...methodsOf("nn.StringLookup", () => new nn.StringLookup(), [["adapt", words]]),
  ...methodsOf("nn.StringLookup", () => new nn.StringLookup({ vocabulary: words }), [
    ["setVocabulary", words, O],
    ["getVocabulary", O],
    ["vocabularySize"],
  ]),
  layer("Rescaling", image, 2, O),
  layer("Resizing", image, 2, 2, O),
  layer("CenterCrop", image, 1, 1),
  layer("RandomCrop", image, 1, 1),
  layer("RandomFlip", image, "horizontal"),
  layer("RandomRotation", image, 0.1, O),
  layer("RandomZoom", image, 0.1, O),
  layer("RandomTranslation", image, 0.1, 0.1, O),
  layer("RandomContrast", image, 0.1, O),
  layer("RandomBrightness", image, 0.1, O),
];
