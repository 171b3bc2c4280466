"""TensorFlow as a peer of the benchmark, as a graph or under XLA."""

import tensorflow as tf
from serve import REQUEST, TASK, fill_pattern, serve

tf.config.threading.set_intra_op_parallelism_threads(REQUEST["threads"])
tf.config.threading.set_inter_op_parallelism_threads(REQUEST["threads"])
compiled = tf.function(jit_compile=REQUEST["peer"] == "tensorflow-xla")


def pattern(spec, seed=0):
    return tf.constant(fill_pattern(spec, seed))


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


run = prepare()
serve(run, lambda: run().numpy())
