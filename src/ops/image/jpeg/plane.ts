// One component on its way from coefficients to rows of samples at the resolution of the result.

import { BLOCK_SIDE, BLOCK_SIZE, type Frame, type FrameComponent, unitsAcross, unitsDown, ZIGZAG } from "./frame.ts";
import { writeInterpolation, writeRepetition } from "./row-kernels.ts";
import { writeTransform } from "./transform.ts";
import { type Layout, type SimdKernel, SLACK_BYTES, type Workbench } from "./workbench.ts";

export interface Scaling {
  /** By how much the image is made smaller: 1, 2, 4 or 8. */
  readonly ratio: number;
  /** Whether a component at half the resolution is interpolated, rather than repeated. */
  readonly interpolates: boolean;
}

const BLOCK_BYTES = 2 * BLOCK_SIZE;
/** libjpeg repeats the samples of a row that has no more than this. */
const TOO_NARROW_TO_INTERPOLATE = 2;

const rounding = (even: number, odd: number): number => even | (odd << 16);
/** In sixteenths. libjpeg rounds ties down and up in turn, so that they cancel. */
const ROUNDING = { across: rounding(4, 8), both: rounding(8, 7), down: [rounding(4, 4), rounding(8, 8)] };

export class Plane {
  /** The side of the square of samples that a block gives. */
  readonly side: number;
  /** Whether its quantization table has been set, which its first scan does. */
  isStarted = false;
  /** The first coefficient of the block before. */
  prediction = 0;
  readonly blocksAcross: number;
  /** How many pixels of the result a sample covers. */
  private readonly stretchAcross: number;
  private readonly stretchDown: number;
  private readonly width: number;
  private readonly height: number;
  private readonly interpolates: boolean;
  private readonly blockRowsHeld: number;
  private readonly stride: number;
  private transformKernel: SimdKernel | undefined = undefined;
  private readonly addresses: Record<"table" | "blocks" | "samples" | "row", number>;

  /** @param isStreamed Whether each row of units is transformed before the next is decoded, and so can take its place. */
  constructor(
    readonly component: FrameComponent,
    frame: Frame,
    { ratio, interpolates }: Scaling,
    isStreamed: boolean,
    layout: Layout,
  ) {
    let [side, across, down] = [BLOCK_SIDE / ratio, frame.across / component.across, frame.down / component.down];
    // In a smaller image, a coarse component need not be made smaller only to be stretched again.
    while (side < BLOCK_SIDE && across % 2 === 0 && down % 2 === 0)
      [side, across, down] = [2 * side, across / 2, down / 2];
    this.side = side;
    this.stretchAcross = across;
    this.stretchDown = down;
    this.width = Math.ceil(frame.width / (ratio * across));
    this.height = Math.ceil(frame.height / (ratio * down));
    const canInterpolate =
      across === 1 ? down === 2 : across === 2 && down <= 2 && this.width > TOO_NARROW_TO_INTERPOLATE;
    this.interpolates = interpolates && canInterpolate && ratio < BLOCK_SIDE;
    this.blocksAcross = unitsAcross(frame) * component.across;
    const blocksDown = unitsDown(frame) * component.down;
    this.blockRowsHeld = isStreamed ? component.down : blocksDown;
    this.stride = this.blocksAcross * side + SLACK_BYTES;
    this.addresses = {
      table: layout.reserve(BLOCK_BYTES),
      blocks: layout.reserve(this.blockRowsHeld * this.blocksAcross * BLOCK_BYTES),
      samples: layout.reserve(blocksDown * side * this.stride),
      row: layout.reserve(this.width * across),
    };
  }

  /** Whether a row of the result needs samples from below its own row of units. */
  get looksAhead(): boolean {
    return this.interpolates && this.stretchDown === 2;
  }

  /** Where a row of blocks starts among the workbench's `shorts`. */
  blockRow(row: number): number {
    return this.addresses.blocks / 2 + (row % this.blockRowsHeld) * this.blocksAcross * BLOCK_SIZE;
  }

  clear({ shorts }: Workbench): void {
    shorts.fill(0, this.blockRow(0), this.blockRow(0) + this.blockRowsHeld * this.blocksAcross * BLOCK_SIZE);
  }

  /** @param steps The quantization table, in the order of the file. */
  start({ shorts }: Workbench, steps: readonly number[]): void {
    for (let index = 0; index < BLOCK_SIZE; index++) shorts[this.addresses.table / 2 + ZIGZAG[index]] = steps[index];
    this.isStarted = true;
  }

  /** Turns the blocks of a row of units into samples, and clears them. */
  transform(workbench: Workbench, unitRow: number): void {
    const { side, stride, addresses } = this;
    this.transformKernel ??= workbench.kernel(writeTransform, "transform", side);
    const { down } = this.component;
    for (let row = unitRow * down; row < (unitRow + 1) * down; row++) {
      const blocks = 2 * this.blockRow(row);
      const samples = addresses.samples + row * side * stride;
      this.transformKernel(blocks, blocks + this.blocksAcross * BLOCK_BYTES, addresses.table, samples, stride);
    }
  }

  /** Gives a function from a row of the result to the address of its samples, which last until its next call. */
  rowReader(workbench: Workbench): (row: number) => number {
    const { stretchAcross, stretchDown, width, height, stride } = this;
    const { samples, row: result } = this.addresses;
    const end = result + width * stretchAcross;
    const rowAt = (row: number): number => samples + Math.max(0, Math.min(row, height - 1)) * stride;
    const nearest = (row: number): number => rowAt(Math.floor(row / stretchDown));
    if (!this.interpolates) {
      if (stretchAcross === 1) return nearest;
      const repeat = workbench.kernel(writeRepetition, "repetition", stretchAcross);
      return (row) => {
        repeat(result, end, nearest(row));
        return result;
      };
    }
    const { bytes } = workbench;
    // The samples at the edges are their own neighbours.
    for (let start = samples; start < samples + height * stride; start += stride) {
      bytes[start - 1] = bytes[start];
      bytes[start + width] = bytes[start + width - 1];
    }
    const interpolate = workbench.kernel(writeInterpolation, "interpolation", stretchAcross === 2);
    return (row) => {
      const near = nearest(row);
      const far = rowAt((row >> 1) + (row % 2 === 0 ? -1 : 1));
      if (stretchDown === 1) interpolate(result, end, near, near, ROUNDING.across);
      else interpolate(result, end, near, far, stretchAcross === 2 ? ROUNDING.both : ROUNDING.down[row % 2]);
      return result;
    };
  }
}
