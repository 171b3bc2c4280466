// Reading whole tensors in the training loop, wherever they are.

import { holdsObjects } from "../../core/dtype.ts";
import { readElements, type TensorData } from "../../core/elements.ts";
import type { Tensor } from "../../core/tensor.ts";

/** As `data()`, but without a copy if the elements are on the host. So the tensor must outlive their use. */
export async function borrowElements(tensor: Tensor): Promise<TensorData> {
  return tensor.isOnHost && !holdsObjects(tensor.dtype) ? readElements(tensor.storage, tensor.dtype) : tensor.data();
}
