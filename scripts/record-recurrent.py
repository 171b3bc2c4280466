"""Records what Keras's LSTM and GRU give, as test/fixtures/recurrent.json. Run it with TensorFlow installed."""

import json
import pathlib
import re

import keras
import numpy as np
import tensorflow as tf

UNITS = 2
MASK = [[False, True, False, True], [True, True, False, False]]
# The layer, its options, whether it gets a mask, and whether it gets a state.
CASES = [
    ("LSTM", {}, False, False),
    ("LSTM", {"returnSequences": True}, True, True),
    ("LSTM", {"returnSequences": True, "goBackwards": True, "useBias": False}, True, False),
    ("GRU", {"activation": "relu"}, True, True),
    ("GRU", {"returnSequences": True, "goBackwards": True}, False, True),
    ("GRU", {"returnSequences": True, "resetAfter": False}, True, False),
]

generator = np.random.default_rng(1)


def draw(shape: tuple[int, ...]) -> list:
    return generator.uniform(-1, 1, shape).round(2).tolist()


def plain(tensors: list[tf.Tensor]) -> list:
    return [tensor.numpy().astype(float).round(7).tolist() for tensor in tensors]


def record(x: list, kind: str, options: dict, masked: bool, has_state: bool) -> dict:
    arguments = {re.sub("([A-Z])", r"_\1", name).lower(): value for name, value in options.items()}
    layer = getattr(keras.layers, kind)(UNITS, return_state=True, **arguments)
    inputs = tf.constant(x)
    state_count = len(layer(inputs)) - 1
    weights = [draw(tuple(weight.shape)) for weight in layer.weights]
    layer.set_weights([np.array(weight) for weight in weights])
    state = [draw((len(x), UNITS)) for _ in range(state_count)] if has_state else None
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        outputs = layer(
            inputs,
            mask=tf.constant(MASK) if masked else None,
            initial_state=state and [tf.constant(part) for part in state],
        )
        loss = sum(tf.reduce_sum(output**2) for output in outputs)
    return {
        "kind": kind,
        "options": options,
        "weights": weights,
        "mask": MASK if masked else None,
        "initialState": state,
        "outputs": plain(outputs),
        "gradients": plain(tape.gradient(loss, [inputs, *layer.weights])),
    }


sequence = draw((2, 4, 3))
fixture = {"x": sequence, "cases": [record(sequence, *case) for case in CASES]}
path = pathlib.Path(__file__).parent.parent / "test/fixtures/recurrent.json"
path.write_text(json.dumps(fixture, separators=(",", ":")) + "\n")
