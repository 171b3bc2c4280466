// The TensorBoard logs of `fit`.

import { createSummaryWriter, type SummaryWriter } from "../../formats/summary/api.ts";
import { joinPath } from "../../io/paths.ts";
import type { EpochReport, Scores } from "./reports.ts";
import { numericScores } from "./tally.ts";

function record(writer: SummaryWriter, prefix: string, scores: Scores, step: number): void {
  for (const [name, value] of numericScores(scores)) writer.scalar(`${prefix}_${name}`, value, step);
}

/** The folders and the names of the curves are those of Keras, so that its runs and ours share their charts. */
export class FitLogs {
  private constructor(
    private readonly training: SummaryWriter,
    private readonly validation: SummaryWriter | undefined,
    private stepsTaken: number,
  ) {}

  static async open(folder: string | URL, validates: boolean, stepsTaken: number): Promise<FitLogs> {
    const training = await createSummaryWriter(joinPath(folder, "train"));
    const validation = validates ? await createSummaryWriter(joinPath(folder, "validation")) : undefined;
    return new FitLogs(training, validation, stepsTaken);
  }

  addStep(scores: Scores): void {
    record(this.training, "batch", scores, this.stepsTaken++);
  }

  addEpoch({ position, scores, validation }: EpochReport): void {
    record(this.training, "epoch", scores, position.epoch - 1);
    if (this.validation && validation) record(this.validation, "epoch", validation, position.epoch - 1);
  }

  async flush(): Promise<void> {
    await Promise.all([this.training.flush(), this.validation?.flush()]);
  }
}
