// What may be given where a function, written for tensors, has them in its parameters.

import type { Literal } from "./literal.ts";
import type { Tensor } from "./tensor.ts";
import type { Variable } from "./variable.ts";

/** False of a function, and of an instance that has private members. */
type IsOpen<Value> = { [Key in keyof Value]: Value[Key] } extends Value ? true : false;

/** The same arrays and objects, with `Leaf` in place of each tensor. */
export type WithLeaves<Nest, Leaf> = Nest extends Tensor
  ? Leaf
  : Nest extends Literal
    ? Nest
    : IsOpen<Nest> extends true
      ? { readonly [Key in keyof Nest]: WithLeaves<Nest[Key], Leaf> }
      : Nest;

/** A nest of tensors, in which any may be a variable. */
export type TensorInput<Nest> = Nest | WithLeaves<Nest, Tensor | Variable>;

/** A function's parameters, with `Leaf` in place of each tensor. */
export type ArgumentsWith<Args extends unknown[], Leaf> = { [At in keyof Args]: Args[At] | WithLeaves<Args[At], Leaf> };

/** A list in which each variable has been read. */
export type AfterReading<List> = { -readonly [At in keyof List]: List[At] extends Variable ? Tensor : List[At] };
