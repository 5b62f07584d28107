"""Fine-tunes a timm folder here and in PyTorch by the same recipe, and compares the accuracies."""

import argparse
import json
import math
import sys
import tempfile
import time
from pathlib import Path

import timm
import torch
from torchvision import datasets, transforms

from common import BIN, measured, print_header, print_row

LIMIT = 1.5  # In points of accuracy.
BATCH, LR, DECAY, WARMUP, PADDING = 64, 0.001, 0.05, 200, 4  # The defaults of the model.


def ours(flags, precision):
    with tempfile.TemporaryDirectory() as out:
        size = ["--image-size", flags.image_size] if flags.image_size else []
        command = [
            "--init",
            flags.folder,
            "--data",
            flags.data,
            "--epochs",
            flags.epochs,
            "--precision",
            precision,
        ]
        usage = measured(BIN / "train_cifar", *command, *size, "--out", Path(out, "run"))
        return 100 * json.loads(Path(out, "run/summary.json").read_text())["test_accuracy"], usage.seconds


def pytorch(flags):
    start = time.perf_counter()
    torch.manual_seed(0)
    model = timm.create_model(f"local-dir:{flags.folder}", pretrained=True)
    settings = timm.data.resolve_model_data_config(model)
    side = flags.image_size or settings["input_size"][1]
    resize, crop, *finish = timm.data.create_transform(
        **settings | {"input_size": (3, side, side)}
    ).transforms
    augment = [transforms.RandomHorizontalFlip(), transforms.RandomCrop(side, PADDING)]
    train = datasets.ImageFolder(flags.data / "train", transforms.Compose([resize, crop, *augment, *finish]))
    test = datasets.ImageFolder(flags.data / "test", transforms.Compose([resize, crop, *finish]))
    model.reset_classifier(len(train.classes))
    model.to(memory_format=torch.channels_last)

    loader = torch.utils.data.DataLoader(train, BATCH, shuffle=True)
    steps = flags.epochs * len(loader)
    warmup = min(WARMUP, steps // 4)
    adamw = torch.optim.AdamW(model.parameters(), LR, weight_decay=DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        adamw,
        lambda n: (
            (n + 1) / warmup if n < warmup else (1 + math.cos(math.pi * (n - warmup) / (steps - warmup))) / 2
        ),
    )
    for _ in range(flags.epochs):
        for images, labels in loader:
            adamw.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            adamw.step()
            schedule.step()
    model.eval()
    with torch.no_grad():
        correct = sum(
            (model(x).argmax(1) == y).sum().item() for x, y in torch.utils.data.DataLoader(test, BATCH)
        )
    return 100 * correct / len(test), time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="such as a download of timm/resnet18.a1_in1k")
    parser.add_argument("data", type=Path, help="with class folders under train/ and test/")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--image-size", type=int, help="by default the folder's own")
    flags = parser.parse_args()
    print_header("Run", "Accuracy (%)", "Seconds")
    theirs, seconds = pytorch(flags)
    print_row(f"PyTorch {torch.__version__}, fp32", f"{theirs:.2f}", f"{seconds:.0f}")
    gaps = []
    for precision in ("bf16", "fp8"):
        accuracy, seconds = ours(flags, precision)
        print_row(precision, f"{accuracy:.2f}", f"{seconds:.0f}")
        gaps.append(abs(accuracy - theirs))
    return max(gaps) > LIMIT


if __name__ == "__main__":
    sys.exit(main())
