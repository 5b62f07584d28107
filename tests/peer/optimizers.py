"""Holds the optimisers, schedules and moving average to PyTorch's, and Lion to the package lion-pytorch."""

import sys
import tempfile
from pathlib import Path

import torch
from lion_pytorch import Lion
from safetensors.torch import load_file, save_file
from torch.optim import SGD, Adafactor, Adam, RMSprop, lr_scheduler, swa_utils

from common import TESTS, output_of, print_header, print_row

STEPS = 500
LIMIT = 1e-5  # As a share of each tensor's largest value, or of each learning rate.
SHAPES = {"filters": (6, 4, 3, 3), "matrix": (17, 13), "scalar": (), "vector": (19,)}
# The same cases as in optimizer_probe.cpp.
OPTIMIZERS = {
    "Adam": Adam,
    "Adam, decay": lambda p: Adam(p, 0.01, (0.8, 0.999), 1e-3, weight_decay=0.1),
    "Adam, amsgrad": lambda p: Adam(p, 0.01, weight_decay=0.1, amsgrad=True),
    "Adam, one-cycle": Adam,
    "RMSprop": RMSprop,
    "RMSprop, centered": lambda p: RMSprop(p, alpha=0.9, weight_decay=0.1, momentum=0.5, centered=True),
    "Lion": Lion,
    "Lion, decay": lambda p: Lion(p, 0.01, (0.95, 0.98), weight_decay=0.5),
    "Adafactor": Adafactor,
    "Adafactor, decay": lambda p: Adafactor(p, 0.1, -0.5, (0.5, 0.3), 1.05, weight_decay=0.1),
}
SCHEDULES = {
    "step": lambda o: lr_scheduler.StepLR(o, 70),
    "one-cycle": lambda o: one_cycle(o, 1),
    "one-cycle, three phases": lambda o: one_cycle(
        o, 1, pct_start=0.123, anneal_strategy="linear", div_factor=10, final_div_factor=50, three_phase=True
    ),
    "plateau": lr_scheduler.ReduceLROnPlateau,
    "plateau, max": lambda o: lr_scheduler.ReduceLROnPlateau(o, "max", 0.7, 3, 0.02, "abs", 4, 1e-4),
}


def one_cycle(optimizer, max_lr, **options):
    return lr_scheduler.OneCycleLR(optimizer, max_lr, STEPS, cycle_momentum=False, **options)


def trained(name, inputs):
    weights = torch.nn.ParameterDict({key: inputs[f"start.{key}"].clone() for key in SHAPES})
    optimizer = OPTIMIZERS[name](weights.values())
    schedule = one_cycle(optimizer, 0.01) if name.endswith("one-cycle") else None
    average = swa_utils.AveragedModel(weights, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(0.99))
    for step in range(STEPS):
        for key, weight in weights.items():
            weight.grad = weight.detach() - inputs[f"targets.{key}"][step]
        torch.nn.utils.clip_grad_norm_(weights.values(), 25)
        optimizer.step()
        average.update_parameters(weights)
        if schedule:
            schedule.step()
    return weights, average.module


def rates(name, metrics):
    optimizer = SGD([torch.zeros(())], 1)
    schedule = SCHEDULES[name](optimizer)
    for metric in -metrics if name.endswith("max") else metrics:
        yield optimizer.param_groups[0]["lr"]
        optimizer.step()
        schedule.step(*([metric] if name.startswith("plateau") else []))


def difference(ours, prefix, theirs):
    return max(
        ((ours[f"{prefix}.{key}"] - w).abs().max() / w.abs().max()).item() for key, w in theirs.items()
    )


def main():
    torch.manual_seed(0)
    inputs = {"metrics": 1 + torch.linspace(0, -8, STEPS).exp() + 0.03 * torch.randn(STEPS)}
    for key, shape in SHAPES.items():
        inputs[f"start.{key}"] = torch.randn(shape)
        inputs[f"targets.{key}"] = 0.5 + torch.randn(STEPS, *shape)
    with tempfile.TemporaryDirectory() as folder:
        save_file(inputs, Path(folder, "inputs.safetensors"))
        output_of(TESTS / "optimizer_probe", folder)
        ours = load_file(Path(folder, "result.safetensors"))

    differences = []
    print_header("Optimiser", f"Weights after {STEPS} steps", "Their moving average")
    for name in OPTIMIZERS:
        weights, average = trained(name, inputs)
        differences += [difference(ours, name, weights), difference(ours, f"{name}.average", average)]
        print_row(name, *(f"{value:.1e}" for value in differences[-2:]))
    print_header("Schedule", "Learning rates")
    for name in SCHEDULES:
        differences.append((ours[name] / torch.tensor(list(rates(name, inputs["metrics"]))) - 1).abs().max())
        print_row(name, f"{differences[-1]:.1e}")
    sys.exit(
        0 if all(value < LIMIT for value in differences) else f"differs from PyTorch {torch.__version__}"
    )


if __name__ == "__main__":
    main()
