"""Writes test/fixtures/hub with TensorFlow 2.19: a model laid out as TensorFlow 1's Hub modules are, with a checkpoint
but no saver and no main op, and the answers that tf.saved_model.load gives for it."""

import json
import pathlib
import shutil

import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

v1 = tf.compat.v1
ROOT = pathlib.Path(__file__).resolve().parent.parent / "test" / "fixtures" / "hub"
MODEL = ROOT / "model"
WORDS = ["race", "pond", "mill", "weir"]


def build():
    """Gives the signatures, and the op that fills the mutable table."""
    words = v1.placeholder(tf.string, [None], "words")
    vocabulary = tf.constant("SAVEDMODEL-ASSET", name="vocabulary")
    index = tf.lookup.TextFileIndex
    lines = tf.lookup.TextFileInitializer(vocabulary, tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER)
    ids = v1.lookup.StaticHashTable(lines, 4).lookup(words)
    v1.set_random_seed(0)
    normal = v1.random_normal_initializer()
    parts = v1.get_variable("parts", [5, 3], initializer=normal, partitioner=v1.fixed_size_partitioner(2), use_resource=False)
    columns = v1.fixed_size_partitioner(2, axis=1)
    kernel = v1.get_variable("dense/kernel", [3, 2], initializer=normal, partitioner=columns, use_resource=True)
    bias = v1.get_variable("dense/bias", [2], initializer=normal, use_resource=True)
    scale = v1.get_variable("scale", [], initializer=normal, use_resource=False, trainable=False)
    v1.get_variable("unused", [2], initializer=normal)
    y = (tf.gather(tf.convert_to_tensor(parts), ids) @ tf.convert_to_tensor(kernel) + bias) * scale

    local = [v1.GraphKeys.LOCAL_VARIABLES]
    calls = v1.Variable(10, name="calls", trainable=False, collections=local)
    gain = v1.Variable(2.0, name="gain", collections=local)
    with tf.name_scope("scope"):
        counts = tf.lookup.experimental.MutableHashTable(tf.string, tf.int32, 0, name="counts")
    signatures = {
        "default": {"y": y * gain},
        "tally": {"calls": tf.convert_to_tensor(calls.assign_add(tf.size(words)))},
        "counts": {"counts": counts.lookup(words)},
    }
    return {name: v1.saved_model.predict_signature_def({"words": words}, one) for name, one in signatures.items()}, counts


def write_model():
    with tf.Graph().as_default() as graph, v1.Session() as session:
        signatures, counts = build()
        meta_graph = v1.train.export_meta_graph(strip_default_attrs=True)
        session.run([v1.global_variables_initializer(), counts.insert(["mill"], [7])])
        v1.train.Saver().save(session, str(MODEL / "variables" / "variables"), write_meta_graph=False, write_state=False)
    # Python cannot import this collection, which names the table by its key.
    del meta_graph.collection_def["saveable_objects"]
    for name, signature in signatures.items():
        meta_graph.signature_def[name].CopyFrom(signature)
    meta_graph.asset_file_def.add(filename="words.txt").tensor_info.name = "vocabulary:0"
    (MODEL / "assets" / "words.txt").write_text("mill\nrace\nwheel\nweir\n")
    (MODEL / "saved_model.pb").write_bytes(saved_model_pb2.SavedModel(meta_graphs=[meta_graph]).SerializeToString())
    # The field `format`, as FORMAT_V3.
    (MODEL / "tfhub_module.pb").write_bytes(b"\x08\x03")


def main():
    shutil.rmtree(ROOT, ignore_errors=True)
    for name in ["variables", "assets"]:
        (MODEL / name).mkdir(parents=True)
    write_model()
    model = tf.saved_model.load(str(MODEL), tags=[])
    calls = []
    for name in ["default", "tally"]:
        outputs = {key: value.numpy().tolist() for key, value in model.signatures[name](words=tf.constant(WORDS)).items()}
        calls.append({"signature": name, "inputs": {"words": WORDS}, "outputs": outputs})
    (ROOT / "answers.json").write_text(json.dumps({"calls": calls}) + "\n")


main()
