"""OpenVINO as a peer of the benchmark, in float32, through its C API. It reads the SavedModel itself."""

import ctypes
from ctypes import POINTER, Structure, byref, c_char_p, c_int64, c_size_t, c_void_p

import numpy as np
from serve import REQUEST, TASK, fill_pattern, serve

library = ctypes.CDLL(REQUEST["packages"])
library.ov_get_last_err_msg.restype = c_char_p


class Shape(Structure):
    _fields_ = [("rank", c_int64), ("sizes", POINTER(c_int64))]


class OpenShape(Structure):
    _fields_ = [("ranks", c_int64 * 2), ("ranges", c_void_p)]


def invoke(function, *arguments):
    if library[f"ov_{function}"](*arguments) != 0:
        raise RuntimeError(f"{function}: {library.ov_get_last_err_msg().decode()}")


def result_of(function, *arguments, kind=c_void_p, options=()):
    result = kind()
    invoke(function, *arguments, byref(result), *options)
    return result


def view_of(tensor, dtype):
    count = result_of("tensor_get_size", tensor, kind=c_size_t).value
    start = ctypes.cast(result_of("tensor_data", tensor), POINTER(np.ctypeslib.as_ctypes_type(dtype)))
    return np.ctypeslib.as_array(start, [count])


x = fill_pattern(TASK["input"])
core = result_of("core_create")
model = result_of("core_read_model", core, f"{TASK['folder']}/{TASK['model']}".encode(), None)
invoke("model_reshape_single_input", model, result_of("shape_to_partial_shape", Shape(x.ndim, (c_int64 * x.ndim)(*x.shape)), kind=OpenShape))
# Left to itself, it computes in bfloat16 where the processor has that.
SETTINGS = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": REQUEST["threads"]}
options = [str(word).encode() for setting in SETTINGS.items() for word in setting]
compiled = result_of("core_compile_model", core, model, b"CPU", c_size_t(len(options)), options=options)
request = result_of("compiled_model_create_infer_request", compiled)
view_of(result_of("infer_request_get_input_tensor", request), x.dtype)[:] = x.ravel()


def run():
    invoke("infer_request_infer", request)


def next_answer():
    run()
    return view_of(result_of("infer_request_get_output_tensor", request), np.float32)


serve(run, next_answer)
