"""Checks that the airbench recipe takes PyTorch's steps, and then times both from launch to result."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from safetensors.torch import load_file, save_file

from common import BIN, TUNED_MALLOC, measured, output_of, print_header, print_row
from torch_models import Airbench

THEIRS = [sys.executable, Path(__file__).with_name("torch_airbench.py")]
OURS = [BIN / "train_cifar", "--model", "airbench", "--device", "cpu", "--overwrite"]
# A maximum that turns the other way moves a whole gradient, and Muon then magnifies its small directions.
WEIGHT_LIMIT = 0.02


def check_first_steps(data, folder):
    initial = Airbench().state_dict()
    save_file(initial, folder / "initial.safetensors")
    shared = ["--data", data, "--precision", "fp32", "--batch-size", 100, "--max-steps", 3]
    plain = ["--no-shuffle", "--no-flip", "--crop", 0, "--no-test-views"]
    output_of(*OURS, *shared, *plain, "--init", folder / "initial.safetensors", "--out", folder / "run")
    output_of(*THEIRS, *shared, "--follow", folder)
    ours, theirs = load_file(folder / "run/model.safetensors"), load_file(folder / "torch.safetensors")
    worst = max(
        (ours[name] - value).float().norm() / (value - initial[name]).float().norm().clamp(min=1e-30)
        for name, value in theirs.items()
    )
    print(f"After 3 steps, the worst tensor differs by {worst:.1e} of the distance that it moved.\n")
    if not worst < WEIGHT_LIMIT:
        sys.exit("the recipes differ")


def print_run(name, usage, results):
    accuracies = (f"{100 * results[key]:.2f}" for key in ("test_accuracy_one_view", "test_accuracy"))
    print_row(name, f"{usage.seconds:.0f}", f"{usage.megabytes:.0f}", *accuracies)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder cifar-10-batches-bin")
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="bf16")
    parser.add_argument("--compile", action="store_true", help="have PyTorch use torch.compile")
    parser.add_argument("--check-only", action="store_true")
    flags = parser.parse_args()
    shared = ["--data", flags.data, "--precision", flags.precision]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        check_first_steps(flags.data, folder)
        if flags.check_only:
            return
        print_header("Framework", "Seconds", "Peak MB", "One view (%)", "Six views (%)")
        usage = measured(*OURS, *shared, "--out", folder / "run")
        print_run("mantissa", usage, json.loads((folder / "run/summary.json").read_text()))
    usage = measured(*THEIRS, *shared, *["--compile"] * flags.compile, env=TUNED_MALLOC)
    print_run("PyTorch", usage, json.loads(usage.output))


if __name__ == "__main__":
    main()
