"""Writes six networks of other families, and long attention, as SavedModels: more_models.py FOLDER."""

import sys

import keras
import tensorflow as tf
from keras import layers
from saved_models import IMAGE, LearnedPositions, classifier, export


def unet():
    def two_convolutions(x, width):
        for _ in range(2):
            x = layers.Conv2D(width, 3, padding="same", activation="relu", kernel_initializer="he_normal")(x)
        return x

    x = image = keras.Input((128, 128, 3))
    skipped = []
    for width in (32, 64, 128):
        skipped.append(two_convolutions(x, width))
        x = layers.MaxPooling2D()(skipped[-1])
    x = two_convolutions(x, 256)
    for width in (128, 64, 32):
        x = two_convolutions(layers.concatenate([layers.Conv2DTranspose(width, 2, strides=2)(x), skipped.pop()]), width)
    return keras.Model(image, layers.Conv2D(2, 1, activation="softmax")(x))


def vision_transformer(width=192):
    image = keras.Input(IMAGE)
    tokens = LearnedPositions()(layers.Reshape((196, width))(layers.Conv2D(width, 16, strides=16)(image)))
    for _ in range(12):
        normal = layers.LayerNormalization()(tokens)
        tokens += layers.MultiHeadAttention(num_heads=3, key_dim=64)(normal, normal)
        tokens += layers.Dense(width)(layers.Dense(4 * width, activation="gelu")(layers.LayerNormalization()(tokens)))
    return keras.Model(image, layers.Dense(1000)(layers.GlobalAveragePooling1D()(layers.LayerNormalization()(tokens))))


class LogMel(layers.Layer):
    def call(self, samples):
        magnitudes = tf.abs(tf.signal.stft(samples, 400, 160))
        return tf.math.log(magnitudes @ tf.signal.linear_to_mel_weight_matrix(64, 257, 16000, 60, 7600) + 1e-3)


def speech():
    convolutions = [layers.Conv1D(128, 5, strides=stride, padding="same", activation="relu") for stride in (2, 1)]
    recurrent = layers.Bidirectional(layers.GRU(128, return_sequences=True))
    return keras.Sequential([keras.Input((64000,)), LogMel(), *convolutions, recurrent, layers.Dense(32)])


def causal_attention(input):
    """Queries, keys and values are stacked along the second axis."""
    q, k, v = tf.unstack(input, axis=1)
    is_visible = tf.linalg.band_part(tf.ones((4096, 4096), tf.bool), -1, 0)
    return {"output_0": tf.nn.softmax(tf.where(is_visible, tf.matmul(q, k, transpose_b=True) / 8, -1e9)) @ v}


export(
    {
        "densenet121": lambda: classifier(keras.applications.DenseNet121, -1, 1),
        "inception_v3": lambda: classifier(keras.applications.InceptionV3, -1, 1),
        "vgg16": lambda: keras.applications.VGG16(weights=None, input_shape=IMAGE, include_top=False, pooling="avg"),
        "small_unet": unet,
        "vision_transformer": vision_transformer,
        "speech": speech,
    }
)
attention = tf.function(causal_attention, autograph=False).get_concrete_function(tf.TensorSpec((1, 3, 8, 4096, 64)))
tf.saved_model.save(tf.Module(), f"{sys.argv[1]}/causal_attention", attention)
