// StringFormat: tensors written into a template, in the layout of TensorFlow's printed summaries.

import { product } from "../../core/arrays.ts";
import { holdsObjects, isComplex, isFloat } from "../../core/dtype.ts";
import { byteKey, encodeText, fromByteKey } from "../../core/elements.ts";
import { invalidArgument } from "../../core/errors.ts";
import { claimHeap } from "../../core/js-heap.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp, listOf } from "../../runtime/define-op.ts";
import type { HostTensor } from "../../runtime/host.ts";
import { checkByteCount, joinBytes } from "./bytes.ts";
import { formatFloat } from "./printf.ts";

const ESCAPES: Record<string, string> = { "\n": "n", "\r": "r", "\t": "t", '"': '"', "'": "'", "\\": "\\" };

/** Text is put together from pieces, each of which is an object until the text is read. */
const HEAP_PER_ESCAPE = 64;
const HEAP_PER_ITEM = 160;

function quoted(bytes: Uint8Array): string {
  claimHeap(bytes.length * HEAP_PER_ESCAPE);
  const escaped = byteKey(bytes).replace(
    /[^ -~\x80-\xff]|["'\\]/g,
    (character) => `\\${ESCAPES[character] ?? character.charCodeAt(0).toString(8).padStart(3, "0")}`,
  );
  return `"${escaped}"`;
}

/** A short form if that reads back as the same number, and otherwise one with digits enough for any. */
function floatText(x: number, isDouble: boolean): string {
  const withDigits = (precision: number) => formatFloat(x, { notation: "shortest", precision, flag: "", width: 0 });
  const short = withDigits(isDouble ? 15 : 6);
  return (isDouble ? Number(short) : Math.fround(Number(short))) === x ? short : withDigits(isDouble ? 17 : 9);
}

function elementText(x: HostTensor, at: number): string {
  if (x.dtype === "string") return quoted(x.strings[at]);
  if (isComplex(x.dtype) || holdsObjects(x.dtype)) return "?";
  return isFloat(x.dtype) ? floatText(x.numbers[at], x.dtype === "float64") : String(x.data[at]);
}

/** Shows `edge` items at each end of each axis. */
function summary(x: HostTensor, edge: number): string {
  checkByteCount(product(x.shape.map((size) => Math.max(Math.min(size, 2 * edge), 1))) * 2);
  const block = (axis: number, position: number): string => {
    claimHeap(HEAP_PER_ITEM);
    if (axis === x.rank) return elementText(x, position);
    const size = x.shape[axis];
    const gap = axis === x.rank - 1 ? " " : "\n".repeat(x.rank - axis - 1) + " ".repeat(axis + 1);
    const item = (index: number): string => (index > 0 ? gap : "") + block(axis + 1, position * size + index);
    let text = "[";
    for (let index = 0; index < Math.min(edge, size); index++) text += item(index);
    if (size > 2 * edge) text += `${gap}...`;
    for (let index = Math.max(edge, size - edge); index < size; index++) text += item(index);
    return `${text}]`;
  };
  return block(0, 0);
}

defineOp("StringFormat", {
  inputs: { inputs: listOf("T") },
  outputs: { output: "string" },
  attrs: { T: attr.types(), template: attr.string("%s"), placeholder: attr.string("%s"), summarize: attr.int(3) },
  shape: ({ inputs }, { template, placeholder }) => {
    const places = template.split(placeholder).length - 1;
    if (places !== inputs.length) {
      throw invalidArgument(`the template has ${places} placeholders, but there are ${inputs.length} inputs.`);
    }
    return [];
  },
  host: ({ inputs }, { template, placeholder, summarize }) => {
    const [start, ...rest] = template.split(placeholder).map(encodeText);
    const filled = inputs.flatMap((x, at) => [fromByteKey(summary(x, summarize < 0 ? x.size : summarize)), rest[at]]);
    return { shape: [], data: [joinBytes([start, ...filled])] };
  },
  grad: null,
});
