// The methods of resizing that users can name.

import { invalidArgument } from "../../core/errors.ts";
import { is } from "../../core/rules.ts";

/** How `resize` samples. */
export type ResizeMethod =
  "bilinear" | "nearest" | "bicubic" | "area" | "lanczos3" | "lanczos5" | "gaussian" | "mitchellcubic";

/** For `resize`. */
export interface ResizeOptions {
  /** "bilinear" by default. */
  method?: ResizeMethod;
  /** Whether the filter widens when the image shrinks. That of "area" always does, and "nearest" has none. */
  antialias?: boolean;
}

/** @internal The op that is made for a method, and the method's kernel in ScaleAndTranslate. */
export const RESIZERS: Record<ResizeMethod, { op?: string; kernel?: string }> = {
  bilinear: { op: "ResizeBilinear", kernel: "triangle" },
  nearest: { op: "ResizeNearestNeighbor" },
  bicubic: { op: "ResizeBicubic", kernel: "keyscubic" },
  area: { op: "ResizeArea" },
  lanczos3: { kernel: "lanczos3" },
  lanczos5: { kernel: "lanczos5" },
  gaussian: { kernel: "gaussian" },
  mitchellcubic: { kernel: "mitchellcubic" },
};

/** @internal */
export const RESIZE_RULES = { method: is.oneOf(Object.keys(RESIZERS)), antialias: is.flag };

/** @internal Fills in the defaults of options that keep the rules. */
export function checkResizing(caller: string, options: ResizeOptions): Required<ResizeOptions> {
  const { method = "bilinear", antialias = false } = options;
  if (antialias && method === "nearest") throw invalidArgument(`${caller}: "nearest" cannot antialias. "area" does.`);
  return { method, antialias };
}
