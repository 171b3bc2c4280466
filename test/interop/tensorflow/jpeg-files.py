"""Writes JPEG files of every kind to FOLDER with the libjpeg that comes with TensorFlow, and TensorFlow's answers.

With --few it writes the small set in test/fixtures/images.
"""

import ctypes
import hashlib
import itertools
import json
import pathlib
import re
import subprocess
import sys
import tempfile

import numpy as np
import tensorflow as tf

folder = pathlib.Path(sys.argv[1])
is_few = "--few" in sys.argv
prefix = pathlib.Path(sys.prefix)
random = np.random.default_rng(0)

SIZES = [(1, 1), (2, 3), (3, 4), (5, 5), (8, 8), (16, 16), (17, 33), (38, 54), (67, 93), (64, 96), (9, 130)]
SAMPLINGS = ["1x1", "2x1", "2x2", "1x2", "4x1", "1x4", "4x2", "3x1", "2x2,2x1,1x2", "1x1,2x2,1x1"]
LAYOUTS = {sampling.replace(",", "+"): ["-sample", sampling] for sampling in SAMPLINGS} | {
    "grey": ["-grayscale", "-sample", "2x2"],
    "rgb": ["-rgb"],
}
script = tempfile.NamedTemporaryFile("w")
print("0; 1; 2;", file=script, flush=True)
CODINGS = {
    "baseline": [],
    "progressive": ["-progressive"],
    "restarts": ["-restart", "3B"],
    "optimized": ["-optimize"],
    "progressiveRestarts": ["-progressive", "-restart", "1"],
    "separateScans": ["-scans", script.name],
    "noTables": [],
}
# At quality 5 the quantization tables have 16 bits.
qualities = itertools.cycle([95, 75, 30, 100, 5])
codings = itertools.cycle(CODINGS)


def picture(kind, height, width, channels):
    if kind == "noise":
        return random.integers(0, 256, (height, width, channels), np.uint8)
    if kind == "saturated":
        squares = 255 * random.integers(0, 2, (height, width, channels), np.uint8)
        return squares.repeat(3, 0).repeat(3, 1)[:height, :width]
    y, x, channel = np.mgrid[:height, :width, :channels]
    return (128 + 100 * np.sin(x / (4 + channel) + y / (9 - channel))).astype(np.uint8)


def compress(image, options):
    header = b"P6 %d %d 255\n" % (image.shape[1], image.shape[0])
    command = [prefix / "bin" / "cjpeg", *options]
    return subprocess.run(command, input=header + image.tobytes(), capture_output=True, check=True).stdout


def compress_inks(image, settings):
    """The numbers are those of turbojpeg.h."""
    library = ctypes.CDLL(prefix / "lib" / "libturbojpeg.so")
    library.tj3Init.restype = ctypes.c_void_p
    handle, data, size = ctypes.c_void_p(library.tj3Init(0)), ctypes.c_void_p(), ctypes.c_size_t()
    for name, value in settings.items():
        library.tj3Set(handle, {"quality": 3, "sampling": 4, "space": 8, "progressive": 12}[name], value)
    height, width, _ = image.shape
    assert library.tj3Compress8(handle, image.tobytes(), width, 0, height, 11, ctypes.byref(data), ctypes.byref(size)) == 0
    return ctypes.string_at(data, size.value)


files = {}
for kind, (height, width) in itertools.product(
    *((["saturated"], [(22, 38)]) if is_few else (["noise", "saturated", "waves"], SIZES))
):
    for layout, options in LAYOUTS.items():
        coding = next(codings)
        if (layout, coding) == ("grey", "separateScans"):
            coding = "baseline"
        file = compress(picture(kind, height, width, 3), [*options, *CODINGS[coding], "-quality", str(next(qualities))])
        if coding == "noTables":
            file = file[: file.index(b"\xff\xc4")] + file[file.index(b"\xff\xda") :]
        files[f"{layout}-{coding}-{kind}-{height}x{width}"] = file
    for name, space, sampling in [("cmyk", 3, 0), ("ycck", 4, 2), ("plainCmyk", 3, 1)]:
        settings = {"quality": next(qualities), "sampling": sampling, "space": space, "progressive": int(name == "ycck")}
        file = compress_inks(picture(kind, height, width, 4), settings)
        files[f"{name}-{kind}-{height}x{width}"] = file.replace(b"Adobe", b"Other") if name == "plainCmyk" else file

ATTRS = [
    {"channels": channels, "ratio": ratio, "fancy_upscaling": fancy}
    for channels, ratio, fancy in itertools.product([1, 3], [1, 2, 4, 8], [True, False])
]
# TensorFlow gives no grey from inks.
calls = [(name, attrs) for name in files for attrs in ATTRS if attrs["channels"] == 3 or not re.search("myk|ycck", name)]

whole = compress(picture("waves", 70, 40, 3), ["-restart", "1"])
restarts = [match.start() for match in re.finditer(rb"\xff[\xd0-\xd7]", whole)]
cut = whole[: (restarts[2] + restarts[3]) // 2]
files["cut"] = cut
# With try_recover_truncated, TensorFlow fills the blocks at the cut by reading the last bytes again.
calls.append(("cut", {"acceptable_fraction": 0.5}))
for name, file in {
    "endsEarly": cut + b"\xff\xd9",
    "lostRestart": whole[: restarts[1]] + whole[restarts[2] :],
    "strayBytes": whole[: restarts[1]] + b"stray\xff\xff" + whole[restarts[1] :],
}.items():
    files[name] = file
    calls.append((name, {}))

answers = {}
for name, attrs in calls:
    (folder / f"{name}.jpg").write_bytes(files[name])
    image = tf.raw_ops.DecodeJpeg(contents=files[name], dct_method="INTEGER_ACCURATE", **attrs).numpy()
    digest = hashlib.sha256(image.tobytes()).hexdigest()[:16]
    answers.setdefault(f"{name}.jpg", []).append({"attrs": attrs, "shape": image.shape, "digest": digest})
lines = [json.dumps({"file": file, "calls": made}) for file, made in answers.items()]
(folder / "answers.jsonl").write_text("\n".join(lines) + "\n")
