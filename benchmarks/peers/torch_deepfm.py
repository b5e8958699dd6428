"""DeepFM in PyTorch, with one table for all fields: `python -m benchmarks.peers.torch_deepfm FOLDER fused|sparse`."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

from benchmarks.peers import frames

STEPS = 300


def main(folder: Path, sparse: bool) -> None:
    log = frames.read_log(folder, 1024 * STEPS)
    codes, sizes = frames.encode(folder, log)
    starts = np.cumsum([0, *(sizes[field] for field in frames.FIELDS)])
    x = torch.tensor(np.stack([codes[field] for field in frames.FIELDS], axis=1) + starts[:-1])
    y = torch.tensor(log["long_view"].to_numpy(np.float32))
    table = nn.Embedding(int(starts[-1]), 17, sparse=sparse)
    nn.init.normal_(table.weight, std=0.01)
    mlp = nn.Sequential(nn.Linear(16 * x.shape[1], 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 1))
    optimizers = [torch.optim.Adam([*mlp.parameters(), *([] if sparse else [table.weight])], fused=True)]
    optimizers += [torch.optim.SparseAdam([table.weight])] if sparse else []
    ends = []
    for _ in range(3):
        for rows in torch.randperm(len(x)).split(1024):
            found = table(x[rows])
            e = found[:, :, :-1]
            pairs = (e.sum(1).square().sum(1) - e.square().sum((1, 2))) / 2
            logit = found[:, :, -1].sum(1) + pairs + mlp(e.flatten(1))[:, 0]
            nn.functional.binary_cross_entropy_with_logits(logit, y[rows]).backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
        ends.append(time.perf_counter())
    print(json.dumps({"rows_per_second": len(x) / np.diff(ends).mean()}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2] == "sparse")
