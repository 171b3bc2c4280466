"""Writes test/fixtures/arrays with NumPy and safetensors, and records what each file holds in answers.json.

With a folder as its argument, it checks instead that those libraries read the same arrays from the files of the same
names there. test/formats/arrays.test.ts does that with what Millrace writes if MILLRACE_NUMPY_PYTHON names a Python
that has numpy, ml_dtypes and safetensors.
"""

import json
import sys
import zipfile
from pathlib import Path
from unittest import mock

import ml_dtypes
import numpy as np
import safetensors
import safetensors.numpy

FOLDER = Path(__file__).parent.parent / "test/fixtures/arrays"
METADATA = {"format": "np", "__proto__": "é"}
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def sample(dtype: str) -> np.ndarray:
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        return np.array([[limits.min, 1, 2], [3, 100, limits.max]], dtype)
    values = np.array([[-0.0, 1.5, -2.25], [np.inf, np.nan, 0.1]]).astype(dtype)
    return values + np.array([1j, -2j, 0.3j], dtype) if values.dtype.kind == "c" else values


PLAIN = {name: sample(name) for name in [*INTEGERS, "bool", "float16", "float32", "float64", "complex64"]}
PLAIN |= {"scalar": np.array(7, "int32"), "empty": np.zeros((0, 3), "float32"), "__proto__": np.arange(3), "a/é": np.ones(1)}
NUMPY = PLAIN | {
    "complex128": sample("complex128"),
    "bytes": np.array([[b"", b"a\0b"], [b"\xff\xfe", b"four"]]),
    "text": np.array([["", "naïve\u0100"], ["日本", "a\0😀"]]),
    "cube": np.arange(24, dtype="int16").reshape(2, 3, 4),
}
SAFETENSORS = PLAIN | {"bfloat16": sample("float32").astype(ml_dtypes.bfloat16)}


def answer(array: np.ndarray) -> dict:
    if array.dtype.kind in "SU":
        items = [item.encode() if isinstance(item, str) else item for item in array.ravel().tolist()]
        return {"dtype": "string", "shape": list(array.shape), "hex": " ".join(item.hex() for item in items)}
    return {"dtype": array.dtype.name, "shape": list(array.shape), "hex": array.tobytes().hex()}


def answers(arrays) -> dict:
    return {name: answer(array) for name, array in arrays.items()}


def make() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    for major in (1, 2, 3):
        with open(FOLDER / f"version-{major}.npy", "wb") as file:
            np.lib.format.write_array(file, NUMPY["float32"], version=(major, 0))
    np.savez(FOLDER / "stored.npz", **NUMPY)
    np.savez_compressed(FOLDER / "deflated.npz", **NUMPY)
    np.savez(FOLDER / "fortran.npz", **{name: array.copy("F") for name, array in NUMPY.items()})
    swapped = {name: array.astype(array.dtype.newbyteorder(">")) for name, array in NUMPY.items()}
    np.savez(FOLDER / "big-endian.npz", **swapped)
    # With the limit lowered, a small archive gets the records of one over 4 GiB.
    with mock.patch.object(zipfile, "ZIP64_LIMIT", 10):
        np.savez_compressed(FOLDER / "zip64.npz", **NUMPY)
    np.save(FOLDER / "object.npy", np.array(["a", 1], object))
    np.save(FOLDER / "structured.npy", np.zeros(2, [("a", "i4"), ("b", "f4")]))
    np.save(FOLDER / "datetime.npy", np.zeros(2, "datetime64[s]"))
    safetensors.numpy.save_file(SAFETENSORS, FOLDER / "all.safetensors", METADATA)
    recorded = {"numpy": answers(NUMPY), "safetensors": answers(SAFETENSORS), "metadata": METADATA}
    (FOLDER / "answers.json").write_text(json.dumps(recorded) + "\n")


def check(folder: Path) -> None:
    assert answer(np.load(folder / "version-1.npy")) == answer(NUMPY["float32"])
    for name in ("stored.npz", "deflated.npz"):
        assert answers(np.load(folder / name)) == answers(NUMPY), name
    with safetensors.safe_open(folder / "all.safetensors", "np") as file:
        assert file.metadata() == METADATA
        assert {name: answer(file.get_tensor(name)) for name in file.keys()} == answers(SAFETENSORS)


if __name__ == "__main__":
    check(Path(sys.argv[1])) if len(sys.argv) > 1 else make()
