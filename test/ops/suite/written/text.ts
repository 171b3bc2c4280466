import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { bool, call, float32, int64, text, type WrittenCall } from "./build.ts";

/** A length-delimited protobuf field. Example and SequenceExample are made of nothing else. */
function field(number: number, ...contents: (Uint8Array | string)[]): Uint8Array {
  const bytes = Buffer.concat(contents.map((part) => Buffer.from(part)));
  return new BinaryWriter().tag(number, WireType.LengthDelimited).bytes(bytes).finish();
}

const entry = (key: string, ...value: Uint8Array[]) => field(1, field(1, key), field(2, ...value));
const words = (...values: string[]) => field(1, ...values.map((value) => field(1, value)));
const smallIntegers = (...values: number[]) => field(3, field(1, Uint8Array.from(values)));

const example = field(1, entry("tags", words("red", "round")), entry("size", smallIntegers(3, 4)));
const steps = field(2, entry("steps", field(1, smallIntegers(1, 2)), field(1, smallIntegers(5, 6))));
const sequenceExample = Uint8Array.from([...example, ...steps]);
const noKeys = text([]);
const features = { sparse_types: ["string"], Tdense: ["int64", "float32"], dense_shapes: [[2], []] };
const defaults = [int64([0, 0]), float32(1.5)];

export const TEXT_CALLS: WrittenCall[] = [
  call("ParseExample", [text([example, ""]), noKeys, text("tags"), text("size"), text("weight"), ...defaults], {
    ...features,
    Nsparse: 1,
    Ndense: 2,
  }),
  call("ParseSingleExample", [text(example), ...defaults], {
    ...features,
    num_sparse: 1,
    sparse_keys: ["tags"],
    dense_keys: ["size", "weight"],
  }),
  call(
    "ParseSequenceExampleV2",
    [text([sequenceExample]), noKeys, text(["tags"]), noKeys, noKeys, noKeys, text(["steps"]), noKeys, bool([false])],
    {
      Ncontext_sparse: 1,
      context_sparse_types: ["string"],
      Nfeature_list_dense: 1,
      feature_list_dense_types: ["int64"],
      feature_list_dense_shapes: [[2]],
    },
  ),
];
