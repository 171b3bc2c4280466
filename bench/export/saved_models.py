"""Writes the six benchmark networks as SavedModels with seeded random weights: saved_models.py FOLDER [PERIOD].

With a period, each array of weights repeats after that many elements, so the models compress to almost nothing.
"""

import sys

import keras
import numpy as np
import tensorflow as tf
from keras import layers

RANDOM = np.random.default_rng(1)
IMAGE = (224, 224, 3)
PERIOD = int(sys.argv[2]) if len(sys.argv) > 2 else None


def repeat_weights(model):
    for weights in model.trainable_weights if PERIOD else []:
        weights.assign(np.resize(weights.numpy().ravel()[:PERIOD], weights.shape))


class LearnedPositions(layers.Layer):
    def build(self, shape):
        self.offsets = self.add_weight(shape=shape[1:], initializer="uniform", name="offsets")

    def call(self, tokens):
        return tokens + self.offsets


def encoder_block(tokens):
    def add_and_normalize(residual, branch):
        return layers.LayerNormalization(epsilon=1e-12)(residual + branch)

    tokens = add_and_normalize(tokens, layers.MultiHeadAttention(num_heads=12, key_dim=32)(tokens, tokens))
    return add_and_normalize(tokens, layers.Dense(384)(layers.Dense(1536, activation="gelu")(tokens)))


def bert_encoder():
    ids = keras.Input((128,), dtype="int32")
    tokens = layers.LayerNormalization(epsilon=1e-12)(LearnedPositions()(layers.Embedding(30522, 384)(ids)))
    for _ in range(6):
        tokens = encoder_block(tokens)
    return keras.Model(ids, tokens)


def classifier(application, low, high, **options):
    """Untrained, such a network's activations vanish or explode. Its batch norms are fitted to noise to prevent that."""
    model = application(weights=None, **{"input_shape": IMAGE, **options})
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
            layer.beta.assign(RANDOM.uniform(0.9, 1.1, layer.beta.shape))
            if layer.scale:
                layer.gamma.assign(RANDOM.uniform(0.8, 1.2, layer.gamma.shape))
        elif isinstance(layer, layers.Dropout):
            layer.rate = 0.0
    repeat_weights(model)
    contrast = RANDOM.uniform(0.3, 1.0, (8, 1, 1, 1))
    model((low + (high - low) * contrast * RANDOM.uniform(size=(8, *IMAGE))).astype("float32"), training=True)
    return model


NETWORKS = {
    "mlp": lambda: keras.Sequential([keras.Input((784,)), layers.Dense(256, "relu"), layers.Dense(10, "softmax")]),
    "lstm": lambda: keras.Sequential([keras.Input((100, 256)), layers.LSTM(256, return_sequences=True), layers.LSTM(256)]),
    "mobilenet_v2": lambda: classifier(keras.applications.MobileNetV2, -1, 1),
    "efficientnet_b0": lambda: classifier(keras.applications.EfficientNetB0, 0, 255),
    "resnet50": lambda: classifier(keras.applications.ResNet50, -128, 128),
    "bert_encoder": bert_encoder,
}


def export(networks):
    for name, build in networks.items():
        keras.utils.set_random_seed(1)
        network = build()
        repeat_weights(network)
        spec = tf.TensorSpec(network.inputs[0].shape, network.inputs[0].dtype, name="input")
        network.export(f"{sys.argv[1]}/{name}", input_signature=[spec], verbose=False)


if __name__ == "__main__":
    export(NETWORKS)
