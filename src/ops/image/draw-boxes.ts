// Draws the outlines of boxes, one pixel wide, on copies of images.

import { times } from "../../core/arrays.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { type Shape, showShape, sizesAgree } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import type { HostResult, HostTensor } from "../../runtime/host.ts";
import { requireShape } from "../shape-support.ts";
import { ANY, requireImages } from "./support.ts";

type Color = readonly number[];

/** The red, green and blue of TensorFlow's palette. */
const PALETTE: readonly Color[] = [
  [1, 1, 0],
  [0, 0, 1],
  [1, 0, 0],
  [0, 1, 0],
  [0.5, 0, 0.5],
  [0.5, 0.5, 0],
  [0.5, 0, 0],
  [0, 0, 0.5],
  [0, 1, 1],
  [1, 0, 1],
];

function defaultColors(channels: number): readonly Color[] {
  return channels === 1 ? [[1]] : PALETTE.map((rgb) => [...rgb, 1].slice(0, channels));
}

function canvasShape(images: Operand, boxes: Operand): Shape {
  const shape = requireImages("images", images);
  if (![1, 3, 4].some((channels) => sizesAgree(channels, shape[3]))) {
    throw invalidArgument(`images must have 1, 3 or 4 channels, but have shape ${showShape(shape)}.`);
  }
  requireShape("boxes", boxes, [shape[0], ANY, 4]);
  return shape;
}

function draw(images: HostTensor, boxes: HostTensor, colors: readonly Color[]): HostResult {
  const [, height, width, channels] = images.shape;
  const perImage = boxes.shape[1];
  const data = Float32Array.from(images.numbers);
  for (let box = 0; box < boxes.size / 4 && data.length > 0; box++) {
    const [top, left, bottom, right] = [height, width, height, width].map((size, edge) =>
      Math.trunc(Math.fround(boxes.numbers[4 * box + edge] * (size - 1))),
    );
    if (!(top <= bottom && left <= right)) continue;
    const [image, color] = [Math.floor(box / perImage), colors[(box % perImage) % colors.length]];
    const paint = (firstRow: number, lastRow: number, firstColumn: number, lastColumn: number): void => {
      for (let row = Math.max(firstRow, 0); row <= Math.min(lastRow, height - 1); row++) {
        for (let column = Math.max(firstColumn, 0); column <= Math.min(lastColumn, width - 1); column++) {
          data.set(color, ((image * height + row) * width + column) * channels);
        }
      }
    };
    for (const row of [top, bottom]) paint(row, row, left, right);
    for (const column of [left, right]) paint(top, bottom, column, column);
  }
  return { shape: images.shape, data };
}

const DRAWING = { outputs: { output: "T" }, attrs: { T: attr.type(["float16", "float32"], "float32") } };

defineOp("DrawBoundingBoxes", {
  ...DRAWING,
  inputs: { images: "T", boxes: "float32" },
  shape: ({ images, boxes }) => canvasShape(images, boxes),
  host: ({ images, boxes }) => draw(images, boxes, defaultColors(images.shape[3])),
  grad: null,
});

defineOp("DrawBoundingBoxesV2", {
  ...DRAWING,
  inputs: { images: "T", boxes: "float32", colors: "float32" },
  shape: ({ images, boxes, colors }) => {
    const shape = canvasShape(images, boxes);
    const [, parts] = requireShape("colors", colors, [ANY, ANY]);
    if (parts < shape[3]) throw invalidArgument(`colors have ${parts} channels, but images have ${shape[3]}.`);
    return shape;
  },
  host: ({ images, boxes, colors }) => {
    const [channels, [count, parts]] = [images.shape[3], colors.shape];
    const given = times(count, (color) => colors.values.slice(color * parts, color * parts + channels));
    return draw(images, boxes, count > 0 ? given : defaultColors(channels));
  },
});
