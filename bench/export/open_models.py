"""Writes networks that take any length or image size as SavedModels: open_models.py FOLDER."""

import keras
from keras import layers
from saved_models import classifier, encoder_block, export

ANY_IMAGE = {"input_shape": (None, None, 3), "include_top": False, "pooling": "avg"}


class LeadingPositions(layers.Layer):
    def build(self, shape):
        self.offsets = self.add_weight(shape=(512, shape[-1]), initializer="uniform", name="offsets")

    def call(self, tokens):
        return tokens + self.offsets[: keras.ops.shape(tokens)[1]]

    def compute_output_shape(self, shape):
        return shape


def transformer():
    ids = keras.Input((None,), dtype="int32")
    tokens = layers.LayerNormalization(epsilon=1e-12)(LeadingPositions()(layers.Embedding(30522, 384)(ids)))
    for _ in range(6):
        tokens = encoder_block(tokens)
    return keras.Model(ids, tokens)


def unet():
    x = image = keras.Input((None, None, 3))
    skipped = []
    for width in (16, 32, 64):
        skipped.append(layers.Conv2D(width, 3, padding="same", activation="relu")(x))
        x = layers.MaxPooling2D()(skipped[-1])
    for width in (64, 32, 16):
        x = layers.Conv2DTranspose(width, 2, strides=2)(x)
        x = layers.Conv2D(width, 3, padding="same", activation="relu")(layers.concatenate([x, skipped.pop()]))
    return keras.Model(image, layers.Conv2D(2, 1, activation="softmax")(x))


def tagger():
    recurrent = layers.Bidirectional(layers.LSTM(128, return_sequences=True))
    return keras.Sequential([keras.Input((None,), dtype="int32"), layers.Embedding(30522, 128), recurrent, layers.Dense(17)])


export(
    {
        "transformer": transformer,
        "tagger": tagger,
        "mobilenet_v2_features": lambda: classifier(keras.applications.MobileNetV2, -1, 1, **ANY_IMAGE),
        "resnet50_features": lambda: classifier(keras.applications.ResNet50, -1, 1, **ANY_IMAGE),
        "unet": unet,
    }
)
