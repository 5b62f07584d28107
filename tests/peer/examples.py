"""Trains the U-Net and the LSTM of examples/ here and in PyTorch, on the same weights and batches."""

import sys
import tempfile
from pathlib import Path

import torch
from safetensors.torch import save_file

from common import TESTS, output_of, print_header, print_row
from torch_models import EXAMPLES

STEPS = 30
# How far a step's loss may be from PyTorch's in fp32, as a share of the first loss.
LIMITS = {"fp32": 1e-4, "fp16": 1e-3, "bf16": 5e-3, "fp8": 0.03}


def discs():
    across = torch.linspace(0, 1, 64)
    x, y = across - torch.rand(STEPS, 8, 1, 1, 1), across[:, None] - torch.rand(STEPS, 8, 1, 1, 1)
    disc = (x * x + y * y < 0.15).float()
    return disc + torch.randn(STEPS, 8, 3, 64, 64), disc


def waves():
    pitch, phase = torch.rand(2, STEPS, 32, 1, 1)
    clean = torch.sin(torch.arange(401)[:, None] * (0.1 + 0.4 * pitch) + 7 * phase)
    return clean[:, :, :-1] + 0.2 * torch.randn(STEPS, 32, 400, 1), clean[:, :, 1:].contiguous()


def compare(name, make_batches, folder):
    torch.manual_seed(0)
    make, loss_of = EXAMPLES[name]
    model, (inputs, targets) = make(), make_batches()
    save_file(model.state_dict(), folder / "model.safetensors")
    save_file({"inputs": inputs, "targets": targets}, folder / "batches.safetensors")
    adamw = torch.optim.AdamW(model.parameters(), lr=0.002)
    theirs = []
    for x, y in zip(inputs, targets):
        adamw.zero_grad()
        (loss := loss_of(model(x), y)).backward()
        adamw.step()
        theirs.append(loss.item())
    for precision, limit in LIMITS.items():
        ours = torch.tensor(list(map(float, output_of(TESTS / "op_probe", name, folder, precision).split())))
        share = ((ours - torch.tensor(theirs)).abs().max() / theirs[0]).item()
        print_row(name, precision, f"{theirs[0]:.4f}", f"{theirs[-1]:.4f}", f"{ours[-1]:.4f}", f"{share:.1e}")
        yield share <= limit


def main():
    print_header(
        "Model",
        "Precision",
        "First loss",
        "PyTorch's last",
        "Our last",
        "Largest difference over the first loss",
    )
    with tempfile.TemporaryDirectory() as folder:
        return not all([*compare("unet", discs, Path(folder)), *compare("lstm", waves, Path(folder))])


if __name__ == "__main__":
    sys.exit(main())
