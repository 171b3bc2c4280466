"""Writes networks with the arithmetic of the six benchmark models, but other weights, as ONNX: onnx_twins.py FOLDER."""

import sys

import torch
import torchvision
from torch import nn

IMAGE = torch.randn(1, 3, 224, 224)


def resnet50():
    """In the Keras network it is the first convolution of a stage that strides, which saves some arithmetic."""
    network = torchvision.models.resnet50()
    for block in (network.layer2[0], network.layer3[0], network.layer4[0]):
        block.conv1.stride, block.conv2.stride = block.conv2.stride, block.conv1.stride
    return network


def bert_encoder():
    network = nn.Sequential(nn.Embedding(30522, 384), nn.LayerNorm(384))
    for _ in range(6):
        network.append(nn.TransformerEncoderLayer(384, 12, dim_feedforward=1536, dropout=0, activation="gelu", batch_first=True))
    return network


def export(name, network, example):
    # Batch norms take their statistics from the example, or activations would shrink to slow subnormal numbers.
    for norm in (module for module in network.modules() if isinstance(module, nn.BatchNorm2d)):
        norm.momentum = 1.0
    network.train()(example)
    torch.onnx.export(network.eval(), (example,), f"{sys.argv[1]}/{name}.onnx", input_names=["input"], dynamo=False)


export("mlp", nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10), nn.Softmax(dim=1)), torch.randn(1, 784))
export("lstm", nn.LSTM(256, 256, num_layers=2, batch_first=True), torch.randn(1, 100, 256))
export("mobilenet_v2", torchvision.models.mobilenet_v2(), IMAGE)
export("efficientnet_b0", torchvision.models.efficientnet_b0(), IMAGE)
export("resnet50", resnet50(), IMAGE)
export("bert_encoder", bert_encoder(), torch.randint(30522, (1, 128)))
