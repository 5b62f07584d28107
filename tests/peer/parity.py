"""Trains LeNet here and in PyTorch, from the same weights and batches, and fails if the two drift apart."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch.nn import functional

from common import BIN, output_of, print_header, print_row
from torch_models import LeNet

STEPS = 30
BATCH = 4
LOSS_LIMIT = 1e-5
WEIGHT_LIMIT = 1e-3  # As a share of how far training moved each tensor.

OPTIMIZERS = {
    "--lr 0.001": lambda p: torch.optim.SGD(p, lr=0.001, momentum=0.9),
    "--lr 0.01 --weight-decay 0.01": lambda p: torch.optim.SGD(p, lr=0.01, momentum=0.9, weight_decay=0.01),
    "--optimizer adamw --lr 0.0001": lambda p: torch.optim.AdamW(p, lr=0.0001),
}


def first_batches(data):
    contents = bytearray((data / "data_batch_1.bin").read_bytes()[: STEPS * BATCH * 3073])
    for records in torch.frombuffer(contents, dtype=torch.uint8).view(STEPS, BATCH, 3073):
        yield records[:, 1:].reshape(BATCH, 3, 32, 32) / 127.5 - 1, records[:, 0].long()


def train_ours(data, weights, flags):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_file(weights, folder / "initial.safetensors")
        fixed = (
            f"--precision fp32 --no-shuffle --log-every 1 --max-steps {STEPS} --batch-size {BATCH} {flags}"
        )
        paths = ["--data", data, "--init", folder / "initial.safetensors", "--out", folder]
        output_of(BIN / "train_cifar", *fixed.split(), *paths)
        records = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
        return [record["loss"] for record in records if "loss" in record], load_file(
            folder / "model.safetensors"
        )


def differences(data, flags, make_optimizer):
    torch.manual_seed(0)
    model = LeNet()
    initial = {name: value.clone() for name, value in model.state_dict().items()}
    our_losses, our_weights = train_ours(data, initial, flags)

    optimizer = make_optimizer(model.parameters())
    losses = []
    for images, labels in first_batches(data):
        optimizer.zero_grad()
        loss = functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())

    drifts = [
        (our_weights[name] - w).norm() / (w - initial[name]).norm() for name, w in model.state_dict().items()
    ]
    return (torch.tensor(our_losses) - torch.tensor(losses)).abs().max().item(), torch.stack(
        drifts
    ).max().item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder cifar-10-batches-bin")
    data = parser.parse_args().data
    print_header("Flags", "Largest loss difference", "Weight difference over distance moved")
    agrees = True
    for flags, make_optimizer in OPTIMIZERS.items():
        loss, weights = differences(data, flags, make_optimizer)
        print_row(f"`{flags}`", f"{loss:.1e}", f"{weights:.1e}")
        agrees &= loss < LOSS_LIMIT and weights < WEIGHT_LIMIT
    sys.exit(0 if agrees else f"drifted from PyTorch {torch.__version__}")


if __name__ == "__main__":
    main()
