// TensorFlow 1's table and queue ops take a reference to a string, which a function cannot hold. Their second versions
// differ only in taking a resource, so those stand for them both on import and on export.

import { findOp, type Op } from "../core/op.ts";

const OLD_RESOURCE_OP = /^(HashTable|Mutable\w*HashTable|LookupTable|InitializeTable|FIFOQueue|Queue)/;

export function successorOf(name: string): Op | undefined {
  return OLD_RESOURCE_OP.test(name) ? findOp(`${name}V2`) : undefined;
}
