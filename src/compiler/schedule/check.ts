// A check has kernels find the first element that an op must refuse. Its message has gaps for what they find.

import type { DType } from "../../core/dtype.ts";
import { type ErrorCode, MillraceError } from "../../core/errors.ts";
import { coordinatesOf, MAX_ELEMENTS, type Shape } from "../../core/shape.ts";
import { isOpen } from "../../core/size.ts";

interface Gap {
  readonly shows: "element" | "coordinates" | "lastCoordinate";
  /** What to say in place of each number that it can show. */
  readonly names?: readonly (string | number)[];
}

export type CheckMessage = readonly (string | Gap)[];

export const ELEMENT: Gap = { shows: "element" };
export const AT: Gap = { shows: "coordinates" };

/** A tag for templates, as in: saying`indices[${AT}] = ${ELEMENT} is not in [0, ${size}).` */
export function saying(texts: TemplateStringsArray, ...values: (string | number | bigint | Gap)[]): CheckMessage {
  const parts = values.map((value) => (typeof value === "object" && !isOpen(value) ? value : String(value)));
  return texts.flatMap((text, at) => (at < parts.length ? [text, parts[at]] : [text]));
}

/** The position that a check finds if every element passes. */
export const NO_FAILURE = MAX_ELEMENTS;

/** `Result` names a result: it is a primitive until a schedule gives it a slot. */
export interface Check<Result> {
  /** An int32: that of the first element to fail. */
  readonly position: Result;
  readonly element: Result;
  /** Of the value that is checked. */
  readonly dtype: DType;
  readonly shape: Shape;
  readonly code: ErrorCode;
  readonly message: CheckMessage;
}

export function failureOf(check: Check<unknown>, position: number, element: number | bigint): MillraceError {
  const coordinates = coordinatesOf(position, check.shape);
  const found = { element, coordinates, lastCoordinate: coordinates.at(-1) };
  const fill = ({ shows, names }: Gap): unknown => names?.[Number(found[shows])] ?? found[shows];
  const parts = check.message.map((part) => (typeof part === "string" ? part : String(fill(part))));
  return new MillraceError(check.code, parts.join(""));
}
