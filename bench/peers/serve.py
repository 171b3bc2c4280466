"""What the Python peers share. serve.ts describes the protocol."""

import json
import math
import resource
import statistics
import sys
import time

import numpy as np

REQUEST = json.loads(sys.argv[1])
TASK = REQUEST["task"]
ANSWER_SAMPLES = 1000
SHORTEST_TIMED_SECONDS = 0.0002


def fill_pattern(spec, seed=0):
    """The values of fillPattern in cases.ts."""
    first = (np.arange(math.prod(spec["shape"]), dtype=np.uint32) + np.uint32(1 + 7919 * seed)) * np.uint32(0x9E3779B1)
    mixed = (first ^ (first >> np.uint32(15))) * np.uint32(0x85EBCA6B)
    values = spec["low"] + (spec["high"] - spec["low"]) * mixed.astype(np.float64) / 2**32
    return values.reshape(spec["shape"]).astype(np.int32 if spec.get("integers") else np.float32)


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


def serve(run, next_answer):
    """next_answer does the task once, and gives an array. It is empty if it cannot be compared with the others'."""
    answer = np.ravel(next_answer())
    if TASK["kind"] in ("mnist", "training"):
        # The second loss shows that the gradients and the update were right.
        answer = np.append(answer, next_answer())
    print(json.dumps(answer[:: max(1, math.ceil(answer.size / ANSWER_SAMPLES))].tolist()), flush=True)
    for line in sys.stdin:
        milliseconds = 1000 * median_seconds(run, float(line) / 1000)
        peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(json.dumps({"milliseconds": milliseconds, "peakBytes": peak}), flush=True)
