"""Networks with the arithmetic of the benchmark models, but other weights, in PyTorch."""

import torch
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


class Attention(nn.Module):
    """Unlike PyTorch's own, it exports with the length left open. Given a cache, it adds to it and looks only back."""

    def __init__(self, width, heads):
        super().__init__()
        self.heads, self.split, self.join = heads, nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x, cache=None):
        batch, length, width = x.shape
        q, k, v = (part.view(batch, length, self.heads, -1).transpose(1, 2) for part in self.split(x).chunk(3, dim=2))
        if cache:
            k, v = torch.cat([cache[0], k], dim=2), torch.cat([cache[1], v], dim=2)
        if cache is not None:
            cache[:] = k, v
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=cache is not None and length > 1)
        return self.join(mixed.transpose(1, 2).reshape(batch, length, width))


class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.attention, self.norms = Attention(width, heads), nn.ModuleList([nn.LayerNorm(width), nn.LayerNorm(width)])
        self.dense = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))


class Transformer(nn.Module):
    def __init__(self, words=30522, positions=512, width=384, heads=12, depth=6):
        super().__init__()
        self.words, self.positions = nn.Embedding(words, width), nn.Embedding(positions, width)
        self.norm, self.blocks = nn.LayerNorm(width), nn.ModuleList(Block(width, heads) for _ in range(depth))

    def forward(self, ids):
        x = self.norm(self.words(ids) + self.positions.weight[: ids.shape[1]])
        for block in self.blocks:
            x = block.norms[0](x + block.attention(x))
            x = block.norms[1](x + block.dense(x))
        return x


class Gpt2(Transformer):
    def __init__(self):
        super().__init__(words=50257, positions=1024, width=768, heads=12, depth=12)

    def forward(self, ids, caches):
        """The next token. Each of the caches is a list, which starts empty."""
        start = caches[0][0].shape[2] if caches[0] else 0
        x = self.words(ids) + self.positions.weight[start : start + ids.shape[1]]
        for block, cache in zip(self.blocks, caches):
            x = x + block.attention(block.norms[0](x), cache)
            x = x + block.dense(block.norms[1](x))
        return (self.norm(x[:, -1:]) @ self.words.weight.T).argmax(dim=2)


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

MORE_TWINS = {
    "densenet121": torchvision.models.densenet121,
    "inception_v3": lambda: torchvision.models.inception_v3(aux_logits=False, init_weights=False),
    "vgg16": lambda: nn.Sequential(torchvision.models.vgg16().features, nn.AdaptiveAvgPool2d(1)),
}
