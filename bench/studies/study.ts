// A study compares Millrace with itself, or watches it at work. It takes no turns with the peers.

export interface Finding {
  readonly measure: string;
  readonly figure: string;
}

export interface Study {
  readonly name: string;
  run(rounds: number): Promise<Finding[]>;
}

export const median = (values: readonly number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1];
