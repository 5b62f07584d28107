"""Runs LeNet's recipe over three seeds in each precision, and fails if a mean is below 51%."""

import json
import statistics
import sys
import tempfile
from pathlib import Path

from common import BIN, output_of, print_header, print_row

SETTINGS = [("fp32", "O0"), ("bf16", "O1"), ("bf16", "O2"), ("fp16", "O1"), ("fp16", "O2")]


def summary_of(*flags):
    with tempfile.TemporaryDirectory() as folder:
        output_of(BIN / "train_cifar", *flags, "--out", folder, *sys.argv[1:])
        return json.loads(Path(folder, "summary.json").read_text())


def main():
    print_header("Precision", "Seeds 0, 1, 2 (%)", "Mean (%)", "Most skipped steps", "Seconds a run")
    means = []
    for precision, level in SETTINGS:
        runs = [
            summary_of("--precision", precision, "--opt-level", level, "--seed", seed) for seed in range(3)
        ]
        accuracies = [100 * run["test_accuracy"] for run in runs]
        means.append(statistics.mean(accuracies))
        print_row(
            f"{precision} {level}",
            ", ".join(f"{accuracy:.1f}" for accuracy in accuracies),
            f"{means[-1]:.1f}",
            max(run["skipped_steps"] for run in runs),
            f"{statistics.median(run['seconds'] for run in runs):.1f}",
        )
    sys.exit(0 if min(means) >= 51 else "a mean is below 51%")


if __name__ == "__main__":
    main()
