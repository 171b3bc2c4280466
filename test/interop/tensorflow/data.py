"""Writes TFRecord files and a folder of images, and notes what TensorFlow and Keras read from them."""

import json
import pathlib
import sys

import keras
import numpy as np
import tensorflow as tf

folder = pathlib.Path(sys.argv[1])
generator = np.random.default_rng(1)


def example(number):
    features = {
        "blob": tf.train.Feature(bytes_list=tf.train.BytesList(value=[generator.bytes(number**3).hex().encode()])),
        "ids": tf.train.Feature(int64_list=tf.train.Int64List(value=generator.integers(-(2**62), 2**62, number % 4))),
    }
    if number % 2:
        features["box"] = tf.train.Feature(float_list=tf.train.FloatList(value=generator.normal(size=2)))
    return tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString()


records = [example(number) for number in range(40)]
for compression in ("", "GZIP", "ZLIB"):
    with tf.io.TFRecordWriter(str(folder / f"records{compression.lower()}"), compression) as writer:
        for record in records:
            writer.write(record)
parsed = tf.io.parse_example(
    records,
    {
        "blob": tf.io.FixedLenFeature([], tf.string),
        "ids": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True, default_value=-1),
        "box": tf.io.FixedLenFeature([2], tf.float32, default_value=[0, 1]),
    },
)

IMAGES = {
    "b/2.png": (9, 40, 4),
    "b/10.png": (31, 7, 1),
    "b/inner/1.png": (12, 10, 3),
    "B2/z.jpg": (75, 100, 3),
    "a/grey.jpeg": (33, 5, 1),
}
for name, shape in IMAGES.items():
    pixels = tf.cast(tf.image.resize(generator.uniform(0, 255, (3, 3, shape[2])), shape[:2]), tf.uint8)
    encode = tf.io.encode_png if name.endswith("png") else tf.io.encode_jpeg
    tf.io.write_file(str(folder / "images" / name), encode(pixels))


def read_images(color_mode, interpolation):
    images = keras.utils.image_dataset_from_directory(
        folder / "images", image_size=(12, 10), color_mode=color_mode, interpolation=interpolation, shuffle=False, verbose=False
    )
    [(x, y)] = images
    return {"classNames": images.class_names, "paths": images.file_paths, "x": x.numpy().tolist(), "y": y.numpy().tolist()}


answers = {
    "blob": [blob.decode() for blob in parsed["blob"].numpy()],
    "ids": parsed["ids"].numpy().astype(str).tolist(),
    "box": parsed["box"].numpy().tolist(),
    "images": [read_images("rgb", "bilinear"), read_images("grayscale", "bilinear"), read_images("rgb", "area")],
}
(folder / "answers.json").write_text(json.dumps(answers))
