"""PyTorch's twin of decode.ts."""

import json
import resource
import sys
import time

import torch
from torch_twins import Gpt2

REQUEST = json.loads(sys.argv[1])
torch.set_num_threads(REQUEST["threads"])
network = Gpt2().eval()


@torch.inference_mode()
def tokens_per_second(context):
    caches = [[] for _ in network.blocks]
    token = network(torch.arange(context)[None], caches)
    start = time.perf_counter()
    for _ in range(REQUEST["tokens"]):
        token = network(token, caches)
        token.item()
    return REQUEST["tokens"] / (time.perf_counter() - start)


rates = [[tokens_per_second(context) for context in REQUEST["contexts"]] for _ in range(2)]
print(json.dumps({"rates": rates, "peakBytes": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}))
