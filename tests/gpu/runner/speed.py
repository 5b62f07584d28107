"""The steps that time something, and hold it to a target."""

import json
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from runner.archive import Archive
from runner.steps import ProgramError, Programs, Row, Verdict

SMALL_WORKLOADS = ["lenet-b4", "lenet-b128", "mnist-cnn-b100"]
LARGE_WORKLOADS = ["resnet9-b128", "bart-b32"]


def met_if(holds: bool) -> Verdict:
    return Verdict.MET if holds else Verdict.MISSED


def objects_in(output: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in re.findall(r'^\{".*\}$', output, re.MULTILINE)]


def kernel_rates(archive: Archive) -> list[object]:
    return [archive.program("kernel_rates"), "--device", archive.device, *["--small"] * archive.is_trial]


def kernel_rows(output: str) -> Iterator[Row]:
    """The first kernel is the plain copy."""
    copy_rate = None
    for kernel in objects_in(output):
        rate = kernel["bytes"] / kernel["ms"] / 1e6
        result = f"{kernel['ms']:.3f} ms, {rate:.0f} GB/s"
        if copy_rate is None:
            copy_rate = rate
            yield Row(kernel["kernel"], result, "", Verdict.MEASURED)
            continue
        result += f", {rate / copy_rate:.0%} of a copy"
        result += f", {kernel['launches']} launches" if kernel["launches"] > 1 else ""
        yield Row(kernel["kernel"], result, "70%", met_if(rate >= 0.7 * copy_rate))


def kernels(archive: Archive, programs: Programs) -> Iterator[Row]:
    try:
        yield from kernel_rows(programs.output_of(*kernel_rates(archive)))
    except ProgramError as error:
        yield from kernel_rows(error.output)
        raise


def wide_transformer(archive: Archive, programs: Programs) -> Iterator[Row]:
    def step_ms(precision: str) -> float:
        output = programs.output_of(*kernel_rates(archive), "--transformer", precision)
        return objects_in(output)[-1]["step_ms"]

    bf16 = step_ms("bf16")
    yield Row("wide transformer, bf16", f"{bf16:.1f} ms a step", "", Verdict.MEASURED)
    for precision in ("fp8", "fp8-delayed"):
        ms = step_ms(precision)
        result = f"{ms:.1f} ms a step, {bf16 / ms:.2f} times as fast as bf16"
        yield Row(f"wide transformer, {precision}", result, "faster", met_if(ms < bf16))


def airbench_data(archive: Archive) -> Path:
    """Noise of CIFAR-10's size takes as long to train on."""
    return archive.cifar or archive.noise(images=5 if archive.is_trial else 10_000)


def airbench_flags(archive: Archive) -> list[object]:
    """Both frameworks take these. PyTorch's fp16 is far too slow on most CPUs."""
    if archive.is_trial:
        return ["--precision", "fp32", *([] if archive.cifar else ["--batch-size", 25])]
    return ["--precision", "fp16"]


def record_clock(archive: Archive, programs: Programs, *more_flags: str) -> float:
    flags = [*archive.training_flags(airbench_data(archive)), "--model", "airbench", *airbench_flags(archive)]
    return float(programs.output_of(archive.program("record_clock"), *flags, *more_flags).split()[-1])


def airbench(archive: Archive, programs: Programs) -> Iterator[Row]:
    data = airbench_data(archive)
    start = time.monotonic()
    summary = archive.train(programs, data, "--model", "airbench", *airbench_flags(archive))
    seconds = time.monotonic() - start
    result = f"{seconds:.2f} s, with {summary['skipped_steps']} of {summary['steps']} steps skipped"
    yield Row("airbench from launch", result, "5 s", met_if(seconds <= 5))
    if archive.cifar:
        accuracy = summary["test_accuracy"]
        verdict = Verdict.PASSED if accuracy >= 0.9 else Verdict.FAILED
        yield Row("airbench's accuracy", f"{accuracy:.2%}", "90%", verdict)


def airbench_nondeterministic(archive: Archive, programs: Programs) -> Iterator[Row]:
    repeatable = record_clock(archive, programs)
    fastest = record_clock(archive, programs, "--nondeterministic")
    result = f"{fastest:.2f} s by the record's clock, {repeatable / fastest:.2f} times as fast as without"
    yield Row("airbench --nondeterministic", result, "", Verdict.MEASURED)


def airbench_against_pytorch(archive: Archive, programs: Programs, mode: str) -> Iterator[Row]:
    ours = record_clock(archive, programs)
    yield Row("airbench by the record's clock", f"{ours:.2f} s", "", Verdict.MEASURED)
    flags = ["--data", airbench_data(archive), *airbench_flags(archive), "--compile", mode, "--record-clock"]
    theirs = objects_in(programs.output_of(*archive.peer("torch_airbench.py"), *flags))[-1]
    result = f"{ours:.2f} s to {theirs['seconds']:.2f} s, {theirs['seconds'] / ours:.2f} times as fast"
    result += f"; PyTorch reached {theirs['test_accuracy']:.2%}" if archive.cifar else ""
    verdict = met_if(theirs["seconds"] >= 1.2 * ours)
    yield Row(f"airbench against torch.compile ({mode})", result, "1.2 times", verdict)


def workload(archive: Archive, programs: Programs, name: str, precision: str) -> Iterator[Row]:
    def measure(*command: object) -> dict[str, Any]:
        flags = ["--workload", name, "--precision", precision, "--seconds", 1]
        return objects_in(programs.output_of(*command, *flags))[-1]

    ours = measure(archive.program("mantissa"), "bench", "--json", "--device", archive.device)
    replays = f"{ours['graph_replays']} of {ours['steps']} steps replayed"
    yield Row(f"{name} {precision}", f"{ours['step_ms']:.3f} ms, {replays}", "", Verdict.MEASURED)
    targets = {"eager": 5 if name in SMALL_WORKLOADS else None, "compile": 1}
    for mode, target in targets.items():
        flags = ["--mode", f"{mode}+channels-last", "--threads", ours["threads"]]
        ratio = measure(*archive.peer("torch_step.py"), *flags)["step_ms"] / ours["step_ms"]
        judged = (f"{target:.1f} times", met_if(ratio >= target)) if target else ("", Verdict.MEASURED)
        yield Row(f"{name} {precision} against {mode}", f"{ratio:.2f} times as fast", *judged)
