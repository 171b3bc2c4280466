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

/** 1 or 0, along one axis. Most pairs are, but which way is unpredictable, so there is no branch on that. */
function areApart(edges: ArrayLike<number>, a: number, b: number): number {
  const isABefore = Math.max(edges[a], edges[a + 2]) <= Math.min(edges[b], edges[b + 2]);
  const isBBefore = Math.max(edges[b], edges[b + 2]) <= Math.min(edges[a], edges[a + 2]);
  return +isABefore | +isBBefore;
}

/** The intersection over union of the boxes that start at two offsets. Their corners may come in either order. */
export function overlapOf(edges: ArrayLike<number>, a: number, b: number): number {
  if (areApart(edges, a, b) | areApart(edges, a + 1, b + 1)) return 0;
  let areaOfA = 1;
  let areaOfB = 1;
  let shared = 1;
  for (let axis = 0; axis < 2; axis++) {
    const lowA = Math.min(edges[a + axis], edges[a + axis + 2]);
    const highA = Math.max(edges[a + axis], edges[a + axis + 2]);
    const lowB = Math.min(edges[b + axis], edges[b + axis + 2]);
    const highB = Math.max(edges[b + axis], edges[b + axis + 2]);
    areaOfA = single(areaOfA * single(highA - lowA));
    areaOfB = single(areaOfB * single(highB - lowB));
    shared = single(shared * Math.max(single(Math.min(highA, highB) - Math.max(lowA, lowB)), 0));
  }
  return areaOfA > 0 && areaOfB > 0 ? single(shared / single(single(areaOfA + areaOfB) - shared)) : 0;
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

  const chosen: Detection[] = [];
  /** For each box, how many of the chosen ones it has been compared with. */
  const compared = new Int32Array(count);
  const decay = round(-0.5 / sigma);
  /** Applies the boxes that were chosen since it was last looked at, and tells whether it is still a candidate. */
  const survives = (box: number): boolean => {
    for (let at = chosen.length - 1; at >= compared[box]; at--) {
      const iou = overlap(box, chosen[at].box);
      if (sigma > 0) scores[box] = round(scores[box] * round(Math.exp(single(single(decay * iou) * iou))));
      if (sigma > 0 ? !(scores[box] > scoreThreshold) : iou > iouThreshold) return false;
    }
    compared[box] = chosen.length;
    return true;
  };

  while (chosen.length < most && size > 0) {
    const box = heap[0];
    const score = scores[box];
    const isAlive = survives(box);
    if (isAlive && scores[box] === score) chosen.push({ box, score });
    if (!isAlive || scores[box] === score) heap[0] = heap[--size];
    sink(heap, size, scores, 0);
  }
  return chosen;
}
