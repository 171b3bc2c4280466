// The progress bar where there is no terminal: none.

export interface ProgressBar {
  update(done: number, status: string): void;
  stop(): void;
}

/** Shows a bar if there is a terminal. `total` is undefined if the number of steps is not known. */
export function openProgressBar(_title: string, _total: number | undefined): ProgressBar | undefined {
  return undefined;
}
