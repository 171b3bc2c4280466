// The progress bar where there is no terminal: none.

export interface ProgressBar {
  update(done: number, status: string): void;
  stop(): void;
}

/** Shows a bar if there is a terminal. `total` is undefined if it is not known; `done` counts the steps before a resumption. */
export function openProgressBar(_title: string, _total: number | undefined, _done: number): ProgressBar | undefined {
  return undefined;
}
