"""What the checks in this folder share: where the programs are, and how a table is printed."""

import subprocess
from pathlib import Path

BIN = Path(__file__).resolve().parents[2] / "build" / "bin"
TESTS = BIN.parent / "tests"


def output_of(*command, env=None, stdin=None):
    return subprocess.run(
        list(map(str, command)), env=env, input=stdin, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def print_header(*names):
    print_row(*names)
    print("|---" * len(names) + "|")


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
