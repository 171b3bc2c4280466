// Work is sent to the GPU without waiting for it, so whether it succeeded is known only later. Until then its results,
// and all that is computed from them, carry a doubt, which whoever reads them waits for.

export class Doubt {
  state: "open" | "cleared" | "confirmed" = "open";

  /** @param outcome Rejects with the error that readers are to get. It is no fault if nobody reads. */
  constructor(readonly outcome: Promise<unknown>) {
    outcome.then(
      () => {
        this.state = "cleared";
      },
      () => {
        this.state = "confirmed";
      },
    );
  }
}

/** Collects the doubts that one run meets into a single one. */
export class Doubts {
  private readonly met = new Set<Doubt>();
  private joined: Doubt | undefined = undefined;

  /** @returns A doubt that covers all so far. */
  add(doubt: Doubt | undefined): Doubt | undefined {
    if (!doubt || doubt.state === "cleared" || this.met.has(doubt)) return this.joined;
    this.joined = this.joined ? new Doubt(inOrder(this.joined, doubt)) : doubt;
    this.met.add(doubt).add(this.joined);
    return this.joined;
  }
}

/** Of two failures, the earlier is reported, since it may have caused the later. */
const inOrder = (earlier: Doubt, later: Doubt): Promise<unknown> => earlier.outcome.then(() => later.outcome);
