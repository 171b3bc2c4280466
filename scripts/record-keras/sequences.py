"""Records the recurrent and attention layers, with their options under Millrace's names."""

import re

import keras
import numpy as np
from keras import ops
from recording import draw, layer_case, plain, write

UNITS = 2
STEP_MASK = np.array([[False, True, False, True], [True, True, False, False]])
KERAS_NAMES = {"valueSize": "value_dim", "outputSize": "output_shape"}


def for_keras(options: dict) -> dict:
    return {KERAS_NAMES.get(name, re.sub("([A-Z])", r"_\1", name).lower()): value for name, value in options.items()}


def recurrent(kind: str, options: dict, units: int = UNITS) -> keras.Layer:
    return getattr(keras.layers, kind)(units, **for_keras(options))


def recurrent_case(
    kind: str, options: dict, masked: bool, states: int, both_ways: dict | None = None, backward: tuple | None = None
) -> dict:
    layer = recurrent(kind, options)
    if both_ways is not None:
        backward_layer = backward and recurrent(*backward)
        layer = keras.layers.Bidirectional(layer, backward_layer=backward_layer, **for_keras(both_ways))
    mask = ops.convert_to_tensor(STEP_MASK) if masked else None
    inputs = [draw((2, 4, 3)), *(draw((2, UNITS)) for _ in range(states))]
    case = layer_case(layer, inputs, lambda x, *state: layer(x, mask=mask, initial_state=list(state) or None))
    mask = STEP_MASK.tolist() if masked else None
    return {"kind": kind, "options": options, "mask": mask, "bothWays": both_ways, "backward": backward, **case}


def dropout_case(kind: str, options: dict) -> dict:
    """Every last output that dropout can give, which shows how many masks there are and where they apply."""
    layer = recurrent(kind, options, units=1)
    x = np.ones((8192, 3, 1), np.float32)
    layer(x)
    for weight in layer.weights:
        weight.assign(draw(tuple(weight.shape), 0.1, 0.9))
    outputs = np.unique(layer(x, training=True).numpy().astype(float).round(6)).tolist()
    return {"kind": kind, "options": options, "weights": [plain(each) for each in layer.weights], "outputs": outputs}


def attention_case(kind: str, sizes: list[int], options: dict, keys: int = 0, masked: bool = False) -> dict:
    arguments = for_keras({name: value for name, value in options.items() if name != "causal"})
    layer = getattr(keras.layers, kind)(*sizes, **arguments)
    inputs = [draw((2, 3, 3)), *([draw((2, keys, 2)), draw((2, keys, 3))] if keys else [])]
    mask = draw((2, 3, keys or 3)) > -0.4 if masked else None

    def call(query, value=None, key=None):
        value = query if value is None else value
        return layer(query, value, key, attention_mask=mask, use_causal_mask=options.get("causal", False))

    case = layer_case(layer, inputs, call)
    return {"kind": kind, "sizes": sizes, "options": options, "mask": mask.tolist() if masked else None, **case}


def rotate(x, positions, max_wavelength: float = 10000, scaling_factor: float = 1):
    """What KerasHub's RotaryEmbedding computes, as a product of complex numbers. KerasHub itself is not run."""
    real, imaginary = ops.split(x, 2, axis=-1)
    pairs = real.shape[-1]
    positions = np.reshape(positions, (-1, x.shape[1], *[1] * (len(x.shape) - 2)))
    turn = np.exp(1j * positions / scaling_factor / max_wavelength ** (np.arange(pairs) / pairs)).astype(np.complex64)
    return ops.concatenate([real * turn.real - imaginary * turn.imag, real * turn.imag + imaginary * turn.real], -1)


def rotary_case(shape: tuple[int, ...], options: dict, place: dict) -> dict:
    positions = place.get("positions", np.arange(shape[1]) + place.get("start", 0))
    case = layer_case(keras.layers.Identity(), [draw(shape)], lambda x: rotate(x, positions, **for_keras(options)))
    return {"options": options, "place": place, **case}


class RotaryAttention(keras.layers.GroupQueryAttention):
    def _compute_attention(self, query, key, value, **others):
        positions = np.arange(query.shape[1])
        return super()._compute_attention(rotate(query, positions, 50), rotate(key, positions, 50), value, **others)


def rotary_attention_case() -> dict:
    layer = RotaryAttention(4, 4, 2, use_bias=False)
    return layer_case(layer, [draw((2, 4, 3))], lambda x: layer(x, x, use_causal_mask=True))


def penalty_case(layer: keras.Layer, arguments: int) -> dict:
    layer(*[draw((1, 2, 2))] * arguments)
    for weight in layer.weights:
        weight.assign(draw(tuple(weight.shape)))
    return {"weights": [plain(weight) for weight in layer.weights], "penalty": plain(sum(layer.losses))}


SEQUENCES, STATE = {"returnSequences": True}, {"returnState": True}
PENALTIES = {"kernel_regularizer": keras.regularizers.L2(0.1), "bias_regularizer": keras.regularizers.L1(0.2)}
CASES = {
    "recurrent": [
        recurrent_case("LSTM", STATE, False, 0),
        recurrent_case("LSTM", SEQUENCES | STATE, True, 2),
        recurrent_case("LSTM", SEQUENCES | STATE | {"goBackwards": True, "useBias": False}, True, 0),
        recurrent_case("GRU", STATE | {"activation": "relu"}, True, 1),
        recurrent_case("GRU", SEQUENCES | STATE | {"goBackwards": True}, False, 1),
        recurrent_case("GRU", SEQUENCES | STATE | {"resetAfter": False}, True, 0),
        recurrent_case("SimpleRNN", {}, False, 0),
        recurrent_case("SimpleRNN", SEQUENCES | STATE | {"goBackwards": True, "activation": "elu"}, True, 1),
        recurrent_case("LSTM", SEQUENCES | STATE, True, 4, {}),
        recurrent_case("SimpleRNN", {}, True, 0, {"mergeMode": "mul"}),
        recurrent_case("SimpleRNN", SEQUENCES, False, 0, {"mergeMode": "ave"}),
        recurrent_case("SimpleRNN", SEQUENCES | STATE, True, 2, {"mergeMode": None}),
        recurrent_case("SimpleRNN", {}, False, 0, {"mergeMode": "sum"}, ("GRU", {"goBackwards": True})),
    ],
    "dropout": [
        dropout_case("LSTM", {"dropout": 0.5}),
        dropout_case("LSTM", {"dropout": 0.5, "recurrentDropout": 0.5}),
        dropout_case("GRU", {"recurrentDropout": 0.4}),
        dropout_case("GRU", {"dropout": 0.5, "recurrentDropout": 0.5, "resetAfter": False}),
        dropout_case("SimpleRNN", {"dropout": 0.25, "recurrentDropout": 0.5}),
    ],
    "attention": [
        attention_case("MultiHeadAttention", [2, 2], {"causal": True}, keys=5),
        attention_case("MultiHeadAttention", [2, 2], {"valueSize": 3, "outputSize": 2, "useGate": True}, 4, True),
        attention_case("MultiHeadAttention", [1, 2], {"slidingWindow": 2, "useBias": False}),
        attention_case("GroupQueryAttention", [2, 4, 2], {}, keys=4, masked=True),
        attention_case("GroupQueryAttention", [2, 3, 1], {"causal": True, "slidingWindow": 2, "useGate": True}),
    ],
    "rotary": [
        rotary_case((2, 3, 4), {}, {}),
        rotary_case((1, 3, 2, 6), {"maxWavelength": 100, "scalingFactor": 2.5}, {"start": 7}),
        rotary_case((2, 2, 2, 4), {}, {"positions": [[5, 0], [2, 3]]}),
    ],
    "rotaryAttention": rotary_attention_case(),
    "recurrentPenalty": penalty_case(
        keras.layers.Bidirectional(keras.layers.GRU(1, recurrent_regularizer=keras.regularizers.L2(0.3), **PENALTIES)), 1
    ),
    "attentionPenalty": penalty_case(keras.layers.MultiHeadAttention(1, 2, **PENALTIES), 2),
}
write("sequences", CASES)
