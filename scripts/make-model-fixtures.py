"""Writes test/fixtures/models with TensorFlow 2.19: small models, and the answers that TensorFlow gives for them."""

import contextlib
import json
import pathlib
import shutil
import tempfile

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

v1 = tf.compat.v1
ROOT = pathlib.Path(__file__).resolve().parent.parent / "test" / "fixtures" / "models"
RANDOM = np.random.default_rng(0)


def floats(*shape, low=-1.0, high=1.0):
    return RANDOM.uniform(low, high, shape).round(2).astype(np.float32)


def plain(value):
    """Nested lists for JSON."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    array = np.asarray(tf.convert_to_tensor(value) if isinstance(value, tf.IndexedSlices) else value)
    if array.dtype.kind in "OS":
        return np.vectorize(bytes.decode, otypes=[object])(array).tolist()
    return array.tolist()


def write_json(path, content):
    (ROOT / path).write_text(json.dumps(content) + "\n")


def record_calls(name, calls, original=None, gradients=()):
    """Runs calls in order on one loaded model. A gradient is that of the sum of the squares of output "y"."""
    model = tf.saved_model.load(str(ROOT / name))
    answers = {"gradients": [], "calls": []}

    def run(signature, inputs):
        return model.signatures[signature](**{key: tf.constant(value) for key, value in inputs.items()})

    # TensorFlow cannot differentiate a loaded loop that holds a conditional, so it is given the original.
    for signature, inputs in gradients:
        with tf.GradientTape() as tape:
            outputs = getattr(original, signature)(**{key: tf.constant(value) for key, value in inputs.items()})
            loss = tf.reduce_sum(outputs["y"] ** 2)
        found = {one.name.removesuffix(":0"): tape.gradient(loss, one) for one in tape.watched_variables()}
        answers["gradients"].append({"signature": signature, "inputs": plain(inputs), "variables": plain(found)})
    for signature, inputs in calls:
        outputs = plain(run(signature, inputs))
        answers["calls"].append({"signature": signature, "inputs": plain(inputs), "outputs": outputs})
    write_json(f"{name}.json", answers)


def keras_model():
    """Its table is large enough for a read of its own, and regular so that it compresses."""
    ids = keras.Input([3], dtype="int32", name="ids")
    table = keras.layers.Embedding(9000, 8, name="table")
    hidden = keras.layers.Dense(4, activation="silu", name="hidden")(table(ids))
    model = keras.Model(ids, {"y": keras.layers.Dense(2, name="head")(hidden)})
    table.set_weights([np.tile(floats(9, 8), [1000, 1])])
    model.export(str(ROOT / "keras"), verbose=False)
    batches = [[[1, 2, 8999]], [[0, 0, 4], [5, 6, 7], [3, 3, 3]]]
    record_calls("keras", [("serving_default", {"ids": np.int32(batch)}) for batch in batches])


class Module(tf.Module):
    def __init__(self, words):
        self.w = tf.Variable(floats(3, 3), name="w")
        self.embedding = tf.Variable(floats(5, 3), name="embedding")
        self.unused = tf.Variable(1.0, name="unused")
        self.log = tf.Variable([1.0], shape=[None], trainable=False, name="log")
        index = tf.lookup.TextFileIndex
        lines = tf.lookup.TextFileInitializer(words, tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER)
        self.vocabulary = tf.lookup.StaticHashTable(lines, 4)
        self.counts = tf.lookup.experimental.MutableHashTable(tf.string, tf.int32, 0)
        self.counts.insert(["old"], [7])

    def loop(self, x, steps):
        states = tf.TensorArray(tf.float32, size=steps)
        for step in tf.range(steps):
            x = tf.tanh(x @ self.w) if step % 2 == 0 else x * 0.5
            states = states.write(step, x)
        return {"y": states.stack()}

    def choose(self, x, which):
        return {"y": tf.switch_case(which, [lambda: x @ self.w, lambda: -x, lambda: x[:, :1]])}

    def rounded(self, x):
        @tf.custom_gradient
        def round_through(value):
            return tf.round(value), lambda dy: dy * tf.cos(value)

        return {"y": round_through(3 * x @ self.w)}

    def embed(self, words):
        return {"y": tf.gather(self.embedding, self.vocabulary.lookup(words))}

    def count(self, word):
        self.counts.insert(word, self.counts.lookup(word) + 1)
        return {"count": self.counts.lookup(word)}

    def append(self, item=tf.constant(9.0)):
        length = tf.shape(self.log)[0]
        self.log.assign(tf.concat([self.log, [item]], 0))
        return {"before": length, "log": self.log.read_value()}

    def leak(self, path):
        tf.io.write_file(path, tf.io.encode_jpeg(tf.zeros([1, 1, 1], tf.uint8)))
        return {"path": path}


def module_model():
    words = pathlib.Path("words.txt")
    words.write_text("mill\nrace\nwheel\nweir\n")
    module = Module(str(words))
    rows, integer, text = tf.TensorSpec([None, 3]), tf.TensorSpec([], tf.int32), tf.TensorSpec([], tf.string)
    specs = {
        "loop": [rows, integer],
        "choose": [rows, integer],
        "rounded": [rows],
        "embed": [tf.TensorSpec([None], tf.string)],
        "count": [text],
        "append": [tf.TensorSpec([])],
        "leak": [text],
    }
    signatures = {name: tf.function(getattr(module, name), input_signature=spec) for name, spec in specs.items()}
    tf.saved_model.save(module, str(ROOT / "module"), signatures)
    x, sentence = floats(2, 3), {"words": ["race", "pond", "race"]}
    differentiated = [("loop", {"x": x, "steps": 3}), ("rounded", {"x": x}), ("embed", sentence)]
    calls = [("choose", {"x": x, "which": which}) for which in range(3)]
    calls += [("loop", {"x": floats(1, 3), "steps": 1})]
    calls += [("count", {"word": word}) for word in ["old", "new", "old"]]
    calls += [("append", {"item": 2.0}), ("append", {"item": 3.0})]
    record_calls("module", differentiated + calls, module, differentiated)


def v1_graph():
    """Gives each signature's inputs and outputs."""
    x = v1.placeholder(tf.float32, [None, 3], "x")
    flag = v1.placeholder_with_default(False, [], "flag")
    w = v1.Variable(floats(3, 3), name="w", use_resource=False)
    calls = v1.Variable(0, name="calls", trainable=False, use_resource=False)
    columns = v1.fixed_size_partitioner(2, axis=1)
    parts = v1.get_variable("parts", [70, 3], initializer=v1.random_normal_initializer(seed=1), partitioner=columns)
    hidden = tf.tanh(x @ w, name="hidden")

    def counted():
        count = tf.cast(v1.assign_add(calls, 1), tf.float32)
        return hidden * count, tf.cond(count > 1, lambda: count + 10, lambda: -count)

    scaled, count = tf.cond(flag, counted, lambda: (hidden, tf.constant(0.0)))
    # The same predicate again, on the first conditional's result.
    shifted = tf.cond(flag, lambda: scaled + 1, lambda: scaled - 1)

    def outer(step, state):
        _, inner = tf.while_loop(lambda turn, _: turn < step, lambda turn, one: (turn + 1, one * 0.5), (0, state))
        return step + 1, tf.cond(step > 1, lambda: inner + x, lambda: tf.tanh(inner @ w))

    _, looped = tf.while_loop(lambda step, _: step < 3, outer, (0, x))
    ids = v1.placeholder(tf.int32, [None], "ids")
    loss = tf.reduce_sum(hidden**2) + tf.reduce_sum(tf.gather(w, ids))
    with tf.control_dependencies([v1.train.MomentumOptimizer(0.1, 0.9).minimize(loss, var_list=[w])]):
        trained = w + 0
    return {
        "branches": ({"x": x, "flag": flag}, {"y": shifted, "count": count}),
        "loops": ({"x": x}, {"y": looped}),
        "midway": ({"hidden": hidden}, {"y": scaled}),
        "parts": ({"ids": ids}, {"y": tf.gather(tf.convert_to_tensor(parts), ids)}),
        "train": ({"x": x, "ids": ids}, {"loss": loss, "w": trained}),
    }


def v1_models():
    with tf.Graph().as_default() as graph, v1.Session() as session:
        ports = v1_graph()
        session.run(v1.global_variables_initializer())
        signatures = {name: v1.saved_model.predict_signature_def(*pair) for name, pair in ports.items()}
        # As old exporters did.
        signatures["loops"].inputs["x"].tensor_shape.dim[0].size = 1
        builder = v1.saved_model.Builder(str(ROOT / "v1"))
        builder.add_meta_graph_and_variables(session, ["serve"], signatures, strip_default_attrs=True)
        builder.add_meta_graph(["eval", "gpu"], {"loops": signatures["loops"]})
        builder.save()

        looped = ports["loops"][1]["y"]
        tf.identity(looped, name="looped")
        frozen = v1.graph_util.convert_variables_to_constants(session, graph.as_graph_def(), ["looped"])
        tf.io.write_graph(frozen, str(ROOT), "frozen.pb", as_text=False)
        tf.io.write_graph(frozen, str(ROOT), "frozen.pbtxt")

        x = floats(2, 3)
        calls = [("loops", {"x": x}), ("branches", {"x": x}), ("midway", {"hidden": floats(4, 3)})]
        calls += [("branches", {"x": x, "flag": flag}) for flag in [True, False, True]]
        calls += [("parts", {"ids": [0, 69, 33]})] + [("train", {"x": x, "ids": [2, 2]})] * 2
        w = graph.get_tensor_by_name("w:0")
        gradient = session.run(tf.gradients(tf.reduce_sum(looped**2), w)[0], {"x:0": x})
        answers = {"gradients": [{"signature": "loops", "inputs": plain({"x": x}), "variables": plain({"w": gradient})}]}
        answers["calls"] = []
        for name, inputs in calls:
            outputs = session.run(ports[name][1], {ports[name][0][key]: value for key, value in inputs.items()})
            answers["calls"].append({"signature": name, "inputs": plain(inputs), "outputs": plain(outputs)})
        write_json("v1.json", answers)


def text_model():
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None], "x")
        y = x * v1.Variable(0.5, name="half", use_resource=True) + 2
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(ROOT / "text"))
        signature = v1.saved_model.predict_signature_def({"x": x}, {"y": y})
        builder.add_meta_graph_and_variables(session, ["serve"], {"serving_default": signature})
        builder.save(as_text=True)


def checkpoint():
    """Every dtype counts 0 to 5, and so do tensors that are stored as slices."""
    names = "float16 bfloat16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 complex64 complex128"
    counts = tf.reshape(tf.range(6), [2, 3])
    tensors = {name: tf.cast(counts, name) for name in names.split()}
    tensors.update(bool=counts > 2, string=tf.as_string(counts), empty=tf.zeros([0, 3]))
    items = [(name, "", tensor) for name, tensor in tensors.items()]
    for name in ["float32", "string"]:
        items += [(f"{name} slices", "2 3 -:0,1", tensors[name][:, :1])]
        items += [(f"{name} slices", f"2 3 {row},1:1,2", tensors[name][row : row + 1, 1:]) for row in range(2)]
    keys, slices, values = zip(*items)
    tf.raw_ops.SaveV2(prefix=str(ROOT / "dtypes"), tensor_names=keys, shape_and_slices=slices, tensors=list(values))


def state_case(op, flags, scalars):
    """Calls an op on fresh variables of shape [4, 2]."""
    arguments, recorded, variables = {}, [], []
    for arg in op_def_registry.get(op).input_arg:
        if arg.type == tf.resource.as_datatype_enum:
            positive = arg.name in ["v", "vhat", "ms", "accum", "accum_update", "gradient_squared_accumulator"]
            value = floats(4, 2, low=1, high=2) if positive else floats(4, 2, low=-0.7, high=0.7)
            variables.append(tf.Variable(value))
        elif arg.name == "indices":
            value = np.int32([[3], [0], [1]] if "Nd" in op else [3, 0, 3])
        elif arg.name in ["grad", "delta", "updates"]:
            value = floats(4 if op.startswith("ResourceApply") else 3, 2)
        else:
            value = np.int64(3) if arg.name == "global_step" else np.float32(scalars.get(arg.name, floats(low=0.1, high=0.9)))
        is_variable = arg.type == tf.resource.as_datatype_enum
        arguments[arg.name] = variables[-1].handle if is_variable else value
        recorded.append({"dtype": "resource" if is_variable else value.dtype.name, "values": plain(value)})
    getattr(tf.raw_ops, op)(**arguments, **flags)
    return {"op": op, "attrs": flags, "inputs": recorded, "after": [plain(variable) for variable in variables]}


def state_cases():
    cases = []
    for op in dir(tf.raw_ops):
        if not op.startswith(("ResourceApply", "ResourceSparseApply", "ResourceScatter")):
            continue
        switches = [one for one in op_def_registry.get(op).attr if one.type == "bool" and one.name != "use_locking"]
        cases.append(state_case(op, {}, {"lr_power": -0.5}))
        for switch in switches:
            cases.append(state_case(op, {switch.name: not switch.default_value.b}, {"lr_power": -0.3, "l1": 0}))
    write_json("state-ops.json", cases)


def main():
    shutil.rmtree(ROOT, ignore_errors=True)
    ROOT.mkdir(parents=True)
    keras.utils.set_random_seed(0)
    keras_model()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        module_model()
    checkpoint()
    state_cases()
    text_model()
    v1.disable_control_flow_v2()
    v1_models()


main()
