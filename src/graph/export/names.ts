// Names in a saved graph. A traced graph may use any text, but TensorFlow accepts few characters.

/** Hands out names that are valid for nodes, arguments and functions alike, each only once. */
export class UniqueNames {
  /** How many times each name has been asked for again. */
  private readonly repeats = new Map<string, number>();

  take(wanted: string): string {
    const plain = wanted.toLowerCase().replace(/[^a-z0-9]+/g, "_");
    return this.takeValid(/^[a-z]/.test(plain) ? plain : `n${plain}`);
  }

  /** A node's name may also have capitals, slashes and the like, so more of it is kept. */
  takeForNode(wanted: string): string {
    const plain = wanted.replace(/[^\w./-]+/g, "_");
    return this.takeValid(/^[a-z\d.]/i.test(plain) ? plain : `n${plain}`);
  }

  private takeValid(base: string): string {
    let name = base;
    while (this.repeats.has(name)) {
      const count = (this.repeats.get(base) ?? 0) + 1;
      this.repeats.set(base, count);
      name = `${base}_${count}`;
    }
    this.repeats.set(name, 0);
    return name;
  }
}
