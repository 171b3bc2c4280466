// Greedy non-maximum suppression, hard or soft (Bodla et al., 2017). Arithmetic rounds to float32 as TensorFlow's does,
// since an overlap that lands on the threshold decides whether a box survives.

const single = Math.fround;

export interface Detection {
  readonly box: number;
  readonly score: number;
}

interface Suppression {
  readonly most: number;
  readonly iouThreshold: number;
  readonly scoreThreshold: number;
  /** Above 0, an overlap lowers a box's score instead of removing it. */
  readonly sigma: number;
  /** Rounds to the dtype of the scores. */
  round(score: number): number;
}

/** A box's corners may come in either order. This puts the lower edge of each axis first. */
function orderedEdges(given: ArrayLike<number>): Float32Array {
  const edges = new Float32Array(given);
  for (let at = 0; at < edges.length; at += at % 2 === 0 ? 1 : 3) {
    const first = edges[at];
    if (!(first > edges[at + 2])) continue;
    edges[at] = edges[at + 2];
    edges[at + 2] = first;
  }
  return edges;
}

/** A function that gives the intersection over union of the boxes that start at two offsets. */
export function overlapsAmong(boxes: ArrayLike<number>): (a: number, b: number) => number {
  const edges = orderedEdges(boxes);
  const areaAt = (at: number): number =>
    single(single(edges[at + 2] - edges[at]) * single(edges[at + 3] - edges[at + 1]));
  const sharedAlong = (a: number, b: number): number =>
    single(Math.min(edges[a + 2], edges[b + 2]) - Math.max(edges[a], edges[b]));
  return (a, b) => {
    // Most pairs are apart, but which way is unpredictable, so there is one branch for all four.
    const areApart =
      +(edges[a + 2] <= edges[b]) |
      +(edges[b + 2] <= edges[a]) |
      +(edges[a + 3] <= edges[b + 1]) |
      +(edges[b + 3] <= edges[a + 1]);
    if (areApart) return 0;
    const areaOfA = areaAt(a);
    const areaOfB = areaAt(b);
    const shared = single(sharedAlong(a, b) * sharedAlong(a + 1, b + 1));
    return areaOfA > 0 && areaOfB > 0 ? single(shared / single(single(areaOfA + areaOfB) - shared)) : 0;
  };
}

const outranks = (scores: Float32Array, a: number, b: number): number =>
  scores[a] === scores[b] ? +(a < b) : +(scores[a] > scores[b]);

/** Restores a binary heap of boxes, best first, in which only the one at `from` may be too high. */
function sink(heap: Int32Array, size: number, scores: Float32Array, from: number): void {
  const box = heap[from];
  let parent = from;
  for (let child = 2 * from + 1; child < size; parent = child, child = 2 * child + 1) {
    if (child + 1 < size) child += outranks(scores, heap[child + 1], heap[child]);
    if (!outranks(scores, heap[child], box)) break;
    heap[parent] = heap[child];
  }
  heap[parent] = box;
}

/** Chooses among `count` boxes, best first. */
export function suppress(
  count: number,
  scoreOf: (box: number) => number,
  overlap: (a: number, b: number) => number,
  { most, iouThreshold, scoreThreshold, sigma, round }: Suppression,
): Detection[] {
  const [heap, scores] = [new Int32Array(count), new Float32Array(count)];
  let size = 0;
  for (let box = 0; box < count; box++) {
    scores[box] = scoreOf(box);
    if (scores[box] > scoreThreshold) heap[size++] = box;
  }
  for (let at = (size >> 1) - 1; at >= 0; at--) sink(heap, size, scores, at);

  const [chosen, chosenBoxes] = [[] as Detection[], new Int32Array(Math.min(most, size))];
  const isClear = (box: number): boolean => {
    for (let at = chosen.length - 1; at >= 0; at--) if (overlap(box, chosenBoxes[at]) > iouThreshold) return false;
    return true;
  };
  /** For each box, how many of the chosen ones have lowered its score. */
  const compared = new Int32Array(sigma > 0 ? count : 0);
  const decay = round(-0.5 / sigma);
  const survivesDecay = (box: number): boolean => {
    for (let at = chosen.length - 1; at >= compared[box]; at--) {
      const iou = overlap(box, chosenBoxes[at]);
      scores[box] = round(scores[box] * round(Math.exp(single(single(decay * iou) * iou))));
      if (!(scores[box] > scoreThreshold)) return false;
    }
    compared[box] = chosen.length;
    return true;
  };

  while (chosen.length < most && size > 0) {
    const box = heap[0];
    const score = scores[box];
    const isAlive = sigma > 0 ? survivesDecay(box) : isClear(box);
    if (isAlive && scores[box] === score) {
      chosenBoxes[chosen.length] = box;
      chosen.push({ box, score });
    }
    if (!isAlive || scores[box] === score) heap[0] = heap[--size];
    sink(heap, size, scores, 0);
  }
  return chosen;
}
