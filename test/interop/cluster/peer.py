"""One TensorFlow task. Each line of input is a command in JSON, and each gets one line of JSON in reply."""

import json
import os
import sys
import threading

import tensorflow as tf
from tensorflow.core.protobuf import tensorflow_server_pb2
from tensorflow.python.eager import context

servers = []
replying = threading.Lock()


def server_def(cluster, job, index):
    return tensorflow_server_pb2.ServerDef(
        cluster=tf.train.ClusterSpec(cluster).as_cluster_def(), job_name=job, task_index=index, protocol="grpc"
    )


def serialize(cluster, job, index):
    return server_def(cluster, job, index).SerializeToString().hex()


def serve(cluster, job, index, cpus=1):
    config = tf.compat.v1.ConfigProto(device_count={"CPU": cpus})
    servers.append(tf.distribute.Server(server_def(cluster, job, index), config=config))


def lead(cluster, heartbeat_timeout_ms, recoverable_jobs):
    """Hosts the coordination service as task 0 of "worker", and returns once all tasks have joined."""
    leader = "/job:worker/replica:0/task:0"
    own = context.context()
    own.configure_collective_ops(collective_leader=leader)
    own.configure_coordination_service("standalone", leader, heartbeat_timeout_in_ms=heartbeat_timeout_ms)
    own.coordination_service.recoverable_jobs.extend(recoverable_jobs)
    definition = server_def(cluster, "worker", 0)
    definition.default_session_config.CopyFrom(own.config)
    own.enable_collective_ops(definition)
    own.ensure_initialized()


def all_reduce(group_size):
    """Nobody else joins, so in a group of more than one it waits until it is failed."""
    value = tf.raw_ops.CollectiveReduceV2(
        input=1.0,
        group_size=group_size,
        group_key=group_size,
        instance_key=group_size,
        ordering_token=[],
        merge_op="Add",
        final_op="Id",
    )
    return float(value)


COMMANDS = {
    "serialize": serialize,
    "serve": serve,
    "lead": lead,
    "allReduce": all_reduce,
    "insert": lambda key, value: context.context().set_config_key_value(key, value),
    "get": lambda key: context.context().get_config_key_value(key),
    "barrier": lambda name, timeout_ms: context.context().wait_at_barrier(name, timeout_ms),
    "report": lambda code, message: context.context().report_error_to_cluster(code, message),
}


def answer(number, name, args):
    try:
        reply = {"result": COMMANDS[name](*args)}
    except Exception as error:
        reply = {"status": getattr(error, "error_code", tf.errors.UNKNOWN), "message": str(error)}
    with replying:
        print(json.dumps({"number": number, **reply}), flush=True)


for line in sys.stdin:
    threading.Thread(target=answer, args=json.loads(line)).start()
# The test has gone, and a server cannot be stopped in any other way.
os._exit(0)
