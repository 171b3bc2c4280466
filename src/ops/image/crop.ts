// CropAndResize and its gradients. A box is [y1, x1, y2, x2], where 0 and 1 are the centres of the outermost pixels.

import { update } from "../../compiler/ir/assemble.ts";
import type { Expr } from "../../compiler/ir/expr.ts";
import type { Index } from "../../compiler/ir/indexing.ts";
import { fill, map, stored, toIndex } from "../../compiler/ir/map.ts";
import * as m from "../../compiler/ir/math.ts";
import { reduce } from "../../compiler/ir/reduce.ts";
import type { Value } from "../../compiler/ir/value.ts";
import type { Lowerer } from "../../compiler/program/lowerer.ts";
import { AT, ELEMENT, saying } from "../../compiler/schedule/check.ts";
import { call } from "../../core/dispatch.ts";
import type { DType } from "../../core/dtype.ts";
import type { Operand } from "../../core/op.ts";
import type { Shape } from "../../core/shape.ts";
import { minus } from "../../core/size.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { shapeOf } from "../gradient-support.ts";
import { requireShape } from "../shape-support.ts";
import {
  ANY,
  INTEGER_PIXELS,
  lerp,
  requestedSize,
  requirePixels,
  requirePositive,
  roundAway,
  sizesIn,
} from "./support.ts";

const PIXELS: readonly DType[] = [...INTEGER_PIXELS, "float16", "float32", "float64"];
const METHOD = attr.choice(["bilinear", "nearest"], "bilinear");

interface Boxes<T> {
  readonly boxes: T;
  readonly box_ind: T;
}

function boxCount({ boxes, box_ind }: Boxes<Operand>): number {
  return requireShape("box_ind", box_ind, [requireShape("boxes", boxes, [ANY, 4])[0]])[0];
}

function checkBoxes({ boxes, box_ind }: Boxes<Value>, batch: number, lowerer: Lowerer): void {
  lowerer.require(
    box_ind,
    (image) => m.isWithin(image, batch),
    saying`box_ind[${AT}] is ${ELEMENT}, which is not in [0, ${batch}).`,
    "OUT_OF_RANGE",
  );
  lowerer.require(
    boxes,
    (edge) => m.less(m.abs(edge), Number.POSITIVE_INFINITY),
    saying`boxes must be finite, but boxes[${AT}] is ${ELEMENT}.`,
  );
}

/** Where one row or column of a crop falls in the image. */
interface Sample {
  readonly isInside: Expr;
  readonly before: Expr;
  readonly after: Expr;
  readonly fraction: Expr;
}

/** Samples along the rows (0) or columns (1) of each box. */
class Grid {
  private readonly positions: Value;
  private readonly last: number;

  /** TensorFlow's gradient for the boxes rounds the step another way, which decides whether an edge is inside. */
  constructor(
    boxes: Value,
    axis: number,
    imageSize: number,
    private readonly cropSize: number,
    dividesFirst = false,
  ) {
    const last = minus(imageSize, 1);
    const position = ([box, step]: Index[]): Expr => {
      const [from, to] = [boxes.at([box, axis]), boxes.at([box, axis + 2])];
      if (cropSize === 1) return m.mul(m.mul(m.add(from, to), 0.5), last);
      const extent = m.sub(to, from);
      const spacing = dividesFirst
        ? m.mul(extent, last / (cropSize - 1))
        : m.div(m.mul(extent, last), minus(cropSize, 1));
      return m.add(m.mul(from, last), m.mul(m.cast(step, "float32"), spacing));
    };
    this.last = last;
    this.positions = stored(map([boxes.shape[0], cropSize], position));
  }

  at(box: Index, step: Index, method = "bilinear"): Sample {
    const position = this.positions.at([box, step]);
    const before = method === "nearest" ? roundAway(position) : m.floor(position);
    const isInside = m.and(m.greaterEqual(position, 0), m.lessEqual(position, this.last));
    return { isInside, before, after: m.ceil(position), fraction: m.sub(position, before) };
  }

  /** How far a sample moves with the box's first edge, or with its second. */
  slope(step: Index, isFirstEdge: Expr): Expr {
    if (this.cropSize === 1) return m.toExpr(this.last / 2);
    const travelled = m.mul(m.cast(step, "float32"), this.last / (this.cropSize - 1));
    return m.select(isFirstEdge, m.sub(this.last, travelled), travelled);
  }
}

function gridsOf(boxes: Value, image: Shape, crops: Shape, dividesFirst?: boolean): Grid[] {
  return [0, 1].map((axis) => new Grid(boxes, axis, image[axis + 1], crops[axis + 1], dividesFirst));
}

function coordinatesIn(shape: Shape, image: Expr, y: Expr, x: Expr, channel: Index): Index[] {
  return [toIndex(image, shape[0]), toIndex(y, shape[1]), toIndex(x, shape[2]), channel];
}

/** The four pixels around a sample: top left, top right, bottom left, bottom right. */
function cornersOf(images: Value, image: Expr, y: Sample, x: Sample, channel: Index): Expr[] {
  return [y.before, y.after].flatMap((row) =>
    [x.before, x.after].map((column) =>
      m.cast(images.at(coordinatesIn(images.shape, image, row, column, channel)), "float32"),
    ),
  );
}

defineOp("CropAndResize", {
  inputs: { image: "T", boxes: "float32", box_ind: "int32", crop_size: "int32" },
  outputs: { crops: "float32" },
  attrs: { T: attr.type(PIXELS), method: METHOD, extrapolation_value: attr.float(0) },
  hostInputs: ["crop_size"],
  takesOpenSizes: true,
  shape: (inputs) => {
    const channels = requirePixels("image", inputs.image)[3];
    return [boxCount(inputs), ...requestedSize("crop_size", inputs.crop_size), channels];
  },
  lower: ({ image, boxes, box_ind }, { method, extrapolation_value }, lowerer) => {
    const [shape] = lowerer.shapes;
    if (shape[0] === 0) return fill(shape, 0, "float32");
    checkBoxes({ boxes, box_ind }, image.shape[0], lowerer);
    const [rows, columns] = gridsOf(boxes, image.shape, shape);
    return map(shape, ([box, row, column, channel]) => {
      const [y, x] = [rows.at(box, row, method), columns.at(box, column, method)];
      const [topLeft, topRight, bottomLeft, bottomRight] = cornersOf(image, box_ind.at([box]), y, x, channel);
      const blended = lerp(lerp(topLeft, topRight, x.fraction), lerp(bottomLeft, bottomRight, x.fraction), y.fraction);
      return m.select(m.and(y.isInside, x.isInside), method === "nearest" ? topLeft : blended, extrapolation_value);
    });
  },
  grad: (dy, { image, boxes, box_ind }, { attrs: { T, method } }) => ({
    image: () => call("CropAndResizeGradImage", [dy, boxes, box_ind, shapeOf(image)], { T, method }),
    boxes: () => call("CropAndResizeGradBoxes", [dy, image, boxes, box_ind]),
  }),
});

defineOp("CropAndResizeGradImage", {
  inputs: { grads: "float32", boxes: "float32", box_ind: "int32", image_size: "int32" },
  outputs: { output: "T" },
  attrs: { T: attr.type(["float16", "float32", "float64"]), method: METHOD },
  hostInputs: ["image_size"],
  shape: (inputs) => {
    const shape = sizesIn("image_size", inputs.image_size, 4);
    requirePositive("the height and width in image_size", shape.slice(1, 3));
    requirePixels("grads", inputs.grads);
    requireShape("grads", inputs.grads, [boxCount(inputs), ANY, ANY, shape[3]]);
    return shape;
  },
  lower: ({ grads, boxes, box_ind }, { T, method }, lowerer) => {
    const [shape] = lowerer.shapes;
    const zeros = fill(shape, 0, T === "float64" ? T : "float32");
    const [count, height, width, channels] = grads.shape;
    if (count === 0) return zeros;
    checkBoxes({ boxes, box_ind }, shape[0], lowerer);
    const [rows, columns] = gridsOf(boxes, shape, grads.shape);
    const taps = method === "nearest" ? 1 : 2;
    const tapOf = ({ before, after, fraction }: Sample, tap: Index): { pixel: Expr; weight: Expr } => ({
      pixel: m.select(m.equal(tap, 0), before, after),
      weight: taps === 1 ? m.toExpr(1) : m.select(m.equal(tap, 0), m.sub(1, fraction), fraction),
    });
    const extents = [count, height, width, taps, taps, channels];
    return update(zeros, extents, [0, 1, 2, 3, 4], ([box, row, column, rowTap, columnTap, channel], current) => {
      const [y, x] = [rows.at(box, row, method), columns.at(box, column, method)];
      const [vertical, horizontal] = [tapOf(y, rowTap), tapOf(x, columnTap)];
      const at = coordinatesIn(shape, box_ind.at([box]), vertical.pixel, horizontal.pixel, channel);
      const share = m.mul(horizontal.weight, m.mul(vertical.weight, grads.at([box, row, column, channel])));
      const kept = m.select(m.and(y.isInside, x.isInside), share, 0);
      return { at, value: m.add(current.at(at), m.cast(kept, zeros.dtype)) };
    });
  },
});

defineOp("CropAndResizeGradBoxes", {
  inputs: { grads: "float32", image: "T", boxes: "float32", box_ind: "int32" },
  outputs: { output: "float32" },
  attrs: { T: attr.type(PIXELS), method: attr.choice(["bilinear"], "bilinear") },
  shape: (inputs) => {
    requirePixels("grads", inputs.grads);
    const channels = requirePixels("image", inputs.image)[3];
    return [requireShape("grads", inputs.grads, [boxCount(inputs), ANY, ANY, channels])[0], 4];
  },
  lower: ({ grads, image, boxes, box_ind }, _, lowerer) => {
    const [count, ...extents] = grads.shape;
    if (count === 0) return fill([0, 4], 0, "float32");
    checkBoxes({ boxes, box_ind }, image.shape[0], lowerer);
    const [rows, columns] = gridsOf(boxes, image.shape, grads.shape, true);
    return reduce("add", [count, 2, 2], extents, ([box, edge, axis], [row, column, channel]) => {
      const [y, x] = [rows.at(box, row), columns.at(box, column)];
      const [topLeft, topRight, bottomLeft, bottomRight] = cornersOf(image, box_ind.at([box]), y, x, channel);
      const downward = lerp(m.sub(bottomLeft, topLeft), m.sub(bottomRight, topRight), x.fraction);
      const rightward = lerp(m.sub(topRight, topLeft), m.sub(bottomRight, bottomLeft), y.fraction);
      const change = m.select(
        m.equal(axis, 0),
        m.mul(downward, rows.slope(row, m.equal(edge, 0))),
        m.mul(rightward, columns.slope(column, m.equal(edge, 0))),
      );
      return m.select(m.and(y.isInside, x.isInside), m.mul(change, grads.at([box, row, column, channel])), 0);
    });
  },
});
