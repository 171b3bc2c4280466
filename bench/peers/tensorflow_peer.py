"""TensorFlow as a peer of the benchmark, as a graph or under XLA. serve.ts describes the protocol."""

import json
import math
import resource
import statistics
import sys
import time

import numpy as np
import tensorflow as tf

REQUEST = json.loads(sys.argv[1])
TASK = REQUEST["task"]
ANSWER_SAMPLES = 1000
SHORTEST_TIMED_SECONDS = 0.0002

tf.config.threading.set_intra_op_parallelism_threads(REQUEST["threads"])
tf.config.threading.set_inter_op_parallelism_threads(REQUEST["threads"])
compiled = tf.function(jit_compile=REQUEST["peer"] == "tensorflow-xla")


def pattern(spec, seed=0):
    """The values of fillPattern in cases.ts."""
    first = (np.arange(math.prod(spec["shape"]), dtype=np.uint32) + np.uint32(1 + 7919 * seed)) * np.uint32(0x9E3779B1)
    mixed = (first ^ (first >> np.uint32(15))) * np.uint32(0x85EBCA6B)
    values = spec["low"] + (spec["high"] - spec["low"]) * mixed.astype(np.float64) / 2**32
    return tf.constant(values.reshape(spec["shape"]).astype(np.int32 if spec.get("integers") else np.float32))


def adam_step(loss_of, variables, learning_rate):
    """One compiled step: forward, gradients and TensorFlow's fused Adam op. It returns the loss before the update."""
    slots = [(tf.Variable(tf.zeros_like(one)), tf.Variable(tf.zeros_like(one))) for one in variables]
    count = tf.Variable(0.0)

    @compiled
    def step(*inputs):
        with tf.GradientTape() as tape:
            loss = loss_of(*inputs)
        steps = count.assign_add(1.0)
        for variable, (mean, variance), gradient in zip(variables, slots, tape.gradient(loss, variables)):
            tf.raw_ops.ResourceApplyAdam(
                var=variable.handle, m=mean.handle, v=variance.handle, beta1_power=0.9**steps, beta2_power=0.999**steps,
                lr=learning_rate, beta1=0.9, beta2=0.999, epsilon=1e-7, grad=tf.convert_to_tensor(gradient),
            )
        return loss

    return step


def mnist_step():
    shapes = [[3, 3, 1, 32], [32], [3, 3, 32, 64], [64], [1600, 128], [128], [128, 10], [10]]
    weights = [tf.Variable(pattern({"shape": shape, "low": -0.1, "high": 0.1}, seed)) for seed, shape in enumerate(shapes)]

    def loss_of(x, labels):
        for kernel, bias in (weights[0:2], weights[2:4]):
            x = tf.nn.max_pool2d(tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, kernel, 1, "VALID"), bias)), 2, 2, "VALID")
        x = tf.nn.relu(tf.nn.bias_add(tf.reshape(x, [-1, 1600]) @ weights[4], weights[5]))
        logits = tf.nn.bias_add(x @ weights[6], weights[7])
        return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))

    return adam_step(loss_of, weights, 1e-3)


def prepare():
    """Returns a function that does the task once and gives a tensor."""
    kind, x = TASK["kind"], pattern(TASK["input"])
    if kind == "mnist":
        step, labels = mnist_step(), pattern({"shape": x.shape[:1], "low": 0, "high": 10, "integers": True})
        return lambda: step(x, labels)
    if kind in ("inference", "training"):
        model = tf.saved_model.load(f"{TASK['folder']}/{TASK['model']}")
        signature = model.signatures["serving_default"]
        predict = lambda inputs: signature(input=inputs)["output_0"]
        if kind == "inference":
            call = compiled(predict)
        else:
            target = pattern({"shape": [x.shape[0], *signature.outputs[0].shape[1:]], "low": 0, "high": 1}, 1)
            loss_of = lambda inputs: tf.reduce_sum(predict(inputs) * target)
            call = adam_step(loss_of, signature.trainable_variables, 1e-5)
        # The model owns the variables, and so must outlive this function.
        return lambda keep=model: call(x)
    y = pattern(TASK["input"], 1)
    chain = compiled(lambda a, b: tf.nn.relu(a * b + a) * 0.5 - b)
    total = compiled(tf.reduce_sum)
    return {"matmul": lambda: tf.matmul(x, y), "add": lambda: tf.add(x, y), "chain": lambda: chain(x, y), "sum": lambda: total(x)}[kind]


def median_seconds(run, duration):
    def time_group(calls):
        start = time.perf_counter()
        for _ in range(calls):
            run()
        return time.perf_counter() - start

    calls, times, end = 1, [], time.perf_counter() + duration
    while not times or time.perf_counter() < end:
        elapsed = time_group(calls)
        if elapsed < SHORTEST_TIMED_SECONDS:
            calls *= 2
        else:
            times.append(elapsed / calls)
    return statistics.median(times)


def main():
    run = prepare()
    answer = run().numpy().ravel()
    if TASK["kind"] in ("mnist", "training"):
        # The second loss shows that the gradients and the update were right.
        answer = np.append(answer, run().numpy())
    print(json.dumps(answer[:: math.ceil(answer.size / ANSWER_SAMPLES)].tolist()), flush=True)
    for line in sys.stdin:
        milliseconds = 1000 * median_seconds(run, float(line) / 1000)
        peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(json.dumps({"milliseconds": milliseconds, "peakBytes": peak}), flush=True)


main()
