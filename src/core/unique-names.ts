/** Hands out each name only once. One that is asked for again gets a number: "a", "a_1", "a_2". */
export class UniqueNames {
  /** The last number that each name was given, so that many equal names take linear time. */
  private readonly lastNumbers = new Map<string, number>();

  take(wanted: string): string {
    let name = wanted;
    while (this.lastNumbers.has(name)) {
      const number = (this.lastNumbers.get(wanted) ?? 0) + 1;
      this.lastNumbers.set(wanted, number);
      name = `${wanted}_${number}`;
    }
    this.lastNumbers.set(name, 0);
    return name;
  }
}
