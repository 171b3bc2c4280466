// What `for await` can walk.

/** Strings and typed arrays are too. */
export const isAnyIterable = (value: unknown): boolean =>
  Symbol.iterator in Object(value) || Symbol.asyncIterator in Object(value);
