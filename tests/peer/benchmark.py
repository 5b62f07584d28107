"""Times a training step here and in PyTorch's fastest configuration, in turn, and prints the docs' tables."""

import argparse
import itertools
import json
import statistics
import sys
from pathlib import Path

from common import BIN, TESTS, TUNED_MALLOC, measured, output_of, print_header, print_row

WORKLOADS = [
    "lenet-b4",
    "lenet-b128",
    "mnist-cnn-b100",
    "resnet9-b128",
    "bart-b32",
    "gpt-char-b12",
    "llama-b4",
    "resnet18-b8",
    "unet-b8",
    "lstm-b32",
]
SEQUENCES = ("bart", "gpt-char", "llama", "lstm")
MODES = ["eager", "eager+channels-last", "compile", "compile+channels-last"]
ALLOCATORS = {"": {}, ", malloc tuned": TUNED_MALLOC}
AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2"}
# The time of one way of running over that of another: a precision and an environment for each.
COSTS = {
    "fp32 / bf16": [("fp32", {}), ("bf16", {})],
    "fp16 / fp32": [("fp16", {}), ("fp32", {})],
    "fp8 / bf16": [("fp8", {}), ("bf16", {})],
    "bf16 / fp32 with AVX2": [("bf16", AVX2), ("fp32", AVX2)],
    "1 thread / 2": [("fp32", {"OMP_NUM_THREADS": "1"}), ("fp32", {"OMP_NUM_THREADS": "2"})],
}


def result_of(*command, env):
    usage = measured(*command, env=env)
    return {**json.loads(usage.output), "megabytes": usage.megabytes}


def ours(workload, precision, flags, env=None):
    command = f"bench --workload {workload} --precision {precision} --device cpu --seconds {flags.seconds}"
    return result_of(BIN / "mantissa", *command.split(), "--json", env=env)


def pytorch(configuration, result, flags):
    """Times what `result`, one of ours, describes."""
    mode, allocator = configuration
    command = (
        f"--mode {mode} --precision {result['precision']} --workload {result['workload']} "
        f"--threads {result['threads']} --seconds {flags.seconds}"
    )
    script = Path(__file__).with_name("torch_step.py")
    return result_of(sys.executable, script, *command.split(), env=ALLOCATORS[allocator])


def print_comparison(workload, precision, flags):
    """Finds PyTorch's best configuration, and then alternates, so that the machine's noise falls on both."""
    trial = ours(workload, precision, flags)
    modes = [mode for mode in flags.modes if "channels" not in mode or not workload.startswith(SEQUENCES)]
    tried = {each: pytorch(each, trial, flags) for each in itertools.product(modes, ALLOCATORS)}
    best = min(tried, key=lambda configuration: tried[configuration]["step_ms"])
    rounds = [
        (
            ours(workload, precision, flags)["step_ms"],
            pytorch(best, trial, flags)["step_ms"],
            json.loads(output_of(TESTS / "peak"))[precision],
        )
        for _ in range(flags.rounds)
    ]
    our_ms, their_ms, peak = map(statistics.median, zip(*rounds))
    gflop = pytorch(("count", ""), {**trial, "precision": "fp32"}, flags)["gflop"]
    print_row(
        workload,
        precision,
        f"{our_ms:.4g}",
        f"{their_ms:.4g}",
        f"{their_ms / our_ms:.2f}",
        f"{gflop / our_ms * 1000 / peak:.0%} of {peak:.0f}" if "lstm" not in workload else "not counted",
        f"{trial['megabytes']:.0f}",
        f"{min(result['megabytes'] for result in tried.values()):.0f}",
        "".join(best),
    )


def print_costs(workload, flags):
    def cost(ways):
        first, second = (ours(workload, precision, flags, env)["step_ms"] for precision, env in ways)
        return first / second

    costs = (statistics.median(cost(ways) for _ in range(flags.rounds)) for ways in COSTS.values())
    narrow, wide = (ours(workload, precision, flags)["saved_bytes"] for precision in ("bf16", "fp32"))
    print_row(workload, *(f"{value:.2f}" for value in (*costs, narrow / wide)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", default=WORKLOADS)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--precisions", nargs="*", choices=["fp32", "bf16"], default=["fp32", "bf16"])
    parser.add_argument("--seconds", type=float, default=1.5, help="for each measurement")
    parser.add_argument("--no-costs", action="store_true", help="leave out the second table")
    parser.add_argument("--rounds", type=int, default=3)
    flags = parser.parse_args()

    processor = next(line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line)
    trial = ours("lenet-b4", "fp32", flags)
    version = pytorch(("count", ""), trial, flags)["version"]
    machine = f"{processor.split(': ')[1]}, {trial['instruction_set']}, {trial['threads']} threads"
    print(f"{machine}, PyTorch {version}\n")
    figures = [
        "mantissa (ms)",
        "PyTorch (ms)",
        "Ratio",
        "Share of peak GFLOP/s",
        "mantissa (MB)",
        "PyTorch (MB)",
    ]
    print_header("Workload", "Precision", *figures, "PyTorch's best")
    for workload, precision in itertools.product(flags.workloads, flags.precisions):
        print_comparison(workload, precision, flags)
    if not flags.no_costs:
        print()
        print_header("Workload", *COSTS, "Saved bytes, bf16 / fp32")
        for workload in flags.workloads:
            print_costs(workload, flags)


if __name__ == "__main__":
    main()
