"""Runs FunctionDefs and verifies MLIR with real TensorFlow, in the way that answer.py answers about ops.

A question is {"library", "mlir", "inputs", "variables"}: a FunctionDefLibrary in base64 whose last function is called
with the inputs and then with handles to the variables, and a module for the standard pipeline.
"""

import base64
import sys
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.append(str(Path(__file__).parents[3] / "scripts" / "record-op-cases"))

import tensorflow as tf
from answer import pack, serve, unpack
from tensorflow.core.framework import function_pb2
from tensorflow.python.eager import context, execute


def call(question):
    functions = function_pb2.FunctionDefLibrary.FromString(base64.b64decode(question["library"])).function
    for function in functions:
        context.context().add_function_def(function)
    variables = [tf.Variable(unpack(packed)) for packed in question["variables"]]
    inputs = [*map(unpack, question["inputs"]), *(variable.handle for variable in variables)]
    signature = functions[-1].signature
    if any(node.op == "SymbolicGradient" for node in functions[-1].node_def):
        # Its kernel fails even on TensorFlow's own functions. A partitioned call expands the op instead.
        outputs = tf.raw_ops.PartitionedCall(args=inputs, Tout=[arg.type for arg in signature.output_arg], f=signature.name)
    else:
        outputs = execute.execute(signature.name, len(signature.output_arg), inputs, None, context.context())
    return [pack(output) for output in outputs or []]


def optimise(question):
    return tf.mlir.experimental.run_pass_pipeline(question["mlir"], "tf-standard-pipeline")


def attempt(step, question):
    try:
        return {"value": step(question)}
    except tf.errors.OpError as error:
        return {"error": error.message}


serve(lambda question: {"call": attempt(call, question), "pipeline": attempt(optimise, question)})
