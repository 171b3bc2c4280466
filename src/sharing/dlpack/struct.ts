// DLPack's DLManagedTensor, as it lies in the memory of a 64-bit little-endian machine.

import { type ForeignMemory, HOLD_BYTES } from "../../backends/cpu/native/foreign-memory.ts";
import { times } from "../../core/arrays.ts";
import {
  ALL_DTYPES,
  bytesPerElement,
  type DType,
  holdsObjects,
  isComplex,
  isFloat,
  isSignedInteger,
} from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { elementCount, MAX_ELEMENTS, MAX_RANK, type Shape, stridesOf } from "../../core/shape.ts";

const FIELD = {
  data: 0,
  deviceType: 8,
  deviceId: 12,
  rank: 16,
  typeCode: 20,
  bits: 21,
  lanes: 22,
  shape: 24,
  strides: 32,
  byteOffset: 40,
  managerContext: 48,
  deleter: 56,
} as const;
const STRUCT_BYTES = 64;

const TYPE_CODE = { int: 0, uint: 1, float: 2, bfloat: 4, complex: 5, bool: 6 } as const;
const CPU_DEVICE = 1;

/** Compact, row-major elements in this process's memory. */
export interface SharedElements {
  readonly address: number;
  readonly dtype: DType;
  readonly shape: Shape;
}

function typeCodeOf(dtype: DType): number {
  if (dtype === "bool") return TYPE_CODE.bool;
  if (dtype === "bfloat16") return TYPE_CODE.bfloat;
  if (isComplex(dtype)) return TYPE_CODE.complex;
  if (isFloat(dtype)) return TYPE_CODE.float;
  return isSignedInteger(dtype) ? TYPE_CODE.int : TYPE_CODE.uint;
}

/** The bytes that the sizes and the strides take. */
export const axesBytes = (shape: Shape): number => 2 * 8 * shape.length;

/** Writes it at the start of a hold, whose release is its deleter. The sizes and the strides follow the hold. */
export function writeStruct(memory: ForeignMemory, hold: number, elements: SharedElements, deviceId: number): void {
  const { address, dtype, shape } = elements;
  const axes = hold + HOLD_BYTES;
  const struct = new DataView(new ArrayBuffer(STRUCT_BYTES));
  const setAddress = (field: number, value: number): void => struct.setBigUint64(field, BigInt(value), true);
  setAddress(FIELD.data, address);
  struct.setInt32(FIELD.deviceType, CPU_DEVICE, true);
  struct.setInt32(FIELD.deviceId, deviceId, true);
  struct.setInt32(FIELD.rank, shape.length, true);
  struct.setUint8(FIELD.typeCode, typeCodeOf(dtype));
  struct.setUint8(FIELD.bits, 8 * bytesPerElement(dtype));
  struct.setUint16(FIELD.lanes, 1, true);
  setAddress(FIELD.shape, axes);
  setAddress(FIELD.strides, axes + 8 * shape.length);
  setAddress(FIELD.managerContext, hold);
  setAddress(FIELD.deleter, memory.functions.release);
  memory.write(hold, new Uint8Array(struct.buffer));
  // Only an empty tensor can have strides that overflow, and there they mean nothing.
  const strides = stridesOf(shape).map((stride) => (Number.isSafeInteger(stride) ? stride : 0));
  memory.write(axes, BigInt64Array.from([...shape, ...strides], BigInt));
}

/** Catches the wild addresses that can be caught. One that is mapped is taken on trust. */
export function requireMapped(memory: ForeignMemory, what: string, address: number, byteLength: number): void {
  if (byteLength === 0 || (Number.isSafeInteger(address) && memory.isMapped(address, byteLength))) return;
  throw invalidArgument(`${what} at 0x${address.toString(16)} (${byteLength} bytes) is not in this process's memory.`);
}

function readChecked(memory: ForeignMemory, what: string, address: number, byteLength: number): DataView {
  requireMapped(memory, what, address, byteLength);
  return memory.read(address, byteLength);
}

const readStruct = (memory: ForeignMemory, address: number): DataView =>
  readChecked(memory, "the DLManagedTensor", address, STRUCT_BYTES);

const addressIn = (struct: DataView, field: number): number => Number(struct.getBigUint64(field, true));

/** The address of the producer's deleter, or 0 if it has none. */
export function readDeleter(memory: ForeignMemory, address: number): number {
  return addressIn(readStruct(memory, address), FIELD.deleter);
}

function dtypeIn(struct: DataView): DType {
  const [code, bits] = [struct.getUint8(FIELD.typeCode), struct.getUint8(FIELD.bits)];
  const lanes = struct.getUint16(FIELD.lanes, true);
  if (lanes !== 1) throw invalidArgument(`the elements have ${lanes} lanes, but must have 1.`);
  const dtype = ALL_DTYPES.find(
    (one) => !holdsObjects(one) && typeCodeOf(one) === code && 8 * bytesPerElement(one) === bits,
  );
  if (!dtype) throw invalidArgument(`no dtype has DLPack's type code ${code} and ${bits} bits.`);
  return dtype;
}

function checkedShape(sizes: readonly bigint[]): Shape {
  const shape = sizes.map(Number);
  const shown = `[${sizes.join(", ")}]`;
  if (shape.some((size) => size < 0)) throw invalidArgument(`the shape ${shown} has a negative size.`);
  if (!shape.every(Number.isSafeInteger) || elementCount(shape) > MAX_ELEMENTS) {
    throw invalidArgument(`the shape ${shown} is too large: the limit is ${MAX_ELEMENTS} elements.`);
  }
  return shape;
}

function requireCompact(shape: Shape, strides: readonly bigint[]): void {
  const compact = stridesOf(shape);
  if (shape.every((size, axis) => size === 1 || Number(strides[axis]) === compact[axis])) return;
  throw invalidArgument(
    `the strides are [${strides.join(", ")}], but the shape [${shape.join(", ")}] needs the compact, row-major ` +
      `[${compact.join(", ")}]. Have the producer make the tensor contiguous.`,
  );
}

export function readElementsOf(memory: ForeignMemory, address: number): SharedElements {
  const struct = readStruct(memory, address);
  const deviceType = struct.getInt32(FIELD.deviceType, true);
  if (deviceType !== CPU_DEVICE) {
    throw invalidArgument(`the tensor is on DLPack's device type ${deviceType}, but must be on the CPU, which is 1.`);
  }
  const dtype = dtypeIn(struct);
  const byteOffset = struct.getBigUint64(FIELD.byteOffset, true);
  if (byteOffset !== 0n) throw invalidArgument(`the byte offset is ${byteOffset}, but must be 0.`);
  const rank = struct.getInt32(FIELD.rank, true);
  if (rank < 0 || rank > MAX_RANK) throw invalidArgument(`the rank is ${rank}, but must be from 0 to ${MAX_RANK}.`);

  const readAxes = (field: "shape" | "strides"): bigint[] => {
    const words = readChecked(memory, `the ${field} array`, addressIn(struct, FIELD[field]), 8 * rank);
    return times(rank, (axis) => words.getBigInt64(8 * axis, true));
  };
  const shape = checkedShape(readAxes("shape"));
  if (addressIn(struct, FIELD.strides) !== 0 && elementCount(shape) > 0) requireCompact(shape, readAxes("strides"));
  return { address: addressIn(struct, FIELD.data), dtype, shape };
}
