"""Shared by the scripts of this folder, each of which records Keras's answers as one file of test/fixtures/keras.

Run them with TensorFlow installed. test/nn/keras-support.ts reads what they write.
"""

import json
import pathlib
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

generator = np.random.default_rng(1)


def draw(shape: tuple[int, ...], low: float = -1, high: float = 1) -> np.ndarray:
    return generator.uniform(low, high, shape).round(2).astype(np.float32)


def plain(tensor: object) -> dict:
    array = tf.convert_to_tensor(tensor).numpy()
    values = np.ravel(array).tolist()
    if isinstance(array, bytes) or array.dtype == object:
        return {"dtype": "string", "shape": np.shape(array), "values": [value.decode() for value in values]}
    if array.dtype.kind == "f":
        values = [float(f"{value:.7g}") for value in values]
    return {"dtype": array.dtype.name, "shape": array.shape, "values": values}


def layer_case(layer: keras.Layer, inputs: list[np.ndarray], call: Callable | None = None) -> dict:
    """The outputs with random weights, and the gradients of their squares' sum by the float inputs and trainable weights."""
    call = call or layer
    tensors = [tf.constant(array) for array in inputs]
    call(*tensors)
    for weight in layer.trainable_weights:
        weight.assign(draw(tuple(weight.shape)))
    weights = [plain(weight) for weight in layer.weights]
    floats = [tensor for tensor in tensors if tensor.dtype.is_floating]
    with tf.GradientTape() as tape:
        tape.watch(floats)
        outputs = tf.nest.flatten(call(*tensors))
        loss = sum(tf.reduce_sum(tf.cast(output, tf.float32) ** 2) for output in outputs)
    sources = [*floats, *layer.trainable_weights]
    gradients = tape.gradient(loss, sources, unconnected_gradients="zero")
    return {
        "inputs": [plain(tensor) for tensor in tensors],
        "weights": weights,
        "outputs": [plain(output) for output in outputs],
        "gradients": [plain(gradient) for gradient in gradients],
    }


def write(name: str, cases: dict) -> None:
    path = pathlib.Path(__file__).parents[2] / f"test/fixtures/keras/{name}.json"
    path.write_text(json.dumps(cases, separators=(",", ":")) + "\n")
