"""Holds each fast kernel's sm_90 code to what lets memory, and not arithmetic, set its speed.

Usage: budget.py CUOBJDUMP LIBRARY
"""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

from sass import Kernel, read_kernels

# An H100 issues 132 x 128 x 1.98e9 instructions a second, and moves about 3.0e12 bytes.
INSTRUCTIONS_FOR_EACH_BYTE = 11
FAST_KERNELS = r"Packs<|MixedPacks|Transpose<|Pad<|Crop<|RoundToFloat8<"
FORMULAS_HEADER = Path(__file__).parents[3] / "ops/include/mantissa/ops/formulas.h"


@dataclass(frozen=True)
class Work:
    """What one thread does in a typical call. A tensor that it finds in the cache counts for nothing."""

    memory_bytes: float
    trips: int = 1  # Of each of its loops.
    narrow_accesses: int = 0  # Of under 16 bytes: indices, statistics and settings.


# A warp takes a row of 1,024 16-bit elements, and a block one of 32,768.
ROW_TRIPS = {"teams<32": 4, "teams<256": 16}
WORK = {
    "Dropout": Work(32, narrow_accesses=5),
    "Embed": Work(32, narrow_accesses=8),
    "SumRuns": Work(32, narrow_accesses=12),
    "MeasureAmax": Work(64),
    "Transpose<unsigned char": Work(512),
    "Transpose<unsigned short": Work(256),
    "Transpose<unsigned int": Work(128),
    # These read no whole packs. The 16-bit Pad takes three channels to eight.
    "Pad<unsigned char": Work(32, narrow_accesses=16),
    "Pad<unsigned short": Work(22, narrow_accesses=8),
    "Pad<unsigned int": Work(28, narrow_accesses=4),
    "Crop<unsigned char": Work(32, narrow_accesses=16),
    "Crop<unsigned short": Work(32, narrow_accesses=8),
    "Crop<unsigned int": Work(32, narrow_accesses=4),
    # Windows of 2x2. The winners are bytes.
    "Pool<": Work(80, trips=2, narrow_accesses=1),
    "PoolBackward": Work(20, narrow_accesses=1),
    r"NormalizeColumns<.*, false, \w+>": Work(128),
    r"NormalizeColumns<.*, true, \w+>": Work(192),
    # These take two rows in a trip.
    "MeasureColumns|SumColumns": Work(8 * 32, trips=8),
    "SumNormGradients": Work(8 * 64, trips=8, narrow_accesses=6),
    "RoundToFloat8": Work(4 * 48, trips=4, narrow_accesses=6),
    "RoundToFormat": Work(4 * 32, trips=4, narrow_accesses=16),
    "teams<1, BlockAmax": Work(4 * 16, trips=4, narrow_accesses=1),
}
# For each trip of a kernel that takes rows.
ROW_WORK = {
    "Softmax<": Work(32),
    "SoftmaxBackward": Work(48),
    "ClassificationLoss<": Work(16, narrow_accesses=16),
    "ClassificationLossBackward": Work(32, narrow_accesses=6),
    "NormalizeRows<": Work(32, narrow_accesses=6),
    "NormalizeRowsBackward": Work(48, narrow_accesses=2),
    "SumRows": Work(16),
    "BlockAmax": Work(16, narrow_accesses=1),
}
# Powers and rounding in software are bound by their arithmetic, which is only kept from growing.
ARITHMETIC_BOUND = r"\b(pow|base_grad|exponent_grad|RoundToFormat)\b"


def formulas() -> list[tuple[str, int]]:
    """The name of each formula and the number of its operands, in the order of their enumeration."""
    text = FORMULAS_HEADER.read_text()
    names = re.findall(r"\bX\((\w+)\)", text)
    return [(name, re.search(rf"(?:T|float) {name}\((.*?)\)", text)[1].count(",") + 1) for name in names]


def named_work(name: str) -> tuple[str, Work | None]:
    """None for a size of team that only short rows get, whose time is that of their launch."""
    if found := re.search(r"MapPacks<.*\(Formula\)(\d+)", name):
        formula, operands = formulas()[int(found[1])]
        extra_bytes = 16 if "Packs<float, 8>" in name else 0
        return name.replace(f"(Formula){found[1]}", formula), Work(16 * (operands + 1) + extra_bytes)
    for pattern, work in WORK.items():
        if re.search(pattern, name):
            return name, work
    for pattern, work in ROW_WORK.items():
        if re.search(pattern, name):
            trips = ROW_TRIPS.get(name.removeprefix("run_").split(",")[0])
            return name, trips and Work(trips * work.memory_bytes, trips, work.narrow_accesses)
    raise LookupError(f"say in {__file__} what a thread of {name} does")


def budget_of(name: str) -> int:
    if re.search(ARITHMETIC_BOUND, name):
        return 4 * INSTRUCTIONS_FOR_EACH_BYTE
    # On its longest way, a kernel over MixedPacks finds every tensor strided along four axes.
    if "MixedPacks" in name and not re.search(r"\b(identity|add|mul)\b", name):
        return 2 * INSTRUCTIONS_FOR_EACH_BYTE
    return INSTRUCTIONS_FOR_EACH_BYTE


def faults_of(kernel: Kernel) -> list[str]:
    name, work = named_work(kernel.name)
    faults = ["uses local memory"] if kernel.uses_local_memory() else []
    if 16 not in kernel.accesses():
        faults.append("has no 16-byte access")
    if work is None:
        return [f"{name} {fault}" for fault in faults]

    # MixedPacks moves eight booleans in 8 bytes.
    narrow = sum(size < (8 if "MixedPacks" in name else 16) for size in kernel.accesses())
    if narrow > work.narrow_accesses:
        faults.append(f"has {narrow} narrow accesses")
    spent = kernel.longest_way(work.trips) / work.memory_bytes
    print(f"{spent:5.1f} of {budget_of(name)} instructions a byte: {name}")
    if spent > budget_of(name):
        faults.append(f"spends {spent:.1f} instructions on each byte")
    return [f"{name} {fault}" for fault in faults]


def main() -> None:
    sys.setrecursionlimit(20_000)
    kernels = read_kernels(Path(sys.argv[1]), Path(sys.argv[2]), FAST_KERNELS)
    faults = [fault for kernel in kernels for fault in faults_of(kernel)]
    patterns = ["MapPacks", *WORK, *ROW_WORK]
    faults += [
        f"no kernel is {each}" for each in patterns if not any(re.search(each, k.name) for k in kernels)
    ]
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
