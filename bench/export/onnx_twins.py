"""Writes PyTorch's twins of the benchmark models as ONNX: python -m bench.export.onnx_twins FOLDER."""

import sys

import torch

from bench.peers.torch_twins import MORE_TWINS, TWINS, Transformer, fit_batch_norms

IMAGE = torch.randn(1, 3, 224, 224)
EXAMPLES = {"mlp": torch.randn(1, 784), "lstm": torch.randn(1, 100, 256), "bert_encoder": torch.randint(30522, (1, 128))}

for name, build in {**TWINS, **MORE_TWINS}.items():
    example = EXAMPLES.get(name, IMAGE)
    network = fit_batch_norms(build(), example)
    for batch in (1, 16):
        examples = torch.cat([example] * batch)
        torch.onnx.export(network, (examples,), f"{sys.argv[1]}/{name}-{batch}.onnx", input_names=["input"], dynamo=False)

OPEN = {"input_names": ["input"], "dynamic_axes": {"input": {1: "length"}}, "dynamo": False}
torch.onnx.export(Transformer().eval(), (EXAMPLES["bert_encoder"],), f"{sys.argv[1]}/transformer.onnx", **OPEN)
