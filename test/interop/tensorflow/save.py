"""Loads SavedModels with both of TensorFlow's loaders, calls them, and writes down what they give.

usage: save.py JOBS.json ANSWERS.json
"""

import base64
import json
import sys

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1

# This pass changes the answer of module-detection-nms, whoever saved it (see docs/testing.md).
tf.config.optimizer.set_experimental_options({"arithmetic_optimization": False})
SESSION_CONFIG = v1.ConfigProto(graph_options={"rewrite_options": {"arithmetic_optimization": "OFF"}})


def decode(stored):
    if "strings" in stored:
        values = np.array([base64.b64decode(text) for text in stored["strings"]], object)
    else:
        values = np.frombuffer(base64.b64decode(stored["data"]), tf.as_dtype(stored["dtype"]).as_numpy_dtype)
    return values.reshape(stored["shape"])


def encode(value):
    array = np.asarray(value, object if isinstance(value, bytes) else None)
    stored = {"dtype": tf.as_dtype(array.dtype).name, "shape": array.shape}
    if array.dtype == object:
        return {**stored, "strings": [base64.b64encode(text).decode() for text in array.flat]}
    return {**stored, "data": base64.b64encode(array.tobytes()).decode()}


def call_object(model, call):
    inputs = {key: tf.constant(decode(value), value["dtype"]) for key, value in call["inputs"].items()}
    return model.signatures[call["signature"]](**inputs)


def run_objects(path, job):
    model = tf.saved_model.load(path, job["tags"])
    results = (call_object(model, call) for call in job["calls"])
    return [{key: encode(value.numpy()) for key, value in result.items()} for result in results]


def run_gradients(path, job):
    """For each call, the gradients of the sum of the squares of y."""
    model = tf.saved_model.load(path)
    answers = []
    for call in job["calls"]:
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.square(call_object(model, call)["y"]))
        gradients = tape.gradient(loss, list(model.trainable_variables), unconnected_gradients="zero")
        names = [variable.name.removesuffix(":0") for variable in model.trainable_variables]
        answers.append({name: encode(tf.convert_to_tensor(one).numpy()) for name, one in zip(names, gradients)})
    return answers


def run_session(path, job):
    with tf.Graph().as_default(), v1.Session(config=SESSION_CONFIG) as session:
        meta_graph = v1.saved_model.loader.load(session, job["tags"], path)
        if job.get("resaves"):
            saver = v1.train.Saver(saver_def=meta_graph.saver_def)
            saver.restore(session, saver.save(session, f"{path}-checkpoint", write_meta_graph=False, write_state=False))
        answers = []
        for call in job["calls"]:
            signature = meta_graph.signature_def[call["signature"]]
            feeds = {signature.inputs[key].name: decode(value) for key, value in call["inputs"].items()}
            results = session.run({key: info.name for key, info in signature.outputs.items()}, feeds)
            answers.append({key: encode(value) for key, value in results.items() if value is not None})
        return answers


RUNNERS = {"tf.saved_model.load": run_objects, "the v1 loader": run_session, "a GradientTape": run_gradients}


def attempt(runner, path, job):
    try:
        return {"results": runner(path, job)}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


def answer(runner, job):
    found = attempt(runner, job["path"], job)
    if "error" in found and "original" in job:
        found["errorOfOriginal"] = attempt(runner, job["original"], job).get("error")
    return found


def main(jobs_path, answers_path):
    with open(jobs_path) as file:
        jobs = json.load(file)
    answers = [{way: answer(RUNNERS[way], job) for way in job["ways"]} for job in jobs]
    with open(answers_path, "w") as file:
        json.dump(answers, file)


main(*sys.argv[1:])
