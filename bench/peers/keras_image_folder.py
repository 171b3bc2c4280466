"""Writes a folder of photo-like JPEG files, or times Keras on it. The twin of bench/studies/image-folder-child.ts."""

import json
import pathlib
import sys
import time

import keras
import numpy as np
import tensorflow as tf

REQUEST = json.loads(sys.argv[2])
tf.config.threading.set_intra_op_parallelism_threads(REQUEST["threads"])
tf.config.threading.set_inter_op_parallelism_threads(REQUEST["threads"])

HEIGHT, WIDTH = 375, 500
QUALITY = 90


def photo(generator, label):
    """Noise at every scale, stronger at the coarse ones as in a photo, with a tint that tells the class."""
    pixels = 118 + 20 * np.eye(REQUEST["classes"], 3)[label]
    for scale in (1, 2, 4, 8, 16, 32, 64):
        size = (HEIGHT // scale + 2, WIDTH // scale + 2)
        noise = generator.normal(size=(*size, 1)) + 0.3 * generator.normal(size=(*size, 3))
        pixels = pixels + 2.2 * scale**0.6 * tf.image.resize(noise, (HEIGHT, WIDTH)).numpy()
    return tf.io.encode_jpeg(pixels.clip(0, 255).astype(np.uint8), quality=QUALITY).numpy()


def write():
    generator = np.random.default_rng(1)
    for number in range(REQUEST["images"]):
        label = number % REQUEST["classes"]
        path = pathlib.Path(REQUEST["folder"], f"class{label}", f"{number}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(photo(generator, label))


class Clock(keras.callbacks.Callback):
    def __init__(self):
        super().__init__()
        self.seconds = []

    def on_epoch_begin(self, epoch, logs=None):
        self.start = time.perf_counter()

    def on_epoch_end(self, epoch, logs=None):
        self.seconds.append(time.perf_counter() - self.start)


def measure():
    # This maps with AUTOTUNE, and ends in prefetch(AUTOTUNE).
    batches = keras.utils.image_dataset_from_directory(
        REQUEST["folder"], image_size=(REQUEST["side"],) * 2, batch_size=REQUEST["batchSize"], seed=1, verbose=False
    )
    layers = [keras.layers.Rescaling(1 / 255)]
    for filters in REQUEST["filters"]:
        layers.append(keras.layers.Conv2D(filters, 3, padding="same"))
        if REQUEST["normalizes"]:
            layers.append(keras.layers.BatchNormalization())
        layers += [keras.layers.Activation("relu"), keras.layers.MaxPooling2D(2)]
    layers += [keras.layers.Flatten(), keras.layers.Dense(REQUEST["units"], activation="relu")]
    model = keras.Sequential([*layers, keras.layers.Dense(REQUEST["classes"])])
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    training, reading = Clock(), Clock()
    history = model.fit(batches, epochs=REQUEST["epochs"], callbacks=[training], shuffle=False, verbose=0)
    for epoch in range(REQUEST["epochs"]):
        reading.on_epoch_begin(epoch)
        for _ in batches:
            pass
        reading.on_epoch_end(epoch)
    print(json.dumps({"training": training.seconds, "reading": reading.seconds, "losses": history.history["loss"]}))


{"write": write, "measure": measure}[sys.argv[1]]()
