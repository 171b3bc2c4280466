"""Networks with the arithmetic of the six benchmark models, but other weights, in PyTorch."""

import torchvision
from torch import nn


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


def fit_batch_norms(network, example):
    """Takes their statistics from the example, or activations would shrink to slow subnormal numbers."""
    for norm in (module for module in network.modules() if isinstance(module, nn.BatchNorm2d)):
        norm.momentum = 1.0
    network.train()(example)
    return network.eval()


TWINS = {
    "mlp": lambda: nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10), nn.Softmax(dim=1)),
    "lstm": lambda: nn.LSTM(256, 256, num_layers=2, batch_first=True),
    "mobilenet_v2": torchvision.models.mobilenet_v2,
    "efficientnet_b0": torchvision.models.efficientnet_b0,
    "resnet50": resnet50,
    "bert_encoder": bert_encoder,
}
