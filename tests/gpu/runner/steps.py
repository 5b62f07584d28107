"""Takes steps in turn until a deadline. Whatever goes wrong in a step costs one row of the table."""

import contextlib
import enum
import os
import shlex
import signal
import subprocess
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple


class Verdict(enum.Enum):
    PASSED = "passed"
    MET = "met"
    MISSED = "missed"  # A speed target, which is no failure.
    MEASURED = "measured"
    FAILED = "FAILED"
    NOT_RUN = "not run"


class Row(NamedTuple):
    name: str
    result: str
    target: str
    verdict: Verdict


class ProgramError(Exception):
    def __init__(self, reason: str, output: str) -> None:
        super().__init__(reason)
        self.output = output


class OutOfTimeError(Exception):
    """The whole run's time is up, which says nothing against the program that was stopped."""


class Programs:
    """Runs the programs of one step, each in a process of its own, with their output in the step's log."""

    def __init__(self, log: Path, environment: Mapping[str, str], limit: float, deadline: float) -> None:
        self.log = log
        self.environment = environment
        self.limit = limit
        self.own_deadline = time.monotonic() + limit
        self.deadline = min(deadline, self.own_deadline)
        log.write_text("")

    def output_of(self, *command: object) -> str:
        words = list(map(str, command))
        with self.log.open("a+", errors="replace") as log:
            print("$", shlex.join(words), file=log, flush=True)
            start = log.tell()
            process = subprocess.Popen(
                words,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            try:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(self.deadline - time.monotonic())
                status = process.returncode
            finally:
                # With its children. One that hangs in the driver may never end, so the wait is short.
                with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait(2)
            log.seek(start)
            output = log.read()
        if status == 0:
            return output
        if status is None and self.deadline < self.own_deadline:
            raise OutOfTimeError
        if status is None:
            ending = f"stopped after {self.limit:.0f} s"
        else:
            ending = f"status {status}" if status > 0 else signal.strsignal(-status)
        last_line = output.strip().splitlines()[-1:]
        raise ProgramError(": ".join([f"{Path(words[0]).name}, {ending}", *last_line]), output)


class Step(NamedTuple):
    name: str
    limit: float  # Seconds after which it counts as hung. It is not begun with less than a quarter of them.
    rows: Callable[[Programs], Iterator[Row]]


class Table:
    """Prints each row at once, and adds it to a file that keeps those of earlier runs."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.verdicts: Counter[Verdict] = Counter()

    def write(self, text: str) -> None:
        with self.path.open("a") as file:
            print(text, file=file)
        print(text, flush=True)

    def add(self, row: Row) -> None:
        self.verdicts[row.verdict] += 1
        result = " ".join(row.result.replace("|", "/").split())[:300]
        self.write(f"| {row.name} | {result} | {row.target} | {row.verdict.value} |")


def take_step(step: Step, programs: Programs, table: Table) -> bool:
    """Whether it had its time."""
    try:
        for row in step.rows(programs):
            table.add(row)
    except OutOfTimeError:
        return False
    except Exception as error:
        if not isinstance(error, ProgramError):
            with programs.log.open("a") as log:
                traceback.print_exc(file=log)
        table.add(Row(step.name, str(error) or repr(error), "runs to its end", Verdict.FAILED))
    return True


def take_steps(
    steps: Sequence[Step], title: str, logs: Path, environment: Mapping[str, str], seconds: float
) -> bool:
    """Whether none failed."""
    deadline = time.monotonic() + seconds
    logs.mkdir(parents=True, exist_ok=True)
    table = Table(logs / "results.md")
    table.write(f"| Check | {title} | Target | Verdict |\n|---|---|---|---|")
    left = []
    for step in steps:
        if deadline - time.monotonic() < step.limit / 4 or not take_step(
            step, Programs(logs / f"{step.name}.log", environment, step.limit, deadline), table
        ):
            left.append(step.name)
    counts = [f"{table.verdicts[each]} {each.value}" for each in Verdict if table.verdicts[each]]
    table.write(f"\n{', '.join(counts) or 'No results'}. The logs are in {logs}.")
    if left:
        table.write(f"There was no time for the rest. Run again with: --only {' '.join(left)}")
    table.write("")
    return table.verdicts[Verdict.FAILED] == 0
