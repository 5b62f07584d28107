"""Times a training step here and in PyTorch's fastest configuration, in turn, and prints the ratios."""

import argparse
import itertools
import json
import os
import statistics
import sys
from pathlib import Path

from common import BIN, output_of, print_header, print_row

WORKLOADS = ["lenet-b4", "lenet-b128", "mnist-cnn-b100", "resnet9-b128", "bart-b32"]
MODES = ["eager", "eager+channels-last", "compile", "compile+channels-last"]
# These keep glibc from returning large blocks to the system after every step.
ALLOCATORS = {"": {}, ", malloc tuned": {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "8000000000"}}


def ours(workload, precision, flags):
    command = (
        f"bench --workload {workload} --precision {precision} --device cpu --seconds {flags.seconds} --json"
    )
    return json.loads(output_of(BIN / "mantissa", *command.split()))


def pytorch(configuration, result, flags):
    """Times what `result`, one of ours, describes."""
    mode, allocator = configuration
    command = (
        f"--mode {mode} --precision {result['precision']} --workload {result['workload']} "
        f"--threads {result['threads']} --seconds {flags.seconds}"
    )
    script = Path(__file__).with_name("torch_step.py")
    return json.loads(
        output_of(sys.executable, script, *command.split(), env=os.environ | ALLOCATORS[allocator])
    )


def compare(workload, precision, flags):
    """Finds PyTorch's best configuration, and then alternates, so that the machine's noise falls on both."""
    trial = ours(workload, precision, flags)
    modes = [mode for mode in flags.modes if "channels" not in mode or not workload.startswith("bart")]
    configurations = itertools.product(modes, ALLOCATORS)
    best = min(configurations, key=lambda configuration: pytorch(configuration, trial, flags)["step_ms"])
    rounds = [(ours(workload, precision, flags), pytorch(best, trial, flags)) for _ in range(flags.rounds)]
    our_ms, their_ms = (statistics.median(result["step_ms"] for result in side) for side in zip(*rounds))
    return our_ms, their_ms, f"{rounds[0][1]['version']}, {''.join(best)}"


def print_emulation_costs(flags):
    print()
    for workload, (narrow, wide) in itertools.product(flags.workloads, [("fp16", "fp32"), ("fp8", "bf16")]):
        costs = [
            ours(workload, narrow, flags)["step_ms"] / ours(workload, wide, flags)["step_ms"]
            for _ in range(2 * flags.rounds + 1)
        ]
        print(f"{workload}: {narrow} takes {statistics.median(costs):.2f} times as long as {wide}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", default=WORKLOADS)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--precisions", nargs="+", default=["fp32", "bf16"])
    parser.add_argument("--seconds", type=float, default=1.5, help="for each measurement")
    parser.add_argument("--no-emulation", action="store_true", help="leave out the costs of fp16 and fp8")
    parser.add_argument("--rounds", type=int, default=3)
    flags = parser.parse_args()

    print_header("Workload", "Precision", "mantissa (ms)", "PyTorch (ms)", "Ratio", "PyTorch's best")
    for workload, precision in itertools.product(flags.workloads, flags.precisions):
        our_ms, their_ms, best = compare(workload, precision, flags)
        print_row(workload, precision, f"{our_ms:.3f}", f"{their_ms:.3f}", f"{their_ms / our_ms:.2f}", best)
    if not flags.no_emulation:
        print_emulation_costs(flags)


if __name__ == "__main__":
    main()
