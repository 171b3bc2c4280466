"""Records Keras's preprocessing layers. A case holds its own arguments, in Millrace's spelling."""

import re

import keras
import numpy as np
import tensorflow as tf
from recording import draw, generator, plain, write

NAMED_CHOICES = {"output_mode", "standardize"}


def camel(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)


def described(name: str, args: tuple, options: dict) -> dict:
    spelt = {camel(key): camel(value) if key in NAMED_CHOICES and value else value for key, value in options.items()}
    return {"layer": name, "args": [*args, *([spelt] if spelt else [])]}


def answers(layer: keras.Layer, x: tf.Tensor, **call: bool) -> dict:
    """The output, and for floats the gradient of its squares' sum."""
    with tf.GradientTape() as tape:
        if x.dtype.is_floating:
            tape.watch(x)
        output = layer(x, **call)
    gradient = {"gradient": plain(tape.gradient(output, x, 2 * output))} if x.dtype.is_floating else {}
    return {"output": plain(output), **gradient}


inputs = {
    "features": draw((5, 3), -4, 9),
    "sequences": draw((3, 2, 3), -4, 9),
    "words": [["b", "é", "a", ""], ["a", "z", "[UNK]", "日本"], ["é", "B", "ab", "b"], ["", "", "a", "a"]],
    "otherWords": [["a", "", "new", "日本"], ["naïve", "b", "b", "[UNK]"], ["x", "y", "Z", "é"]],
    "column": [["a"], ["new"], [""]],
    "list": ["a", "new", "", "a"],
    "word": "a",
    "ids": np.array([[7, -3, 0], [2**40, 7, -1], [12, -3, 5]]),
    "otherIds": np.array([[7, 0, -8], [2**40, 101, 2**40 + 1]]),
    "indices": np.array([0, 1, 2, 3, 4, 99, -1]),
    "texts": ["The cat, the HAT!", "", "Élan  vital:\tÉLAN's naïve cat", " 日本語 ¿qué? a-b\n", "?! the\u00a0end"],
    "otherTexts": [["the naïve dog; THE cat"], [""], ["Élan élan 日本語 ..."]],
    "text": "the hat cat",
    "wide": draw((2, 4, 7, 1), 0, 255).round(),
    "tall": generator.integers(0, 256, (7, 3, 2)).astype(np.uint8),
}
tensors = {name: tf.constant(values) for name, values in inputs.items()}


def adapted(name: str, data: str | None, x: str, **options: object) -> dict:
    layer = getattr(keras.layers, name)(**options)
    if data:
        layer.adapt(tensors[data].numpy())
    case = {**described(name, (), options), "adapt": data, "input": x, **answers(layer, tensors[x])}
    if name != "Normalization":
        case["vocabulary"] = [str(token) for token in layer.get_vocabulary()]
    return case


def image(name: str, x: str, *args: object, **options: object) -> dict:
    layer = getattr(keras.layers, name)(*args, **options)
    call = {"training": True} if name.startswith("Random") else {}
    return {**described(name, args, options), "input": x, **answers(layer, tensors[x], **call)}


def drawn(name: str, key: str, *args: object) -> dict:
    """The least and the greatest parameter that 4,000 images of 9 by 9 draw."""
    layer = getattr(keras.layers, name)(*args, seed=1)
    values = np.array(layer.get_random_transformation(tf.zeros((4000, 9, 9, 1)))[key]).reshape(4000, -1)
    return {**described(name, args, {}), "least": values.min(0).tolist(), "greatest": values.max(0).tolist()}


def contrast(gain: float) -> dict:
    layer = keras.layers.RandomContrast(0.5)
    return {"gain": gain, "output": plain(layer.transform_images(tensors["wide"], {"contrast_factor": gain}))}


ENCODINGS = ["multi_hot", "count", "tf_idf"]
cases = [
    adapted("Normalization", "features", "features"),
    adapted("Normalization", "features", "features", axis=None, invert=True),
    adapted("Normalization", "sequences", "sequences", axis=1),
    adapted("Normalization", "sequences", "sequences", axis=(-1, 1)),
    adapted("Normalization", None, "sequences", axis=(1, 2), mean=[1, 2, 3], variance=[4, 0.5, 9]),
    adapted("Normalization", None, "features", mean=2, variance=3),
    adapted("StringLookup", "words", "otherWords"),
    adapted("StringLookup", "words", "otherWords", max_tokens=7, num_oov_indices=3, mask_token=""),
    adapted("StringLookup", "words", "otherWords", num_oov_indices=5, salt=[3, 4], oov_token="z"),
    adapted("StringLookup", "words", "words", num_oov_indices=0, oov_token="?"),
    adapted("StringLookup", "words", "indices", invert=True, mask_token=""),
    adapted("StringLookup", None, "list", vocabulary=["", "[UNK]", "new", "a"], mask_token=""),
    *[
        adapted("StringLookup", "words", x, output_mode=mode, mask_token="", max_tokens=4)
        for mode in ["one_hot", *ENCODINGS]
        for x in ["otherWords", "column", "list", "word"]
    ],
    adapted("StringLookup", "list", "list", output_mode="tf_idf", max_tokens=6, pad_to_max_tokens=True),
    adapted("StringLookup", None, "words", output_mode="tf_idf", vocabulary=["a", "b"], idf_weights=[0.5, 2]),
    adapted("StringLookup", None, "words", output_mode="tf_idf", vocabulary=["[UNK]", "b"], idf_weights=[0.5, 2]),
    adapted("IntegerLookup", "ids", "otherIds"),
    adapted("IntegerLookup", "ids", "otherIds", num_oov_indices=3, mask_token=0),
    adapted("IntegerLookup", "ids", "otherIds", num_oov_indices=7, oov_method="farmhash"),
    adapted("IntegerLookup", "ids", "otherIds", output_mode="count", num_oov_indices=2, mask_token=0),
    adapted("IntegerLookup", None, "indices", vocabulary=[12, 36, 5], invert=True),
    adapted("TextVectorization", "texts", "otherTexts"),
    adapted("TextVectorization", "texts", "texts", output_sequence_length=3, max_tokens=6),
    adapted("TextVectorization", "texts", "text", output_sequence_length=5),
    adapted("TextVectorization", "texts", "otherTexts", standardize="lower", ngrams=2),
    adapted("TextVectorization", "texts", "otherTexts", standardize="strip_punctuation", ngrams=(3, 1)),
    adapted("TextVectorization", "texts", "otherTexts", standardize=None, split="character"),
    adapted("TextVectorization", "words", "otherWords", split=None, output_sequence_length=5),
    adapted("TextVectorization", "words", "list", split=None, output_mode="count"),
    *[adapted("TextVectorization", "texts", "otherTexts", output_mode=mode, max_tokens=8) for mode in ENCODINGS],
    image("Rescaling", "tall", [0.5, 2], offset=-1),
    image("Rescaling", "wide", 1 / 255),
    *[
        image("Resizing", x, 3, 4, interpolation=method)
        for method in ["bilinear", "nearest", "bicubic", "lanczos3", "lanczos5"]
        for x in ["wide", "tall"]
    ],
    image("Resizing", "wide", 2, 3, antialias=True),
    *[image("Resizing", x, 3, 3, crop_to_aspect_ratio=True) for x in ["wide", "tall"]],
    *[image("Resizing", x, 4, 4, pad_to_aspect_ratio=True, fill_value=9) for x in ["wide", "tall"]],
    *[image("CenterCrop", x, *size) for x in ["wide", "tall"] for size in [(3, 2), (5, 4)]],
    image("RandomRotation", "wide", (0.1, 0.1)),
    image("RandomRotation", "tall", (-0.3, -0.3), fill_mode="constant", fill_value=7),
    image("RandomZoom", "wide", (0.3, 0.3), fill_mode="wrap"),
    image("RandomZoom", "tall", (-0.4, -0.4), width_factor=(0.2, 0.2), interpolation="nearest"),
    image("RandomTranslation", "wide", (0.3, 0.3), (-0.2, -0.2), fill_mode="nearest"),
    image("RandomBrightness", "wide", (0.3, 0.3)),
    image("RandomBrightness", "wide", (-0.25, -0.25), value_range=(10.5, 200.5)),
]

write(
    "preprocessing",
    {
        "inputs": {name: plain(tensor) for name, tensor in tensors.items()},
        "cases": cases,
        "contrast": contrast(1.4),
        "ranges": [
            drawn("RandomRotation", "angle", 0.1),
            drawn("RandomZoom", "height_zoom", (0.3, -0.1)),
            drawn("RandomTranslation", "translations", 0.2, (0, 0.1)),
            drawn("RandomBrightness", "rgb_delta", 0.2),
            drawn("RandomContrast", "contrast_factor", (0.1, 0.4)),
        ],
    },
)
