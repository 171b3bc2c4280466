// A class that declared this method itself could not be dropped by bundlers, which take the computed key for a side effect.

/** `console.log` shows it as its `toString()`. */
export abstract class Printable {
  /** @internal */
  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return this.toString();
  }
}
