"""Answers questions about ops with real TensorFlow: a JSON line on standard input gets one in the named file.

A question is {"signature": name}, or a call: {"op", "attrs", "inputs"} with every attribute given. A call may add
"variables" or "steps" (see test/ops/suite/cases.ts), and "dy": a list of output gradients, or true to have some made up.
"""

import base64
import json
import sys

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context, execute
from tensorflow.python.framework import op_def_library, op_def_registry

# On several threads, TensorFlow's CropAndResizeGradImage loses updates where boxes overlap.
tf.config.threading.set_intra_op_parallelism_threads(1)

STATUS_NAMES = {getattr(tf.errors, name): name for name in dir(tf.errors) if name.isupper()}
FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b", "type": "type", "shape": "shape", "func": "func"}


def unpack(packed):
    dtype = tf.as_dtype(packed["dtype"])
    if dtype == tf.string:
        flat = np.array([base64.b64decode(text) for text in packed["strings"]], dtype=object)
    else:
        flat = np.frombuffer(base64.b64decode(packed["data"]), dtype.as_numpy_dtype)
    return tf.constant(flat.reshape(packed["shape"]), dtype)


def pack(tensor):
    packed = {"dtype": tensor.dtype.name, "shape": tensor.shape.as_list()}
    if tensor.dtype == tf.string:
        packed["strings"] = [base64.b64encode(text).decode() for text in tf.reshape(tensor, [-1]).numpy()]
    else:
        packed["data"] = base64.b64encode(tf.reshape(tensor, [-1]).numpy().tobytes()).decode()
    return packed


def to_attr(kind, value):
    if kind.startswith("list("):
        return [to_attr(kind[5:-1], item) for item in value]
    if kind == "type":
        return tf.as_dtype(value).as_datatype_enum
    if kind == "shape" and value is not None:
        return [None if size == "NaN" else size for size in value]
    if kind == "string":
        return value.encode()
    return float(value) if kind == "float" else value


def count_of(arg, attrs):
    if arg.number_attr:
        return attrs[arg.number_attr]
    return len(attrs[arg.type_list_attr]) if arg.type_list_attr else 1


def is_inexact(tensor):
    return tensor.dtype.is_floating or tensor.dtype.is_complex


def made_up_gradient(output):
    real, imaginary = np.random.RandomState(0).uniform(-2, 2, [2, *output.shape])
    return tf.cast(real + 1j * imaginary if output.dtype.is_complex else real, output.dtype)


def gradients(tape, inputs, outputs, given):
    if given is True:
        dy = [made_up_gradient(output) if is_inexact(output) else None for output in outputs]
    else:
        dy = [packed and unpack(packed) for packed in given]
    used = [at for at, gradient in enumerate(dy) if gradient is not None]
    sources = {at: tensor for at, tensor in enumerate(inputs) if is_inexact(tensor)}
    found = tape.gradient([outputs[at] for at in used], sources, [dy[at] for at in used])
    dx = [found.get(at) for at in range(len(inputs))]
    return {
        name: [None if tensor is None else pack(tf.convert_to_tensor(tensor)) for tensor in tensors]
        for name, tensors in [("dy", dy), ("dx", dx)]
    }


# Ops that TensorFlow cannot run eagerly, as functions to trace. TopK's only kernel is that of its successor.
STAND_INS = {
    "AccumulateNV2": lambda inputs, attrs: [tf.raw_ops.AccumulateNV2(inputs=inputs, shape=attrs["shape"])],
    "Const": lambda _, attrs: [unpack(attrs["value"])],
    "TopK": lambda inputs, attrs: tf.raw_ops.TopKV2(input=inputs[0], k=attrs["k"], sorted=attrs["sorted"]),
}


def add_node(step, inputs):
    # A traced function has no references, so a table op of the first version is answered by the second.
    name, given = step["op"], step["attrs"]
    definition = op_def_registry.get(name)
    if any(arg.is_ref for arg in [*definition.input_arg, *definition.output_arg]):
        name += "V2"
    arguments = {one.name: to_attr(one.type, given[one.name]) for one in definition.attr}
    for arg in definition.input_arg:
        own, inputs = inputs[: count_of(arg, given)], inputs[count_of(arg, given) :]
        arguments[arg.name] = own if arg.number_attr or arg.type_list_attr else own[0]
        for inferred in [arg.type_attr, arg.type_list_attr, arg.number_attr]:
            arguments.pop(inferred, None)
    results = op_def_library.apply_op(name, **arguments)
    return [] if isinstance(results, tf.Operation) else tf.nest.flatten(results)


def run_steps(steps, inputs):
    values = list(inputs)
    for step in steps:
        values += add_node(step, [values[at] for at in step["inputs"]])
    return [value for value in values[len(inputs) :] if value.dtype not in (tf.resource, tf.variant)]


def run_traced(body):
    return {"outputs": [pack(output) for output in tf.function(body, autograph=False)()]}


def run(question):
    name, given = question["op"], question["attrs"]
    inputs = [unpack(packed) for packed in question["inputs"]]
    if "steps" in question:
        return run_traced(lambda: run_steps(question["steps"], inputs))
    if name in STAND_INS:
        return run_traced(lambda: STAND_INS[name](inputs, given))
    definition = op_def_registry.get(name)
    attrs = tuple(part for one in definition.attr for part in (one.name, to_attr(one.type, given[one.name])))
    variables = {at: tf.Variable(inputs[at]) for at in question.get("variables", [])}
    inputs = [variables[at].handle if at in variables else tensor for at, tensor in enumerate(inputs)]
    count = sum(count_of(arg, given) for arg in definition.output_arg)
    with tf.GradientTape() as tape:
        tape.watch([tensor for tensor in inputs if is_inexact(tensor)])
        try:
            outputs = execute.execute(name.encode(), count, inputs=inputs, attrs=attrs, ctx=context.context()) or []
        except tf.errors.OpError as error:
            return {"error": STATUS_NAMES[error.error_code], "message": error.message}
        execute.record_gradient(name, inputs, attrs, outputs)
    answer = {"outputs": [pack(output) for output in [*outputs, *variables.values()]]}
    if question.get("dy"):
        try:
            answer["grad"] = gradients(tape, inputs, outputs, question["dy"])
        except (tf.errors.OpError, LookupError, TypeError, ValueError) as error:
            answer["message"] = f"no gradient: {error}"
    return answer


def from_attr(kind, value):
    if kind.startswith("list("):
        return [from_item(kind[5:-1], item) for item in getattr(value.list, FIELDS[kind[5:-1]])]
    return from_item(kind, getattr(value, FIELDS[kind]))


def from_item(kind, item):
    if kind == "type":
        return tf.as_dtype(item).name
    if kind == "shape":
        return None if item.unknown_rank else ["NaN" if dim.size < 0 else dim.size for dim in item.dim]
    if kind == "float" and not np.isfinite(item):
        return json.dumps(item)
    if kind == "func":
        return item.name
    return item.decode() if kind == "string" else item


def describe_arg(arg):
    # Millrace has no reference types: a resource handle stands for a table's reference to a string.
    fixed_type = arg.type and ("resource" if arg.is_ref else tf.as_dtype(arg.type).name)
    return {
        "name": arg.name,
        "type": arg.type_attr or arg.type_list_attr or fixed_type,
        "isList": bool(arg.number_attr or arg.type_list_attr),
        "lengthAttr": arg.number_attr,
    }


def describe_attr(attr):
    has_default = attr.HasField("default_value")
    return {"kind": attr.type, **({"default": from_attr(attr.type, attr.default_value)} if has_default else {})}


def signature(name):
    definition = op_def_registry.get(name)
    return definition and {
        "inputs": [describe_arg(arg) for arg in definition.input_arg],
        "outputs": [describe_arg(arg) for arg in definition.output_arg],
        "attrs": {attr.name: describe_attr(attr) for attr in definition.attr},
    }


def serve(answer):
    with open(sys.argv[1], "w") as answers:
        for line in sys.stdin:
            print(json.dumps(answer(json.loads(line))), file=answers, flush=True)


if __name__ == "__main__":
    serve(lambda question: signature(question["signature"]) if "signature" in question else run(question))
