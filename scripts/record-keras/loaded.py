"""Exports a small model whose layers' names are easily confused, and records each layer's output and a training call."""

import pathlib
import shutil

import keras
import tensorflow as tf
from recording import draw, plain, write

FOLDER = pathlib.Path(__file__).parents[2] / "test/fixtures/keras/exported"
layers = keras.layers

image = keras.Input([4, 4, 2], name="image")
shared = layers.Dense(3, activation="tanh", name="shared")
tensors = {}
x = image
for name, layer in [
    ("conv", layers.Conv2D(3, 3, activation="relu", name="conv")),
    ("norm", layers.BatchNormalization(momentum=0.5, name="norm")),
    ("pool", layers.GlobalAveragePooling2D(name="pool")),
    ("shared@1", shared),
    ("shared@2", shared),
    # The file has the first of these as "dense_1".
    ("dense", layers.Dense(3, name="dense")),
    ("dense_1", layers.Dense(2, name="dense_1")),
    ("last_norm", layers.BatchNormalization(name="last_norm")),
]:
    x = tensors[name] = layer(x)
model = keras.Model(image, layers.Dropout(0.5, name="dropout")(x), name="net")
for weight in model.weights:
    weight.assign(draw(tuple(weight.shape), low=0.2 if "variance" in weight.name else -1))

shutil.rmtree(FOLDER, ignore_errors=True)
archive = keras.export.ExportArchive()
archive.track(model)
spec = [tf.TensorSpec([None, 4, 4, 2], name="image")]
archive.add_endpoint("serve", lambda image: model(image, training=False), spec)
archive.add_endpoint("train", lambda image: model(image, training=True), spec)
archive.write_out(str(FOLDER), verbose=False)
(FOLDER / "fingerprint.pb").unlink()

batch = tf.constant(draw((3, 4, 4, 2)))
outputs = keras.Model(image, tensors)(batch)
base = keras.Model(image, tensors["shared@2"])
with tf.GradientTape() as tape:
    loss = tf.reduce_sum(base(batch) ** 2)
gradients = tape.gradient(loss, base.trainable_weights)
trained = base(batch, training=True)
write(
    "loaded",
    {
        "image": plain(batch),
        "outputs": {name: plain(output) for name, output in outputs.items()},
        "gradients": {weight.path: plain(one) for weight, one in zip(base.trainable_weights, gradients)},
        "trained": plain(trained),
        "statistics": {weight.path: plain(weight) for weight in base.non_trainable_weights},
    },
)
