"""Writes PyTorch's twins of the benchmark models as ONNX: python -m bench.export.onnx_twins FOLDER."""

import sys

import torch

from bench.peers.torch_twins import TWINS, Transformer, fit_batch_norms

IMAGE = torch.randn(1, 3, 224, 224)
EXAMPLES = {"mlp": torch.randn(1, 784), "lstm": torch.randn(1, 100, 256), "bert_encoder": torch.randint(30522, (1, 128))}

for name, build in TWINS.items():
    example = EXAMPLES.get(name, IMAGE)
    network = fit_batch_norms(build(), example)
    torch.onnx.export(network, (example,), f"{sys.argv[1]}/{name}.onnx", input_names=["input"], dynamo=False)

OPEN = {"input_names": ["input"], "dynamic_axes": {"input": {1: "length"}}, "dynamo": False}
torch.onnx.export(Transformer().eval(), (EXAMPLES["bert_encoder"],), f"{sys.argv[1]}/transformer.onnx", **OPEN)
