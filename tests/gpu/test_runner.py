"""Runs tests/gpu/run on archives of mock programs, and on kernel_rates over the stand-in for a GPU."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import unittest
from collections.abc import Iterator
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

from runner.steps import Programs, Row, Step, Verdict, take_steps

HERE = Path(__file__).resolve().parent
PASSING_SUITE = 'echo "testing on a mock"; echo "[doctest] test cases: 3 | 3 passed | 0 failed | 0 skipped"'


def shell_step(name: str, limit: float, script: str) -> Step:
    def rows(programs: Programs) -> Iterator[Row]:
        yield Row(name, programs.output_of("sh", "-c", script), "", Verdict.PASSED)

    return Step(name, limit, rows)


class InAFolder(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)
        self.results = self.folder / "logs/results.md"


class Steps(InAFolder):
    def take(self, *steps: Step, seconds: float = 100) -> bool:
        with redirect_stdout(StringIO()):
            return take_steps(steps, "Result", self.folder / "logs", os.environ, seconds)

    def test_a_step_that_hangs_costs_one_row_and_leaves_no_process(self) -> None:
        pipe = self.folder / "pipe"
        os.mkfifo(pipe)
        reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
        self.addCleanup(os.close, reader)
        start = time.monotonic()
        hung = shell_step("hung", 1, f"echo so far; sleep 60 > {pipe} & wait")
        self.assertFalse(self.take(hung, shell_step("next", 60, "echo fine")))
        self.assertRegex(self.results.read_text(), r"stopped after 1 s: so far .*FAILED \|\n\| next \| fine ")
        # The pipe ends when the last process that holds it does.
        os.set_blocking(reader, True)
        os.read(reader, 1)
        self.assertLess(time.monotonic() - start, 30)

    def test_the_deadline_fails_no_step_and_names_those_that_are_left(self) -> None:
        steps = [shell_step("cut", 3, "sleep 60"), shell_step("unbegun", 60, "true")]
        self.assertTrue(self.take(*steps, seconds=1.5))
        self.assertIn("--only cut unbegun\n", self.results.read_text())
        self.assertFalse((self.folder / "logs/unbegun.log").exists())

    def test_each_result_is_saved_before_the_next_step(self) -> None:
        reader = shell_step("second", 60, f"grep '| first | fine |' {self.results}")
        self.assertTrue(self.take(shell_step("first", 60, "echo fine"), reader))


class WholeRuns(InAFolder):
    def setUp(self) -> None:
        super().setUp()
        shutil.copy(HERE / "run", self.folder)
        shutil.copytree(HERE / "runner", self.folder / "runner")
        (self.folder / "bin").mkdir()

    def mock(self, name: str, script: str) -> None:
        path = self.folder / "bin" / name
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    def run_only(self, *steps: str, status: int) -> str:
        done = subprocess.run(
            [sys.executable, self.folder / "run", "--only", *steps],
            env={**os.environ, "PATH": f"{self.folder / 'bin'}:{os.environ['PATH']}"},
            capture_output=True,
            text=True,
        )
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done.stdout + done.stderr

    def test_a_suite_that_crashes_costs_one_row(self) -> None:
        self.mock(
            "test_gpu", f'case "$*" in *file=*/ops/*) echo last words; kill -KILL $$;; esac; {PASSING_SUITE}'
        )
        output = self.run_only("tests-*", status=1)
        self.assertRegex(output, r"tests-ops \| test_gpu, Killed: last words .*FAILED")
        self.assertIn("7 passed, 1 FAILED", output)
        self.assertEqual(self.results.read_text(), output)
        self.assertIn("last words", (self.folder / "logs/tests-ops.log").read_text())

    def test_a_failing_suite_names_its_first_failure(self) -> None:
        cases = r"TEST CASE:  good\n\n0.1 s: good\nTEST CASE:  bad\n\nops.cpp:1: ERROR: CHECK( x )\n"
        self.mock("test_gpu", f"printf '{cases}test cases: 2 | 1 passed | 1 failed'; exit 1")
        self.assertIn("| 1 passed, 1 failed, first: bad |", self.run_only("tests-ops", status=1))

    def test_a_suite_of_no_tests_a_missing_program_and_strange_output_all_fail(self) -> None:
        self.mock("test_gpu", PASSING_SUITE.replace("3", "0"))
        self.mock("kernel_rates", "echo nothing of use")
        self.assertIn("3 FAILED", self.run_only("tests-ops", "train-bf16", "fp8", status=1))

    def test_a_missed_target_is_no_failure_and_a_crash_keeps_the_earlier_kernels(self) -> None:
        times = {"copy": 1, "quick": 1.25, "slow": 2}
        lines = "".join(
            f"""echo '{{"kernel": "{name}", "bytes": 1e9, "ms": {ms}, "launches": 1}}'\n"""
            for name, ms in times.items()
        )
        self.mock("kernel_rates", lines)
        output = self.run_only("kernels", status=0)
        self.assertIn("| quick | 1.250 ms, 800 GB/s, 80% of a copy | 70% | met |", output)
        self.assertIn("| slow | 2.000 ms, 500 GB/s, 50% of a copy | 70% | missed |", output)
        self.mock("kernel_rates", f"{lines}exit 1")
        self.assertIn("1 met, 1 missed, 1 measured, 1 FAILED", self.run_only("kernels", status=1))
        self.assertEqual(self.results.read_text().count("| quick |"), 2)

    def test_a_sanitizer_that_finds_errors_fails_and_one_that_cannot_start_does_not(self) -> None:
        self.mock("compute-sanitizer", 'case "$*" in *racecheck*--transformer*) echo 1 hazard; exit 9;; esac')
        output = self.run_only("*check", status=1)
        self.assertRegex(output, r"racecheck of an FP8 transformer \|.*1 hazard")
        self.assertIn("8 passed, 1 FAILED", output)
        self.mock("compute-sanitizer", "echo Error: Device not supported; exit 9")
        self.assertIn("3 not run", self.run_only("*check", status=0))

    def test_an_unknown_step_is_refused(self) -> None:
        self.assertRegex(self.run_only("kernel", status=2), "no step is named kernel; there are: .* kernels ")

    def test_the_real_kernels_and_transformer_are_timed(self) -> None:
        self.mock("kernel_rates", f'exec "{os.environ["KERNEL_RATES"]}" --small "$@"')
        output = self.run_only("kernels", "fp8", status=0)
        self.assertRegex(output, r"\| f32 embedding backward \| .* of a copy")
        self.assertRegex(output, r"\| wide transformer, fp8 \| .* as fast as bf16")
