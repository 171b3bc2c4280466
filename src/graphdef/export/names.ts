// Names in a saved graph. A traced graph may use any text, but TensorFlow accepts few characters.

import { UniqueNames } from "../../core/unique-names.ts";

/** Hands out names that are valid for nodes, arguments and functions alike, each only once. */
export class SavedNames {
  private readonly names = new UniqueNames();

  take(wanted: string): string {
    const plain = wanted.toLowerCase().replace(/[^a-z0-9]+/g, "_");
    return this.names.take(/^[a-z]/.test(plain) ? plain : `n${plain}`);
  }

  /** A node's name may also have capitals, slashes and the like, so more of it is kept. */
  takeForNode(wanted: string): string {
    const plain = wanted.replace(/[^\w./-]+/g, "_");
    return this.names.take(/^[a-z\d.]/i.test(plain) ? plain : `n${plain}`);
  }
}
