// Decodes a JPEG file to the pixels that TensorFlow gets from libjpeg's accurate method. Grey is the file's own luma,
// and a smaller image comes straight from the coefficients, so neither can be had from another decoder's RGB.

import { getOrCreate, times } from "../../../core/arrays.ts";
import { invalidArgument } from "../../../core/errors.ts";
import { Pacer } from "../../../core/pacer.ts";
import type { Sliced } from "../../../core/sliced.ts";
import { type Task, waitForTurn } from "../../../core/task.ts";
import { Turns } from "../../../core/turns.ts";
import { requireNotStopped } from "../../../devices/choices.ts";
import { BlockDecoder, PADDING_BYTES } from "./blocks.ts";
import { BLOCK_SIDE, BLOCK_SIZE, type Frame, readFrame, requireDecodable, unitsDown } from "./frame.ts";
import { type HuffmanTable, readHuffmanTables, typicalTable } from "./huffman.ts";
import { Plane, type Scaling } from "./plane.ts";
import { writeColours } from "./row-kernels.ts";
import { readScan, type Scan, ScanDecoder } from "./scan.ts";
import { damaged, MARKERS, SegmentReader, uint16At } from "./segments.ts";
import { giveBack, Layout, type Workbench, workbenchFor } from "./workbench.ts";

/** A scan of a few bytes can take a pass over the whole image. Encoders write about ten. */
const MOST_SCANS = 100;
/** Positions in bits must fit 32 bits. */
const MOST_FILE_BYTES = 2 ** 29 - PADDING_BYTES;

interface JpegRequest extends Scaling {
  /** Whether one channel will do, if the file has its luma. */
  readonly wantsGrey: boolean;
  /** If given, the rows for which it has a zero may be left with any content. */
  readonly wantedRows?: Uint8Array;
}

interface JpegPixels {
  /** It is valid until the next file is decoded. */
  readonly data: Uint8Array;
  readonly channels: number;
  /** How many rows are final before the data of the first scan runs out. */
  readonly wholeRows: number;
}

/** The tables and settings that the segments so far have defined. */
class Definitions {
  restartInterval = 0;
  private readonly steps = new Map<number, number[]>();
  private readonly codes = new Map<number, HuffmanTable>();

  constructor(private readonly segments: SegmentReader) {}

  /** Reads up to the next scan, and gives its header. */
  nextScan(): Uint8Array | undefined {
    for (let next = this.segments.next(); next; next = this.segments.next()) {
      const { marker, body } = next;
      if (marker === MARKERS.startOfScan) return body;
      if (marker === MARKERS.restartInterval) this.restartInterval = uint16At(body, 0);
      if (marker === MARKERS.quantizationTables) this.readSteps(body);
      if (marker === MARKERS.huffmanTables)
        for (const [slot, table] of readHuffmanTables(body)) this.codes.set(slot, table);
    }
    return undefined;
  }

  readonly huffmanTable = (slot: number): HuffmanTable => getOrCreate(this.codes, slot, typicalTable);

  quantizationTable(number: number): readonly number[] {
    const steps = this.steps.get(number);
    if (!steps) throw damaged("a component uses a quantization table that is not defined");
    return steps;
  }

  private readSteps(body: Uint8Array): void {
    for (let at = 0; at < body.length; ) {
      const [isWide, number, start] = [body[at] >> 4 !== 0, body[at] & 15, at + 1];
      at = start + (isWide ? 2 : 1) * BLOCK_SIZE;
      if (at > body.length) throw damaged("a quantization table is cut short");
      const stepAt = (index: number): number => (isWide ? uint16At(body, start + 2 * index) : body[start + index]);
      this.steps.set(number, times(BLOCK_SIZE, stepAt));
    }
  }
}

class Decoding {
  private readonly frame: Frame;
  private readonly segments: SegmentReader;
  private readonly definitions: Definitions;
  private readonly firstScan: Uint8Array;
  /** Whether the first scan is the only one. */
  private readonly isStreamed: boolean;
  private readonly planes: readonly Plane[];
  /** Those that the result is made from. */
  private readonly shown: readonly Plane[];
  private readonly channels: number;
  private readonly height: number;
  private readonly rowBytes: number;
  private readonly pixels: number;
  readonly workbench: Workbench;
  private readonly blocks: BlockDecoder;

  constructor(
    file: Uint8Array,
    private readonly request: JpegRequest,
  ) {
    const frame = readFrame(new SegmentReader(file));
    requireDecodable(frame);
    this.frame = frame;
    this.segments = new SegmentReader(file);
    this.definitions = new Definitions(this.segments);
    const firstScan = this.definitions.nextScan();
    if (!firstScan) throw damaged("it has no scan");
    this.firstScan = firstScan;
    this.isStreamed = frame.marker !== MARKERS.progressiveFrame && firstScan[0] === frame.components.length;
    const layout = new Layout();
    this.planes = frame.components.map((component) => new Plane(component, frame, request, this.isStreamed, layout));
    this.channels = request.wantsGrey && ["grey", "ycc"].includes(frame.colourSpace) ? 1 : 3;
    this.shown = this.channels === 1 ? this.planes.slice(0, 1) : this.planes;
    this.height = Math.ceil(frame.height / request.ratio);
    this.rowBytes = Math.ceil(frame.width / request.ratio) * this.channels;
    this.pixels = layout.reserve(this.height * this.rowBytes);
    const data = layout.reserve(file.length + PADDING_BYTES);
    this.workbench = workbenchFor(layout);
    this.blocks = new BlockDecoder(this.workbench.bytes.subarray(data, layout.size), this.workbench.shorts);
  }

  *run(): Sliced<JpegPixels> {
    for (const plane of this.planes) plane.clear(this.workbench);
    const wholeRows = yield* this.isStreamed ? this.decodeOnlyScan() : this.decodeAllScans();
    return { data: yield* this.assemble(), channels: this.channels, wholeRows };
  }

  private readScan(header: Uint8Array): Scan {
    const { definitions, workbench } = this;
    const scan = readScan(header, this.frame, this.planes, definitions.huffmanTable);
    for (const { plane } of scan.members) {
      if (!plane.isStarted) plane.start(workbench, definitions.quantizationTable(plane.component.quantizationTable));
    }
    return scan;
  }

  private decoderOf(scan: Scan): ScanDecoder {
    return new ScanDecoder(scan, this.blocks, this.segments, this.definitions.restartInterval);
  }

  private *decodeOnlyScan(): Sliced<number> {
    const scan = this.readScan(this.firstScan);
    const decoder = this.decoderOf(scan);
    let wholeUnitRows = 0;
    for (let row = 0; row < scan.rows; row++) {
      decoder.decodeRow(row);
      if (!this.blocks.isStarved) wholeUnitRows = row + 1;
      for (const plane of this.shown) plane.transform(this.workbench, row);
      yield;
    }
    if (wholeUnitRows === scan.rows) return this.height;
    const { down } = this.frame;
    const waiting = this.shown.some(({ looksAhead }) => looksAhead) ? down : 0;
    return Math.max(0, (wholeUnitRows * down * BLOCK_SIDE) / this.request.ratio - waiting);
  }

  private *decodeAllScans(): Sliced<number> {
    let count = 0;
    for (let header: Uint8Array | undefined = this.firstScan; header; header = this.definitions.nextScan()) {
      if (++count > MOST_SCANS) throw invalidArgument(`the JPEG file has more than ${MOST_SCANS} scans.`);
      requireNotStopped();
      const scan = this.readScan(header);
      // A block that becomes one sample needs only its first coefficient.
      const isDetail = scan.kind === "ac" || scan.kind === "acRefinement";
      if (!scan.members.some(({ plane }) => this.shown.includes(plane) && !(isDetail && plane.side === 1))) continue;
      const decoder = this.decoderOf(scan);
      for (let row = 0; row < scan.rows; row++) {
        decoder.decodeRow(row);
        yield;
      }
    }
    for (const plane of this.shown) {
      for (let row = 0; row < unitsDown(this.frame); row++) {
        plane.transform(this.workbench, row);
        yield;
      }
    }
    return 0;
  }

  private *assemble(): Sliced<Uint8Array> {
    const { workbench, pixels, height, rowBytes } = this;
    const [first, second = first, third = first, fourth = first] = this.shown.map((plane) =>
      plane.rowReader(workbench),
    );
    const colour = this.channels === 3 && workbench.kernel(writeColours, "colours", this.frame.colourSpace);
    for (let row = 0; row < height; row++) {
      if (this.request.wantedRows?.[row] === 0) continue;
      const start = pixels + row * rowBytes;
      const samples = first(row);
      const rowOf = (read: typeof first): number => (read === first ? samples : read(row));
      if (colour) colour(start, start + rowBytes, samples, rowOf(second), rowOf(third), rowOf(fourth));
      else workbench.bytes.copyWithin(start, samples, samples + rowBytes);
      if (row % BLOCK_SIDE === 0) yield;
    }
    return workbench.bytes.subarray(pixels, pixels + height * rowBytes);
  }
}

/** Asynchronous calls decode one at a time, so that only one holds a workbench and the event loop. */
const turns = new Turns(true);
const pacer = new Pacer(turns);

export function* decodeJpeg(file: Uint8Array, request: JpegRequest): Task<JpegPixels> {
  if (file.length > MOST_FILE_BYTES) throw invalidArgument(`a JPEG file may have at most ${MOST_FILE_BYTES} bytes.`);
  yield waitForTurn(turns);
  const decoding = new Decoding(file, request);
  try {
    return yield* pacer.run(decoding.run());
  } finally {
    giveBack(decoding.workbench);
  }
}
