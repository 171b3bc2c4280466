// Shares out a range of addresses that can grow. Its parts form a chain in address order, so that a freed one merges
// with its free neighbours, and the free ones also sit in bins by size.

import { roundUp, times } from "../../../core/arrays.ts";

export interface AddressRange {
  readonly start: number;
  readonly size: number;
}

interface Link {
  start: number;
  size: number;
  previous: Link | undefined;
  next: Link | undefined;
  /** In its bin, or IN_USE. */
  index: number;
}

const IN_USE = -1;
const ALIGNMENT = 64;
const BIN_COUNT = 32;
/** How many parts that might be too small are tried before a larger one is split. */
const QUICK_TRIES = 8;

const binNumber = (size: number): number => 31 - Math.clz32(size / ALIGNMENT);

export class Allocator {
  usedBytes = 0;
  private readonly bins: Link[][] = times(BIN_COUNT, () => []);
  private last: Link;

  /**
   * @param start The first address, a multiple of 64. The range is empty at first.
   * @param grow Makes the range reach `end` or further and returns where it ends, or undefined if it cannot.
   */
  constructor(
    start: number,
    private readonly grow: (end: number) => number | undefined,
  ) {
    this.last = { start, size: 0, previous: undefined, next: undefined, index: IN_USE };
  }

  /** A range aligned to 64, or undefined if there is no room. */
  allocate(byteLength: number): AddressRange | undefined {
    const size = roundUp(Math.max(byteLength, 1), ALIGNMENT);
    const link = this.findFree(size) ?? this.extend(size);
    if (!link) return undefined;
    this.takeFromBin(link);
    if (link.size > size) {
      const restSize = link.size - size;
      link.size = size;
      this.putInBin(this.insertAfter(link, restSize));
    }
    this.usedBytes += size;
    return link;
  }

  free(range: AddressRange): void {
    this.usedBytes -= range.size;
    this.mergeAndBin(range as Link);
  }

  private findFree(size: number): Link | undefined {
    const first = binNumber(size);
    const similar = this.bins[first];
    for (let index = similar.length - 1; index >= Math.max(0, similar.length - QUICK_TRIES); index--) {
      if (similar[index].size >= size) return similar[index];
    }
    for (let number = first + 1; number < BIN_COUNT; number++) {
      const larger = this.bins[number];
      if (larger.length > 0) return larger[larger.length - 1];
    }
    return similar.find((link) => link.size >= size);
  }

  private extend(size: number): Link | undefined {
    const { last } = this;
    const end = last.start + last.size;
    const newEnd = this.grow((last.index === IN_USE ? end : last.start) + size);
    return newEnd === undefined ? undefined : this.mergeAndBin(this.insertAfter(last, newEnd - end));
  }

  private mergeAndBin(freed: Link): Link {
    const { previous, next } = freed;
    let link = freed;
    if (next && next.index !== IN_USE) {
      this.takeFromBin(next);
      this.absorb(link, next);
    }
    if (previous && previous.index !== IN_USE) {
      this.takeFromBin(previous);
      this.absorb(previous, link);
      link = previous;
    }
    this.putInBin(link);
    return link;
  }

  private insertAfter(previous: Link, size: number): Link {
    const link: Link = { start: previous.start + previous.size, size, previous, next: undefined, index: IN_USE };
    this.connect(link, previous.next);
    previous.next = link;
    return link;
  }

  private absorb(link: Link, next: Link): void {
    link.size += next.size;
    this.connect(link, next.next);
  }

  private connect(link: Link, next: Link | undefined): void {
    link.next = next;
    if (next) next.previous = link;
    else this.last = link;
  }

  private putInBin(link: Link): void {
    link.index = this.bins[binNumber(link.size)].push(link) - 1;
  }

  private takeFromBin(link: Link): void {
    const bin = this.bins[binNumber(link.size)];
    const moved = bin[bin.length - 1];
    bin[link.index] = moved;
    moved.index = link.index;
    bin.pop();
    link.index = IN_USE;
  }
}
