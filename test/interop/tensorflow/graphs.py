"""Runs the GraphDefs that Millrace wrote, and writes and runs some of TensorFlow's own.

Usage: graphs.py JOBS ANSWERS. A job is a base64 GraphDef and a list of runs, which share one session.
"""

import base64
import json
import sys

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
POINT = [[0.5, -1.0], [2.0, 0.25]]


def answer(session, run):
    try:
        values, _ = session.run([run.get("fetches", []), run.get("targets", [])], run.get("feeds", {}))
        return {"values": [np.asarray(value).tolist() for value in values]}
    except tf.errors.OpError as error:
        return {"code": error.error_code, "message": error.message[-300:]}


def run_job(job):
    with tf.Graph().as_default() as graph:
        v1.import_graph_def(v1.GraphDef.FromString(base64.b64decode(job["graphDef"])), name="")
        if job.get("differentiates"):
            y, x = (graph.get_tensor_by_name(name) for name in ("y:0", "x:0"))
            tf.identity(v1.gradients(y, x)[0], name="their_gradient")
        with v1.Session() as session:
            return [answer(session, run) for run in job["runs"]]


def function_of_x(body):
    """Has nodes x, y and gradient, so that Millrace can also add a gradient of its own."""

    def build():
        x = v1.placeholder(tf.float32, [None, 2], name="x")
        y = tf.identity(body(x), name="y")
        tf.identity(v1.gradients(y, x)[0], name="gradient")
        return [{"fetches": ["y:0", "gradient:0"], "feeds": {"x:0": point}} for point in (POINT, [[-1.0, -2.0], [0.0, 1.0]])]

    return build


def branch(x):
    return tf.cond(tf.reduce_sum(x) > 0, lambda: tf.reduce_sum(tf.square(x @ x)), lambda: tf.reduce_sum(tf.exp(x)))


def loop(x):
    return tf.reduce_sum(tf.while_loop(lambda i, _: i < 3, lambda i, p: (i + 1, tf.tanh(p @ x)), [0, x])[1])


def old_control_flow():
    v1.disable_control_flow_v2()
    x = v1.placeholder(tf.float32, [None, 2], name="x")
    tf.add(branch(x), loop(x), name="y")
    v1.enable_control_flow_v2()
    return [{"fetches": ["y:0"], "feeds": {"x:0": POINT}}]


def training(use_resource):
    def build():
        x = v1.placeholder(tf.float32, [None, 2], name="x")
        w = v1.Variable([[1.0], [-1.0]], name="w", use_resource=use_resource)
        loss = tf.reduce_mean(tf.square(x @ w - 1.0), name="loss")
        v1.train.MomentumOptimizer(0.1, 0.5).minimize(loss, name="train")
        v1.train.Saver()
        v1.global_variables_initializer()
        look = {"fetches": ["loss:0"], "feeds": {"x:0": POINT}}
        step = {"targets": ["train"], "feeds": {"x:0": POINT}}
        return [look, {"targets": ["init"]}, look, step, step, step, look]

    return build


def queue():
    fifo = v1.FIFOQueue(4, [tf.float32, tf.int32], shapes=[[2], []])
    fifo.enqueue_many([v1.placeholder(tf.float32, name="rows"), [1, 2]], name="enqueue")
    fifo.dequeue(name="one")
    fifo.dequeue_up_to(5, name="rest")
    fifo.close(name="close")
    enqueue = {"targets": ["enqueue"], "feeds": {"rows:0": POINT}}
    one, rest = ({"fetches": [f"{name}:0", f"{name}:1"]} for name in ("one", "rest"))
    return [enqueue, one, enqueue, {"targets": ["close"]}, enqueue, rest, one]


BUILDERS = {
    "dense": function_of_x(lambda x: tf.reduce_mean(tf.square(tf.nn.relu(x @ x + [1.0, 2.0])))),
    "call": function_of_x(tf.function(lambda x: tf.reduce_sum(tf.sin(x) * x))),
    "branch": function_of_x(branch),
    "loop": function_of_x(loop),
    "Switch and Merge": old_control_flow,
    "resource variables": training(True),
    "reference variables": training(False),
    "queue": queue,
}


def make_job(name, build):
    with tf.Graph().as_default() as graph:
        runs = build()
    job = {"name": name, "graphDef": base64.b64encode(graph.as_graph_def().SerializeToString()).decode(), "runs": runs}
    return {**job, "answers": run_job(job)}


if __name__ == "__main__":
    with open(sys.argv[1]) as source:
        ours = [run_job(job) for job in json.load(source)]
    theirs = [make_job(name, build) for name, build in BUILDERS.items()]
    with open(sys.argv[2], "w") as target:
        json.dump({"ours": ours, "theirs": theirs}, target)
