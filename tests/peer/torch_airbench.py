"""The airbench recipe in PyTorch, written from Keller Jordan's description. Prints its results."""

import argparse
import json
import math
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch.nn import functional

from torch_models import Airbench

MEAN = torch.tensor([0.4914, 0.4822, 0.4465]).view(3, 1, 1)
DEVIATION = torch.tensor([0.2470, 0.2435, 0.2616]).view(3, 1, 1)
EPOCHS, WHITENING_EPOCHS = 8, 3


def load(folder, pattern):
    contents = bytearray(b"".join(path.read_bytes() for path in sorted(folder.glob(pattern))))
    records = torch.frombuffer(contents, dtype=torch.uint8).view(-1, 3073)
    return records[:, 1:].view(-1, 3, 32, 32), records[:, 0].long()


def normalized(images):
    return (images / 255 - MEAN) / DEVIATION


def whitening_filters(images):
    patches = functional.unfold(normalized(images), 2).transpose(1, 2).flatten(0, 1)
    values, vectors = torch.linalg.eigh(patches.T @ patches / len(patches))
    filters = (vectors / (values + 5e-4).sqrt()).T.reshape(12, 3, 2, 2)
    return torch.cat([filters, -filters])


def augmented(images, mirrored):
    padded = functional.pad(
        torch.where(mirrored.view(-1, 1, 1, 1), images.flip(3), images), [2] * 4, "reflect"
    )
    down, right = torch.randint(5, (2, len(images)))
    return padded.unfold(2, 32, 1).unfold(3, 32, 1)[torch.arange(len(images)), :, down, right]


@torch.no_grad()
def muon_step(momenta, rate):
    for weight, momentum in momenta.items():
        x = (weight.grad + 0.6 * momentum.mul_(0.6).add_(weight.grad)).flatten(1)
        x /= x.norm()
        for _ in range(3):
            gram = x @ x.T
            x = 3.4445 * x + (2.0315 * gram @ gram - 4.7750 * gram) @ x
        weight.mul_(math.sqrt(len(weight)) / weight.norm()).sub_(x.view(weight.shape), alpha=rate)


def make_sgd(model, per_epoch):
    biases = [p for name, p in model.layers.named_parameters() if name.endswith("bias")]
    rates = [([model.whiten.bias], 0.053), (biases, 0.053), ([model.head.weight], 0.67)]
    groups = [{"params": params, "lr": rate, "weight_decay": 0.004 / rate} for params, rate in rates]
    sgd = torch.optim.SGD(groups, momentum=0.85, nesterov=True, fused=True)
    lengths = [epochs * per_epoch for epochs in (WHITENING_EPOCHS, EPOCHS, EPOCHS)]
    falls = [lambda step, length=length: max(0, 1 - step / length) for length in lengths]
    return sgd, torch.optim.lr_scheduler.LambdaLR(sgd, falls)


@torch.no_grad()
def accuracies(logits_of, images, labels, with_views):
    def mirror_mean(x):
        return (logits_of(x) + logits_of(x.flip(3))) / 2

    plain, viewed = [], []
    for batch in map(normalized, images.split(200)):
        plain.append(logits_of(batch))
        if with_views:
            padded = functional.pad(batch, [1] * 4, "reflect")
            shifted = mirror_mean(padded[..., :32, :32]) + mirror_mean(padded[..., 2:, 2:])
            viewed.append((plain[-1] + logits_of(batch.flip(3)) + shifted) / 4)
    return [(torch.cat(each).argmax(1) == labels).float().mean().item() for each in (plain, viewed) if each]


def train(flags):
    (images, labels), test = load(flags.data, "data_batch_*.bin"), load(flags.data, "test_batch.bin")
    model = Airbench().to(memory_format=torch.channels_last)
    model.whiten.weight.data.copy_(whitening_filters(images[:5000]))
    if flags.follow:
        model.load_state_dict(load_file(flags.follow / "initial.safetensors"))
    forward = torch.compile(model, dynamic=False) if flags.compile else model

    def logits_of(x):
        with torch.autocast("cpu", torch.bfloat16, enabled=flags.precision == "bf16"):
            return forward(x.contiguous(memory_format=torch.channels_last)).to(x.dtype)

    per_epoch = len(images) // flags.batch_size
    sgd, schedule = make_sgd(model, per_epoch)
    momenta = {p: torch.zeros_like(p) for p in model.layers.parameters() if p.dim() == 4}
    mirrored, losses = torch.rand(len(images)) < 0.5, []
    for epoch in range(EPOCHS):
        model.train().whiten.bias.requires_grad_(epoch < WHITENING_EPOCHS)
        order = torch.arange(len(images)) if flags.follow else torch.randperm(len(images))
        for chosen in order.split(flags.batch_size):
            x = normalized(images[chosen])
            x = x if flags.follow else augmented(x, mirrored[chosen] ^ bool(epoch % 2))
            model.zero_grad()
            loss = functional.cross_entropy(
                logits_of(x), labels[chosen], label_smoothing=0.2, reduction="sum"
            )
            loss.backward()
            muon_step(momenta, 0.24 * (1 - len(losses) / (EPOCHS * per_epoch)))
            sgd.step()
            schedule.step()
            losses.append(loss.item() / len(chosen))
            if len(losses) == flags.max_steps:
                return model, {"losses": losses}
        model.eval()
        results = accuracies(logits_of, *test, with_views=epoch == EPOCHS - 1)
    return model, {"test_accuracy_one_view": results[0], "test_accuracy": results[1]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder cifar-10-batches-bin")
    parser.add_argument("--precision", choices=["fp64", "fp32", "bf16"], default="bf16")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--batch-size", type=int, default=2000)
    parser.add_argument("--max-steps", type=int)
    parser.add_argument(
        "--follow",
        type=Path,
        help="take plain batches in order, from this folder's initial.safetensors to its torch.safetensors",
    )
    flags = parser.parse_args()
    torch.manual_seed(0)
    if flags.precision == "fp64":
        torch.set_default_dtype(torch.float64)
    model, results = train(flags)
    if flags.follow:
        save_file(
            {k: v.contiguous() for k, v in model.state_dict().items()}, flags.follow / "torch.safetensors"
        )
    print(json.dumps(results))


if __name__ == "__main__":
    main()
