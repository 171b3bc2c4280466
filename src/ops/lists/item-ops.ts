// The ops that make lists, and those that work on one element at a time.

import { call, dispatch } from "../../core/dispatch.ts";
import { INDICES } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { mergeShapes, UNKNOWN } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { shapeOf, zerosLike } from "../gradient-support.ts";
import {
  contentsOf,
  declaredShape,
  ELEMENT_ATTRS,
  elementType,
  erases,
  erasing,
  getItem,
  handleType,
  knownCount,
  resizedLike,
  SHAPED_ATTRS,
} from "./calls.ts";
import { contentsWith, typeOfOperand } from "./contents.ts";
import { encodeShape, rowsOf, scalarIn, shapeIn, tensorOfNumbers } from "./elements.ts";
import { TensorList } from "./tensor-list.ts";
import { finished, heldByVariant, tensorOfObjects, variantsIn } from "./variant.ts";

defineOp("EmptyTensorList", {
  inputs: { element_shape: "shape_type", max_num_elements: "int32" },
  outputs: { handle: "variant" },
  attrs: SHAPED_ATTRS,
  shape: ({ element_shape }, { element_dtype: dtype }) =>
    handleType({ dtype, shape: declaredShape(element_shape), isBlank: true }),
  task: ({ element_shape, max_num_elements }, { element_dtype }) => {
    const capacity = scalarIn("max_num_elements", max_num_elements);
    return finished(TensorList.blank(element_dtype, shapeIn(element_shape), 0, capacity).toTensor());
  },
  grad: null,
});

defineOp("TensorListReserve", {
  inputs: { element_shape: "shape_type", num_elements: "int32" },
  outputs: { handle: "variant" },
  attrs: SHAPED_ATTRS,
  shape: ({ element_shape, num_elements }, { element_dtype: dtype }) =>
    handleType({ dtype, shape: declaredShape(element_shape), isBlank: true, length: knownCount(num_elements) }),
  task: ({ element_shape, num_elements }, { element_dtype }) => {
    const length = scalarIn("num_elements", num_elements);
    return finished(TensorList.blank(element_dtype, shapeIn(element_shape), length).toTensor());
  },
  grad: null,
});

defineOp("TensorListLength", {
  inputs: { input_handle: "variant" },
  outputs: { length: "int32" },
  shape: () => [],
  foldSizes: ({ input_handle }) => [contentsOf(input_handle)?.length ?? UNKNOWN],
  task: ({ input_handle }) => finished(tensorOfNumbers("int32", [], [TensorList.in(input_handle).length])),
  grad: null,
});

defineOp("TensorListElementShape", {
  inputs: { input_handle: "variant" },
  outputs: { element_shape: "shape_type" },
  attrs: { shape_type: attr.type(INDICES) },
  shape: () => null,
  task: ({ input_handle }, { shape_type }) => {
    const { shape } = TensorList.in(input_handle).declared;
    return finished(tensorOfNumbers(shape_type, shape ? [shape.length] : [], [encodeShape(shape)].flat()));
  },
  grad: null,
});

defineOp("TensorListResize", {
  inputs: { input_handle: "variant", size: "int32" },
  outputs: { output_handle: "variant" },
  shape: ({ input_handle: { contents }, size }) => handleType(contents && { ...contents, length: knownCount(size) }),
  task: ({ input_handle, size }) => finished(TensorList.in(input_handle).resized(scalarIn("size", size)).toTensor()),
  grad: (dy, { input_handle }) => ({
    input_handle: call("AddN", [zerosLike(input_handle), resizedLike(dy, input_handle)]),
  }),
});

defineOp("TensorListPushBack", {
  inputs: { input_handle: "variant", tensor: "element_dtype" },
  outputs: { output_handle: "variant" },
  attrs: ELEMENT_ATTRS,
  shape: ({ input_handle, tensor }) => handleType(contentsWith(input_handle.contents, typeOfOperand(tensor))),
  task: ({ input_handle, tensor }) => finished(TensorList.in(input_handle).pushed(heldByVariant(tensor)).toTensor()),
  grad: (dy, { tensor }) => {
    const [rest, last] = dispatch("TensorListPopBack", [dy, shapeOf(tensor)], { element_dtype: tensor.dtype });
    return { input_handle: rest, tensor: last };
  },
});

defineOp("TensorListPopBack", {
  inputs: { input_handle: "variant", element_shape: "int32" },
  outputs: { output_handle: "variant", tensor: "element_dtype" },
  attrs: ELEMENT_ATTRS,
  shape: ({ input_handle, element_shape }, { element_dtype }) => [
    handleType(input_handle.contents && { ...input_handle.contents, length: undefined }),
    elementType(input_handle, element_dtype, declaredShape(element_shape)),
  ],
  task: ({ input_handle, element_shape }, { element_dtype }) => {
    const list = TensorList.in(input_handle, element_dtype);
    if (list.length === 0) throw invalidArgument("the list is empty.");
    const last = list.length - 1;
    return finished(list.resized(last).toTensor(), list.get(last, shapeIn(element_shape)).alias());
  },
  grad: ([dRest, dLast], _, { outputs: { output_handle, tensor } }) => ({
    input_handle: call("TensorListPushBack", [dRest ?? zerosLike(output_handle), dLast ?? zerosLike(tensor)]),
  }),
});

defineOp("TensorListGetItem", {
  inputs: { input_handle: "variant", index: "int32", element_shape: "int32" },
  outputs: { item: "element_dtype" },
  attrs: ELEMENT_ATTRS,
  shape: ({ input_handle, element_shape }, { element_dtype }) =>
    elementType(input_handle, element_dtype, declaredShape(element_shape)),
  task: ({ input_handle, index, element_shape }, { element_dtype }) => {
    const list = TensorList.in(input_handle, element_dtype);
    return finished(list.get(scalarIn("index", index), shapeIn(element_shape)).alias());
  },
  grad: (dy, { input_handle, index }) => ({
    input_handle: call("TensorListSetItem", [zerosLike(input_handle), index, dy]),
  }),
});

defineOp("TensorListSetItem", {
  inputs: { input_handle: "variant", index: "int32", item: "element_dtype" },
  outputs: { output_handle: "variant" },
  attrs: { ...ELEMENT_ATTRS, resize_if_index_out_of_bounds: attr.bool(false) },
  shape: ({ input_handle, item }, { resize_if_index_out_of_bounds: mayGrow }) => {
    const contents = contentsOf(input_handle);
    return handleType(contentsWith(contents, typeOfOperand(item), mayGrow ? undefined : contents?.length));
  },
  task: ({ input_handle, index, item }, attrs) => {
    const [list, at] = [TensorList.in(input_handle), scalarIn("index", index)];
    if (erases(attrs)) return finished(list.without([at]).toTensor());
    const long = attrs.resize_if_index_out_of_bounds ? list.reaching([at]) : list;
    return finished(long.with(at, heldByVariant(item)).toTensor());
  },
  grad: (dy, { input_handle, index, item }, { attrs }) => ({
    input_handle: () => {
      const others = call("TensorListSetItem", [dy, index, zerosLike(item)], erasing(item));
      return attrs.resize_if_index_out_of_bounds ? resizedLike(others, input_handle) : others;
    },
    item: () => getItem(dy, index, item.dtype, shapeOf(item)),
  }),
});

defineOp("TensorListPushBackBatch", {
  inputs: { input_handles: "variant", tensor: "element_dtype" },
  outputs: { output_handles: "variant" },
  attrs: ELEMENT_ATTRS,
  shape: ({ input_handles }) => input_handles.shape,
  task: ({ input_handles, tensor }) => {
    const shape = mergeShapes(input_handles.sizes, [tensor.sizes[0] ?? UNKNOWN], "the lists and the tensor's rows");
    const rows = rowsOf(tensor);
    const lists = variantsIn(input_handles, TensorList, "lists").map((list, at) => list.pushed(rows[at]));
    return finished(tensorOfObjects("variant", shape, lists));
  },
});

defineOp("TensorListConcatLists", {
  inputs: { input_a: "variant", input_b: "variant" },
  outputs: { output: "variant" },
  attrs: ELEMENT_ATTRS,
  shape: ({ input_a, input_b }) => mergeShapes(input_a.shape, input_b.shape, "input_a and input_b"),
  task: ({ input_a, input_b }, { element_dtype }) => {
    const shape = mergeShapes(input_a.sizes, input_b.sizes, "input_a and input_b");
    const [fronts, backs] = [input_a, input_b].map((input) => variantsIn(input, TensorList, "lists"));
    const lists = fronts.map((front, at) => front.holding(element_dtype).followedBy(backs[at]));
    return finished(tensorOfObjects("variant", shape, lists));
  },
});
