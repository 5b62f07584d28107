"""The steps that pass or fail."""

import os
import re
import shutil
from collections.abc import Iterator

from runner.archive import LIBRARIES, Archive, find_library
from runner.steps import ProgramError, Programs, Row, Verdict

# Each has a process of its own, as a CUDA error fails every later call. The suite "others" takes the rest.
TEST_FOLDERS = ["gpu", "op_table", "ops", "amp", "train", "scenarios"]


def passed_if(holds: bool) -> Verdict:
    return Verdict.PASSED if holds else Verdict.FAILED


def libraries(_archive: Archive, _programs: Programs) -> Iterator[Row]:
    """The loader may still find one that this does not, so the tests have the last word."""
    for name, pattern in LIBRARIES.items():
        yield Row(name, str(find_library(pattern) or "not found"), "", Verdict.MEASURED)


def filters_of(suite: str) -> list[str]:
    if suite == "large-models":
        return ["--source-file=*/tests/gpu/*", "--test-suite=long"]
    # Pictures are decoded on the CPU, by a library that is too large to bundle.
    quick = "--test-suite-exclude=long,pictures"
    if suite == "others":
        return [quick, "--source-file-exclude=" + ",".join(f"*/tests/{name}/*" for name in TEST_FOLDERS)]
    return [quick, f"--source-file=*/tests/{suite}/*"]


def tests(archive: Archive, programs: Programs, suite: str) -> Iterator[Row]:
    name, target = f"tests-{suite}", "all pass"
    if archive.is_trial and suite in ("gpu", "large-models"):
        yield Row(name, "it needs a GPU", target, Verdict.NOT_RUN)
        return
    try:
        # With durations, the log shows how far a suite came before it hung.
        output = programs.output_of(archive.program("test_gpu"), "--duration", *filters_of(suite))
    except ProgramError as error:
        counts = re.search(r"test cases:.*?(\d+ passed).*?(\d+ failed)", error.output)
        first = re.search(r"TEST CASE: +(.*)\n(?:(?!TEST CASE:).*\n)*?.*ERROR: ", error.output)
        if not (counts and first):
            raise
        yield Row(name, f"{counts[1]}, {counts[2]}, first: {first[1]}", target, Verdict.FAILED)
        return
    passed = int(re.findall(r"test cases:.*?(\d+) passed", output)[-1])
    device = re.findall("testing on (.*)", output)[0]
    yield Row(name, f"{passed} passed on {device}", target, passed_if(passed > 0))


def training(archive: Archive, programs: Programs, precision: str) -> Iterator[Row]:
    summary = archive.train(programs, archive.folder / "data", "--precision", precision)
    accuracy = summary["test_accuracy"]
    result = f"{accuracy:.1%} of its training images, in {summary['seconds']:.1f} s"
    yield Row(f"train-{precision}", result, "70%", passed_if(accuracy >= 0.7))


def sanitizer(archive: Archive, programs: Programs, tool: str) -> Iterator[Row]:
    target = "no errors"
    program = shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
    if archive.is_trial or program is None:
        yield Row(tool, "it needs a GPU and compute-sanitizer", target, Verdict.NOT_RUN)
        return
    # A bad address in NVIDIA's kernels would be our doing, but their races and barriers are their own.
    scope = ["--report-api-errors", "no"] if tool == "memcheck" else ["--kernel-name", "kns=mantissa"]
    rates = [archive.program("kernel_rates"), "--small"]
    trainer = [archive.program("train_cifar"), *archive.training_flags(archive.noise(images=20))]
    subjects = {
        "each kernel": rates,
        "an FP8 transformer": [*rates, "--transformer", "fp8"],
        "airbench": [
            *trainer,
            "--model",
            "airbench",
            "--precision",
            "fp16",
            "--batch-size",
            10,
            "--max-steps",
            5,
        ],
    }
    for subject, command in subjects.items():
        name = f"{tool} of {subject}"
        try:
            programs.output_of(program, "--tool", tool, "--error-exitcode", 9, *scope, *command)
        except ProgramError as error:
            # As under gVisor.
            if "Device not supported" in error.output:
                yield Row(tool, "compute-sanitizer does not support this device", target, Verdict.NOT_RUN)
                return
            yield Row(name, str(error), target, Verdict.FAILED)
        else:
            yield Row(name, "no errors", target, Verdict.PASSED)
