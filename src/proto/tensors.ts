// Tensors, shapes and dtypes to and from their protobuf messages.

import { create } from "@bufbuild/protobuf";
import { mapItems, times } from "../core/arrays.ts";
import { rootInterpreter } from "../core/dispatch.ts";
import { bytesPerElement, type DType, dtypeCode, dtypeFromCode, holdsObjects, isComplex } from "../core/dtype.ts";
import { viewOf } from "../core/elements.ts";
import { invalidArgument, resourceExhausted, unimplemented } from "../core/errors.ts";
import { claimItems, STRING_BYTES } from "../core/js-heap.ts";
import { requireRoomForObjects } from "../core/limits.ts";
import { fromBytes, fromElements } from "../core/literal.ts";
import {
  checkConcreteShape,
  checkSizes,
  elementCount,
  isKnown,
  type Shape,
  showShape,
  UNKNOWN,
} from "../core/shape.ts";
import type { Tensor } from "../core/tensor.ts";
import {
  DataType,
  type TensorProto,
  TensorProtoSchema,
  type TensorShapeProto,
  TensorShapeProtoSchema,
} from "./tensor_pb.ts";

export const MOST_PROTOBUF_BYTES = 2 ** 31 - 1;

/** What TensorFlow 1 adds to the number of a dtype to mark a reference to a variable. */
const REFERENCE_OFFSET = 100;

/** A reference dtype gives the dtype that it refers to. */
export function dtypeFromProto(code: number): DType {
  const dtype = dtypeFromCode(code > REFERENCE_OFFSET ? code - REFERENCE_OFFSET : code);
  if (dtype) return dtype;
  if (code === DataType.DT_INVALID) throw invalidArgument("a dtype is missing.");
  throw unimplemented(`dtype ${DataType[code] ?? code} is not supported.`);
}

/** An absent message is the shape of a scalar. Null is unknown rank. */
export function shapeFromProto(proto: TensorShapeProto | undefined): Shape | null {
  if (proto?.unknownRank) return null;
  return checkSizes((proto?.dim ?? []).map(({ size }) => (size === -1n ? UNKNOWN : Number(size))));
}

export function concreteShapeFromProto(proto: TensorShapeProto | undefined): Shape {
  const shape = shapeFromProto(proto);
  if (!shape) throw invalidArgument("a stored tensor has a shape of unknown rank.");
  return checkConcreteShape(shape);
}

export function shapeToProto(shape: Shape | null): TensorShapeProto {
  const dim = shape?.map((size) => ({ size: isKnown(size) ? BigInt(size) : -1n }));
  return create(TensorShapeProtoSchema, { dim, unknownRank: !shape });
}

function listedValues(proto: TensorProto, dtype: DType): readonly (number | bigint | boolean)[] {
  const lists: Partial<Record<DType, readonly (number | bigint | boolean)[]>> = {
    float16: proto.halfVal,
    bfloat16: proto.halfVal,
    float32: proto.floatVal,
    float64: proto.doubleVal,
    complex64: proto.scomplexVal,
    complex128: proto.dcomplexVal,
    int64: proto.int64Val,
    uint32: proto.uint32Val,
    uint64: proto.uint64Val,
    bool: proto.boolVal,
  };
  return lists[dtype] ?? proto.intVal;
}

/** How many elements a tensor without `tensor_content` gives one by one. */
export function listedCount(proto: TensorProto): number {
  const dtype = dtypeFromProto(proto.dtype);
  if (dtype === "string") return proto.stringVal.length;
  return Math.floor(listedValues(proto, dtype).length / (isComplex(dtype) ? 2 : 1));
}

/** Values beyond the shape are ignored, the last one fills what is left, and none at all means zeros. */
function fromList(proto: TensorProto, dtype: DType, shape: Shape): Tensor {
  const values = listedValues(proto, dtype);
  const parts = isComplex(dtype) ? 2 : 1;
  const tensor = rootInterpreter().allocate(dtype, shape);
  const view = viewOf(tensor.storage, dtype) as Float64Array;
  const given = Math.min(view.length, values.length - (values.length % parts));
  for (let position = 0; position < given; position++) view[position] = values[position] as number;
  if (given === 0) tensor.storage.bytes().fill(0);
  else if (parts === 1) view.fill(view[given - 1], given);
  else for (let position = given; position < view.length; position++) view[position] = view[position - parts];
  return tensor;
}

/** `tensor_content` holds strings as one varint length for each, and then all of their bytes. */
function unpackStrings(content: Uint8Array, count: number): Uint8Array[] {
  let offset = 0;
  const lengths = times(Math.min(count, content.length), () => {
    let length = 0;
    for (let scale = 1; offset < content.length; scale *= 128) {
      length += (content[offset] & 127) * scale;
      if (content[offset++] < 128) return length;
    }
    return Number.NaN;
  });
  claimItems(lengths.length, STRING_BYTES);
  const strings = mapItems(lengths, (length) => {
    offset += length;
    return content.slice(offset - length, offset);
  });
  if (strings.length === count && offset === content.length) return strings;
  throw invalidArgument(`${content.length} bytes of tensor_content do not hold ${count} strings.`);
}

function stringsOf({ tensorContent, stringVal }: TensorProto, count: number): Uint8Array[] {
  requireRoomForObjects(count);
  if (tensorContent.length > 0) return unpackStrings(tensorContent, count);
  const last = stringVal.at(-1) ?? new Uint8Array();
  return times(count, (position) => stringVal[position] ?? last);
}

export function tensorFromProto(proto: TensorProto): Tensor {
  const dtype = dtypeFromProto(proto.dtype);
  const shape = concreteShapeFromProto(proto.tensorShape);
  const count = elementCount(shape);
  if (dtype === "string") return fromElements(dtype, shape, stringsOf(proto, count));
  if (holdsObjects(dtype)) throw unimplemented(`a stored ${dtype} tensor cannot be read.`);
  const { length } = proto.tensorContent;
  if (length === 0) return fromList(proto, dtype, shape);
  if (length !== count * bytesPerElement(dtype)) {
    throw invalidArgument(`${length} bytes of tensor_content do not make a tensor of ${dtype} ${showShape(shape)}.`);
  }
  return fromBytes(proto.tensorContent, { dtype, shape });
}

export function tensorToProto(tensor: Tensor): TensorProto {
  const { dtype, storage } = tensor;
  const header = { dtype: dtypeCode(dtype), tensorShape: shapeToProto(tensor.sizes) };
  if (dtype === "string") return create(TensorProtoSchema, { ...header, stringVal: storage.objects as Uint8Array[] });
  if (holdsObjects(dtype)) throw unimplemented(`a ${dtype} tensor cannot be stored.`);
  if (storage.byteLength > MOST_PROTOBUF_BYTES) {
    throw resourceExhausted(
      `a tensor of ${dtype} ${showShape(tensor.sizes)} is over the 2 GiB that a message can hold.`,
    );
  }
  return create(TensorProtoSchema, { ...header, tensorContent: storage.bytes().slice() });
}
