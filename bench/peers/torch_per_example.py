"""PyTorch's twins of studies/per-example-models.ts, on the weights and inputs that Millrace saved."""

import json
import statistics
import sys
import time

import numpy
import torch
from torch.func import grad, vmap
from torch.nn import functional

HEADS = 4
REQUEST = json.loads(sys.argv[1])
torch.set_num_threads(REQUEST["threads"])
SAVED = {name: torch.from_numpy(array) for name, array in numpy.load(REQUEST["path"]).items()}


def numbered(prefix):
    count = sum(name.startswith(prefix) for name in SAVED)
    return [SAVED[f"{prefix}{at}"] for at in range(count)]


def dense(x, weights):
    return x @ next(weights) + next(weights)


def mlp(x, weights):
    return dense(dense(x, weights).relu(), weights).relu()


def convolutional(x, weights):
    for _ in range(2):
        kernel = next(weights).permute(3, 2, 0, 1)
        x = functional.max_pool2d(functional.conv2d(x, kernel, next(weights), padding=1).relu(), 2)
    return x.permute(0, 2, 3, 1).flatten(1)


def layer_norm(x, weights):
    return functional.layer_norm(x, x.shape[-1:], next(weights), next(weights), eps=1e-3)


def attention(x, weights):
    """Written out, since vmap runs scaled_dot_product_attention on a CPU one example at a time."""
    query, key, value = (dense(x, weights).unflatten(-1, (HEADS, -1)) for _ in range(3))
    scores = torch.einsum("bqhs,bkhs->bhqk", query * query.shape[-1] ** -0.5, key).softmax(-1)
    mixed = torch.einsum("bhqk,bkhs->bqhs", scores, value)
    return dense(mixed.flatten(2), weights)


def transformer(x, weights):
    x = x + attention(layer_norm(x, weights), weights)
    x = x + dense(functional.gelu(dense(layer_norm(x, weights), weights)), weights)
    return x.mean(1)


def loss(weights, example, label):
    body = {"mlp": mlp, "convolutional": convolutional, "transformer": transformer}[REQUEST["kind"]]
    remaining = iter(weights)
    return functional.cross_entropy(dense(body(example[None], remaining), remaining), label[None])


gradients = vmap(grad(loss), in_dims=(None, 0, 0))
inputs = SAVED["x"].permute(0, 3, 1, 2).contiguous() if REQUEST["kind"] == "convolutional" else SAVED["x"]
arguments = (numbered("weight"), inputs, SAVED["y"].long())


def lap():
    start = time.perf_counter()
    gradients(*arguments)
    return 1000 * (time.perf_counter() - start)


warm_up, timed = REQUEST["calls"]
laps = [lap() for _ in range(warm_up + timed)]
pairs = list(zip(gradients(*arguments), numbered("gradient"), strict=True))
largest = max(own.abs().max() for own, _ in pairs)
difference = max((own - given).abs().max() for own, given in pairs) / largest
print(json.dumps({"milliseconds": statistics.median(laps[warm_up:]), "difference": float(difference)}))
