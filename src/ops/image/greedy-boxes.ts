// Greedy non-maximum suppression, hard or soft (Bodla et al., 2017). Arithmetic rounds to float32 as TensorFlow's does,
// since an overlap that lands on the threshold decides whether a box survives.

const single = Math.fround;

export interface Detection {
  readonly box: number;
  score: number;
}

interface Candidate extends Detection {
  /** How many of the chosen boxes it has been compared with. */
  compared: number;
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

/** The intersection over union of the boxes that start at two offsets. Their corners may come in either order. */
export function overlapOf(edges: ArrayLike<number>, a: number, b: number): number {
  let [areaOfA, areaOfB, shared] = [1, 1, 1];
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

const outranks = (a: Detection, b: Detection): boolean => a.score > b.score || (a.score === b.score && a.box < b.box);

/** Restores a binary heap, best first, in which only the item at `from` may be too high. */
function sink(heap: Candidate[], from: number): void {
  for (let parent = from, child = 2 * from + 1; child < heap.length; parent = child, child = 2 * child + 1) {
    if (child + 1 < heap.length && outranks(heap[child + 1], heap[child])) child++;
    if (!outranks(heap[child], heap[parent])) return;
    [heap[parent], heap[child]] = [heap[child], heap[parent]];
  }
}

/** Chooses among `count` boxes, best first. */
export function suppress(
  count: number,
  scoreOf: (box: number) => number,
  overlap: (a: number, b: number) => number,
  { most, iouThreshold, scoreThreshold, sigma, round }: Suppression,
): Detection[] {
  const heap: Candidate[] = [];
  for (let box = 0; box < count; box++) {
    if (scoreOf(box) > scoreThreshold) heap.push({ box, score: scoreOf(box), compared: 0 });
  }
  for (let at = heap.length >> 1; at >= 0; at--) sink(heap, at);

  const chosen: Detection[] = [];
  const decay = round(-0.5 / sigma);
  /** Applies the boxes that were chosen since it was last looked at, and tells whether it is still a candidate. */
  const survives = (candidate: Candidate): boolean => {
    for (let at = chosen.length - 1; at >= candidate.compared; at--) {
      const iou = overlap(candidate.box, chosen[at].box);
      if (sigma > 0) candidate.score = round(candidate.score * round(Math.exp(single(single(decay * iou) * iou))));
      if (sigma > 0 ? !(candidate.score > scoreThreshold) : iou > iouThreshold) return false;
    }
    candidate.compared = chosen.length;
    return true;
  };

  while (chosen.length < most && heap.length > 0) {
    const [best] = heap;
    const { score } = best;
    const isAlive = survives(best);
    if (isAlive && best.score === score) chosen.push(best);
    if (!isAlive || best.score === score) {
      heap[0] = heap[heap.length - 1];
      heap.pop();
    }
    sink(heap, 0);
  }
  return chosen;
}
