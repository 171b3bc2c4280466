// Ways to describe the calls of a class, each as `[name, function, arguments]`.

import * as tf from "millrace";
import * as distribute from "millrace/distribute";
import * as nn from "millrace/nn";
import { namesIn, samples } from "./calls.ts";

const { nothing } = samples;

/** Calls of a class's methods, each on a fresh instance. */
export const methodsOf = (className, make, rows) =>
  rows.flatMap(([names, ...args]) =>
    namesIn(names).map((name) => [`${className}#${name}`, (...given) => make()[name](...given), args]),
  );

/** Some options are looked at only when the instance is used. */
export const construction = (className, args, use = nothing) => {
  const [entry, name] = className.split(".");
  return [className, (...given) => use(new { tf, nn, distribute }[entry][name](...given)), args];
};

export const layer = (name, input, ...args) => construction(`nn.${name}`, args, (made) => made.call(input));
