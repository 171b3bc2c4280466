"""Decodes the calls in FOLDER/calls.json, after adding JPEG files to the folder, and saves a model that decodes."""

import json
import pathlib
import sys

import numpy as np
import tensorflow as tf

folder = pathlib.Path(sys.argv[1])

y, x = np.mgrid[:67, :93]
waves = [np.sin(x / 9 + y / 17), np.cos(y / 7), np.sin((x - y) / 13)]
noise = np.random.default_rng(0).normal(0, 4, (67, 93, 3))
picture = (128 + 80 * np.stack(waves, -1) + noise).astype(np.uint8)
for name, image, options in [
    ("420.jpg", picture, {}),
    ("444.jpg", picture, {"chroma_downsampling": False}),
    ("progressive.jpg", picture[:64, :90], {"progressive": True, "quality": 75}),
    ("grey.jpg", picture[..., :1], {}),
]:
    (folder / name).write_bytes(tf.io.encode_jpeg(image, **options).numpy())


def answer(call):
    contents = (folder / call["file"]).read_bytes()
    try:
        image = getattr(tf.raw_ops, call["op"])(contents=contents, **call["attrs"])
    except tf.errors.InvalidArgumentError:
        return None
    return {"dtype": image.dtype.name, "shape": image.shape.as_list(), "values": image.numpy().ravel().tolist()}


class Thumbnails(tf.Module):
    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def serve(self, files):
        def shrink(file):
            return tf.image.resize(tf.io.decode_image(file, channels=3, expand_animations=False), [4, 4])

        return {"thumbnails": tf.map_fn(shrink, files, fn_output_signature=tf.float32)}


model = Thumbnails()
tf.saved_model.save(model, str(folder / "model"), signatures=model.serve)
thumbnails = model.serve([(folder / name).read_bytes() for name in sys.argv[2:]])["thumbnails"]
answers = [answer(call) for call in json.loads((folder / "calls.json").read_text())]
(folder / "answers.json").write_text(json.dumps({"answers": answers, "thumbnails": thumbnails.numpy().ravel().tolist()}))
