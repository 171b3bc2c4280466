"""TensorFlow's twin of studies/sparse-step.ts: graphs that scatter IndexedSlices."""

import json
import statistics
import sys
import time

import numpy as np
import tensorflow as tf

TASK = json.loads(sys.argv[1])
SHAPE = [TASK["rows"], TASK["width"]]
RATE = TASK["learningRate"]
tf.config.threading.set_intra_op_parallelism_threads(TASK["threads"])
tf.config.threading.set_inter_op_parallelism_threads(TASK["threads"])


def ids_of(step):
    at = np.arange(TASK["batch"], dtype=np.int64)
    return tf.constant((31 * (step * TASK["batch"] + at) ** 2 + 7919 * at) % TASK["rows"], tf.int32)


def summed(gradient):
    ids, places = tf.unique(gradient.indices)
    return ids, tf.math.unsorted_segment_sum(gradient.values, places, tf.size(ids))


def sgd(table):
    return lambda gradient: table.scatter_sub(tf.IndexedSlices(RATE * gradient.values, gradient.indices))


def adagrad(table):
    squares = tf.Variable(tf.fill(SHAPE, 0.1))

    def update(gradient):
        ids, rows = summed(gradient)
        # This is faster than ResourceSparseApplyAdagradV2.
        square = tf.gather(squares, ids) + tf.square(rows)
        squares.scatter_update(tf.IndexedSlices(square, ids))
        table.scatter_sub(tf.IndexedSlices(RATE * rows * tf.math.rsqrt(square + 1e-7), ids))

    return update


def lazy_adam(table):
    means, squares, count = tf.Variable(tf.zeros(SHAPE)), tf.Variable(tf.zeros(SHAPE)), tf.Variable(0.0)

    def update(gradient):
        ids, rows = summed(gradient)
        steps = count.assign_add(1.0)
        mean = 0.9 * tf.gather(means, ids) + 0.1 * rows
        square = 0.999 * tf.gather(squares, ids) + 0.001 * tf.square(rows)
        rate = RATE * tf.sqrt(1 - 0.999**steps) / (1 - 0.9**steps)
        means.scatter_update(tf.IndexedSlices(mean, ids))
        squares.scatter_update(tf.IndexedSlices(square, ids))
        table.scatter_sub(tf.IndexedSlices(rate * mean / (tf.sqrt(square) + 1e-7), ids))

    return update


def measure(optimizer, uses_xla):
    table = tf.Variable(tf.ones(SHAPE))
    update = optimizer(table)

    @tf.function(jit_compile=uses_xla)
    def step(ids):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.square(tf.gather(table, ids)))
        update(tape.gradient(loss, table))
        return loss

    concrete = step.get_concrete_function(BATCHES[0])
    laps = []
    for ids in BATCHES:
        start = time.perf_counter()
        loss = float(concrete(ids))
        laps.append(1000 * (time.perf_counter() - start))
    return {"milliseconds": statistics.median(laps[TASK["warmUp"] :]), "loss": loss}


BATCHES = [ids_of(step) for step in range(TASK["warmUp"] + TASK["steps"])]
# XLA is much slower where ids must be made unique.
readings = {
    "SGD": min(measure(sgd, False), measure(sgd, True), key=lambda reading: reading["milliseconds"]),
    "Adagrad": measure(adagrad, False),
    "lazy Adam": measure(lazy_adam, False),
}
print(json.dumps(readings))
