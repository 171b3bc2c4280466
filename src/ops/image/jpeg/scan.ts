// A scan codes some coefficients of some components, unit by unit (T.81, B.2.3 and E.2). Where its data is damaged or
// missing, the blocks up to the next restart marker stay as they are, as with libjpeg.

import { concatMap, times, total } from "../../../core/arrays.ts";
import { type BlockDecoder, MOST_BLOCKS_PER_UNIT, type SpectralBand } from "./blocks.ts";
import { BLOCK_SIDE, BLOCK_SIZE, type Frame, unitsAcross, unitsDown } from "./frame.ts";
import { AC_SLOTS, type HuffmanTable } from "./huffman.ts";
import type { Plane } from "./plane.ts";
import { damaged, isRestart, MARKERS, type SegmentReader } from "./segments.ts";

const MOST_SHIFT = 13;
const RESTART_MARKERS = 8;
const ALL_BUT_FIRST: SpectralBand = { first: 1, last: BLOCK_SIZE - 1, shift: 0 };

type ScanKind = "sequential" | "dc" | "dcRefinement" | "ac" | "acRefinement";

/** A component in a scan, with its blocks in each unit. It has only the tables that the kind of scan uses. */
interface Member {
  readonly plane: Plane;
  readonly across: number;
  readonly down: number;
  readonly dcTable: HuffmanTable;
  readonly acTable: HuffmanTable;
}

export interface Scan {
  readonly kind: ScanKind;
  readonly band: SpectralBand;
  readonly members: readonly Member[];
  readonly columns: number;
  readonly rows: number;
}

function progressionOf([first, last, bits]: Uint8Array, count: number): Pick<Scan, "kind" | "band"> {
  const [shiftBefore, shift] = [bits >> 4, bits & 15];
  const isBand = first === 0 ? last === 0 : first <= last && last < BLOCK_SIZE && count === 1;
  if (!isBand || shift > MOST_SHIFT || (shiftBefore !== 0 && shiftBefore !== shift + 1)) {
    throw damaged(
      `a scan of ${count} components codes coefficients ${first} to ${last}, bits ${shiftBefore} to ${shift}`,
    );
  }
  const coded = first === 0 ? "dc" : "ac";
  return { kind: shiftBefore === 0 ? coded : `${coded}Refinement`, band: { first, last, shift } };
}

export function readScan(
  body: Uint8Array,
  frame: Frame,
  planes: readonly Plane[],
  tableAt: (slot: number) => HuffmanTable,
): Scan {
  const [count] = body;
  if (!(count > 0) || body.length !== 4 + 2 * count) throw damaged("a scan's header has the wrong length");
  const { kind, band }: Pick<Scan, "kind" | "band"> =
    frame.marker === MARKERS.progressiveFrame
      ? progressionOf(body.subarray(-3), count)
      : { kind: "sequential", band: ALL_BUT_FIRST };
  const unused = new Set(planes);
  const members = times(count, (index): Member => {
    const [id, tables] = body.subarray(1 + 2 * index);
    const plane = [...unused].find(({ component }) => component.id === id);
    if (!plane) throw damaged(`a scan has the unknown component ${id}`);
    unused.delete(plane);
    const { across, down } = count === 1 ? { across: 1, down: 1 } : plane.component;
    // A table that the scan does not use may be undefined, so any other stands in for it.
    const dcTable = tableAt(kind === "sequential" || kind === "dc" ? tables >> 4 : 0);
    return { plane, across, down, dcTable, acTable: band.first > 0 ? tableAt(AC_SLOTS + (tables & 15)) : dcTable };
  });
  if (total(members.map(({ across, down }) => across * down)) > MOST_BLOCKS_PER_UNIT) {
    throw damaged(`a unit has more than ${MOST_BLOCKS_PER_UNIT} blocks`);
  }
  if (count > 1) return { kind, band, members, columns: unitsAcross(frame), rows: unitsDown(frame) };
  // A component on its own has only the blocks that touch the image.
  const { across, down } = members[0].plane.component;
  const columns = Math.ceil((frame.width * across) / (frame.across * BLOCK_SIDE));
  return { kind, band, members, columns, rows: Math.ceil((frame.height * down) / (frame.down * BLOCK_SIDE)) };
}

function decodeBlock(decoder: BlockDecoder, { kind, band }: Scan, member: Member, block: number): void {
  if (kind === "ac") decoder.progressiveBand(member.acTable, block, band);
  else if (kind === "acRefinement") decoder.refineBand(member.acTable, block, band);
  else if (kind === "dcRefinement") decoder.coefficients[block] |= decoder.bits(1) << band.shift;
  else {
    const { plane } = member;
    plane.prediction = (plane.prediction + decoder.difference(member.dcTable)) | 0;
    decoder.coefficients[block] = plane.prediction << band.shift;
    if (kind === "sequential") decoder.band(member.acTable, block, band);
  }
}

/** Passes the restart marker of this number and says so, unless the next marker shows that it was lost. */
function passRestart(segments: SegmentReader, number: number): boolean {
  for (;;) {
    const marker = segments.findMarker();
    if (marker >= MARKERS.baselineFrame && !isRestart(marker)) return false;
    const ahead = isRestart(marker) ? (marker - number) & (RESTART_MARKERS - 1) : RESTART_MARKERS - 1;
    if (ahead === 1 || ahead === 2) return false;
    segments.skipMarker();
    // One that is just behind is left over. One that is far off is taken to be the right one, damaged.
    if (ahead < RESTART_MARKERS - 2) return true;
  }
}

/** One of the blocks of a unit. */
interface Part {
  readonly member: Member;
  readonly row: number;
  readonly offset: number;
  /** Where it is in the first unit of the present row. */
  first: number;
}

function partsOf(member: Member): Part[] {
  const { across, down } = member;
  return times(across * down, (at) => ({
    member,
    row: Math.floor(at / across),
    offset: (at % across) * BLOCK_SIZE,
    first: 0,
  }));
}

export class ScanDecoder {
  private readonly parts: readonly Part[];
  private unitsLeft: number;
  private restarts = 0;

  /** @param interval The units between restart markers, or 0. */
  constructor(
    private readonly scan: Scan,
    private readonly decoder: BlockDecoder,
    private readonly segments: SegmentReader,
    private readonly interval: number,
  ) {
    this.parts = concatMap(scan.members, partsOf);
    this.unitsLeft = interval || scan.columns * scan.rows;
    this.startInterval(true);
  }

  /** Rows must come in order. */
  decodeRow(row: number): void {
    const { scan, decoder, parts } = this;
    for (const part of parts) part.first = part.member.plane.blockRow(row * part.member.down + part.row) + part.offset;
    for (let column = 0; column < scan.columns; column++) {
      if (this.unitsLeft === 0) {
        this.unitsLeft = this.interval;
        this.startInterval(passRestart(this.segments, this.restarts++));
      }
      this.unitsLeft--;
      if (decoder.isStarved) continue;
      for (let at = 0; at < parts.length; at++) {
        const { member, first } = parts[at];
        decodeBlock(decoder, scan, member, first + column * member.across * BLOCK_SIZE);
      }
    }
  }

  private startInterval(hasData: boolean): void {
    for (const { plane } of this.scan.members) plane.prediction = 0;
    // Without data this stops at once, at the marker that is next.
    if (hasData || !this.decoder.isStarved) this.decoder.load(this.segments);
  }
}
