"""Reads the checkpoints and logs in the given folder with TensorFlow, writes its own there, and reports in JSON."""

import json
import os
import sys

import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

os.chdir(sys.argv[1])


def read_bundle():
    reader = tf.train.load_checkpoint("bundle")
    described = {}
    for key, dtype in reader.get_variable_to_dtype_map().items():
        value = tf.constant(reader.get_tensor(key), dtype).numpy()
        content = [item.hex() for item in value.flat] if dtype == tf.string else value.tobytes().hex()
        described[key] = [dtype.name, list(value.shape), content]
    return described


def dense(kernel, bias):
    layer = tf.Module()
    layer.kernel = tf.Variable(kernel)
    layer.bias = tf.Variable(bias)
    return layer


def continue_training():
    """Restores into matching objects, then adds the next checkpoint to the same folder."""
    model = tf.Module()
    model.layers = [dense(tf.zeros([3, 2]), tf.zeros([2]))]
    kernel = model.layers[0].kernel
    optimizer = tf.compat.v1.train.AdamOptimizer()
    optimizer.iterations = tf.Variable(0)
    optimizer._track_trackable(optimizer.iterations, "iterations")
    checkpoint = tf.train.Checkpoint(model=model, optimizer=optimizer)
    latest = tf.train.latest_checkpoint("trained")
    checkpoint.restore(latest).assert_consumed()
    report = {
        "latest": latest,
        "kernel": kernel.numpy().tolist(),
        "m": optimizer.get_slot(kernel, "m").numpy().tolist(),
        "iterations": int(optimizer.iterations),
    }
    kernel.assign(2 * kernel)
    optimizer.get_slot(kernel, "m").assign(tf.ones([3, 2]))
    manager = tf.train.CheckpointManager(checkpoint, "trained", max_to_keep=2)
    manager.save()
    return {**report, "kept": manager.checkpoints}


def restore_loaded_models():
    module, keras = (tf.saved_model.load(os.path.join(sys.argv[2], name)) for name in ["module", "keras"])
    tf.train.Checkpoint(module=module, keras=keras).restore(tf.train.latest_checkpoint("loaded")).expect_partial()
    served = keras.signatures["serving_default"].variables
    return {
        "w": module.w.numpy().tolist(),
        "count": module.signatures["count"](word=tf.constant("old"))["count"].numpy().tolist(),
        "keras": sorted({float(tf.reduce_max(variable)) for variable in served}),
    }


def write_version_1():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        halves = tf.compat.v1.fixed_size_partitioner(2)
        tf.compat.v1.get_variable("dense/kernel", [4], initializer=tf.ones_initializer(), partitioner=halves)
        tf.compat.v1.get_variable("step", initializer=tf.constant(7, tf.int64))
        session.run(tf.compat.v1.global_variables_initializer())
        tf.compat.v1.train.Saver().save(session, os.path.abspath("v1/model.ckpt"), global_step=7)


def read_curves(run):
    events = EventAccumulator(run).Reload()
    return {tag: [[point.step, point.value] for point in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


answers = {
    "bundle": read_bundle(),
    "trained": continue_training(),
    "loaded": restore_loaded_models(),
    "curves": {run: read_curves(f"logs/{run}") for run in ["train", "validation", "custom"]},
}
write_version_1()
with open("answers.json", "w", encoding="utf-8") as file:
    json.dump(answers, file)
