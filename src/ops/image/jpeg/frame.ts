// The frame of a JPEG file: its size, its components, and how their blocks of 8 by 8 samples cover the image.

import { range, times } from "../../../core/arrays.ts";
import { unimplemented } from "../../../core/errors.ts";
import { damaged, isStartOfFrame, MARKERS, type MarkedSegment, type SegmentReader, uint16At } from "./segments.ts";

export const BLOCK_SIDE = 8;
export const BLOCK_SIZE = BLOCK_SIDE * BLOCK_SIDE;
const MOST_SAMPLING = 4;

/** Coefficients are coded along the diagonals of a block, up and down in turn. This is the place of each in its rows. */
export const ZIGZAG = Uint8Array.from(range(0, BLOCK_SIZE).sort((a, b) => zigzagRank(a) - zigzagRank(b)));

function zigzagRank(place: number): number {
  const [row, column] = [Math.floor(place / BLOCK_SIDE), place % BLOCK_SIDE];
  const diagonal = row + column;
  return diagonal * BLOCK_SIDE + (diagonal % 2 === 1 ? row : column);
}

export interface FrameComponent {
  readonly id: number;
  /** Its blocks in each unit of the image, across and down. */
  readonly across: number;
  readonly down: number;
  readonly quantizationTable: number;
}

/** Adobe's programs store the complement of each ink, and theirs are the only YCCK files. */
export type ColourSpace = "grey" | "ycc" | "rgb" | "cmyk" | "invertedCmyk" | "ycck";

export interface Frame {
  readonly marker: number;
  readonly precision: number;
  readonly height: number;
  readonly width: number;
  readonly components: readonly FrameComponent[];
  readonly colourSpace: ColourSpace;
  /** The blocks of the most finely sampled component in a unit, which the standard calls a minimum coded unit. */
  readonly across: number;
  readonly down: number;
}

const startsWith = (body: Uint8Array, text: string): boolean => String.fromCharCode(...body.subarray(0, 5)) === text;

/** The standard leaves this to conventions. `adobeTransform` is 0 if Adobe's segment says that there is none. */
function colourSpaceOf(components: readonly FrameComponent[], isJfif: boolean, adobeTransform?: number): ColourSpace {
  if (components.length === 1) return "grey";
  if (components.length === 4) {
    if (adobeTransform === undefined) return "cmyk";
    return adobeTransform === 0 ? "invertedCmyk" : "ycck";
  }
  if (isJfif) return "ycc";
  if (adobeTransform !== undefined) return adobeTransform === 0 ? "rgb" : "ycc";
  return String.fromCharCode(...components.map(({ id }) => id)) === "RGB" ? "rgb" : "ycc";
}

function componentsOf(body: Uint8Array): FrameComponent[] {
  const count = body[5];
  if (![1, 3, 4].includes(count) || body.length !== 6 + 3 * count)
    throw damaged("its frame lacks 1, 3 or 4 components");
  return times(count, (index) => {
    const [id, sampling, quantizationTable] = body.subarray(6 + 3 * index);
    const factors = [sampling >> 4, sampling & 15];
    if (factors.some((factor) => factor < 1 || factor > MOST_SAMPLING)) {
      throw damaged(`a component is sampled ${factors.join(" by ")}`);
    }
    const [across, down] = count === 1 ? [1, 1] : factors;
    return { id, across, down, quantizationTable };
  });
}

/** Reads up to the first scan. */
export function readFrame(segments: SegmentReader): Frame {
  let frame: MarkedSegment | undefined;
  let isJfif = false;
  let adobeTransform: number | undefined;
  for (let next = segments.next(); next && next.marker !== MARKERS.startOfScan; next = segments.next()) {
    const { marker, body } = next;
    if (marker === MARKERS.jfif && startsWith(body, "JFIF\0")) isJfif = true;
    if (marker === MARKERS.adobe && startsWith(body, "Adobe")) adobeTransform = body[11];
    if (!isStartOfFrame(marker)) continue;
    if (frame) throw damaged("it has more than one frame");
    frame = next;
  }
  if (!frame) throw damaged("it has no frame header");
  const { marker, body } = frame;
  const components = componentsOf(body);
  return {
    marker,
    precision: body[0],
    height: uint16At(body, 1),
    width: uint16At(body, 3),
    components,
    colourSpace: colourSpaceOf(components, isJfif, adobeTransform),
    across: Math.max(...components.map(({ across }) => across)),
    down: Math.max(...components.map(({ down }) => down)),
  };
}

export function requireDecodable({ marker, precision, components, across, down }: Frame): void {
  if (marker > MARKERS.progressiveFrame) {
    throw unimplemented("lossless, hierarchical and arithmetically coded JPEG files need image.registerDecoder.");
  }
  if (precision !== 8) throw damaged(`its samples have ${precision} bits, not 8`);
  if (components.some((component) => across % component.across !== 0 || down % component.down !== 0)) {
    throw damaged("its components are sampled at fractions of each other");
  }
}

export const unitsAcross = ({ width, across }: Frame): number => Math.ceil(width / (across * BLOCK_SIDE));
export const unitsDown = ({ height, down }: Frame): number => Math.ceil(height / (down * BLOCK_SIDE));
