"""PyTorch on CUDA as a peer of the benchmark: eager, and in float32 throughout. Each call reads its result back."""

import torch
from serve import TASK, fill_pattern, serve
from torch import nn
from torch_twins import TWINS, fit_batch_norms

# By default its convolutions round their operands to ten bits.
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.benchmark = True


def pattern(spec, seed=0):
    values = torch.from_numpy(fill_pattern(spec, seed))
    return values.permute(0, 3, 1, 2).contiguous() if values.dim() == 4 else values


def digit_network():
    stages = [layer for sizes in ((1, 32), (32, 64)) for layer in (nn.Conv2d(*sizes, 3), nn.ReLU(), nn.MaxPool2d(2))]
    return nn.Sequential(*stages, nn.Flatten(), nn.Linear(1600, 128), nn.ReLU(), nn.Linear(128, 10), nn.LogSoftmax(1))


def predicting(network, example):
    @torch.inference_mode()
    def predict():
        output = network(example.cuda())
        return output[0][:, -1] if isinstance(output, tuple) else output

    return predict


def training(network, x):
    target = torch.rand_like(network(x))
    optimizer = torch.optim.Adam(network.parameters(), lr=1e-5, fused=True)

    def step():
        optimizer.zero_grad()
        loss = (network(x) * target).sum()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def prepare():
    """Returns a function that does the task once and gives a tensor."""
    kind, example = TASK["kind"], pattern(TASK["input"])
    x = example.cuda()
    if kind == "mnist":
        return training(digit_network().cuda(), x)
    if "model" in TASK:
        network = fit_batch_norms(TWINS[TASK["model"]]().cuda(), x)
        return predicting(network, example) if kind == "inference" else training(network, x)
    y = pattern(TASK["input"], 1).cuda()
    return {"matmul": lambda: x @ y, "chain": lambda: (x * y + x).relu() * 0.5 - y, "sum": x.sum}[kind]


compute = prepare()
run = lambda: compute().cpu().numpy()
run()
serve(run, run if TASK["kind"] in ("matmul", "chain", "sum") else list)
