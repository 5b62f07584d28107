"""What the checks in this folder share: where the programs are, and how a table is printed."""

import subprocess
from pathlib import Path

BIN = Path(__file__).resolve().parents[2] / "build" / "bin"


def output_of(*command, env=None):
    return subprocess.run(
        list(map(str, command)), env=env, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def print_header(*names):
    print_row(*names)
    print("|---" * len(names) + "|")


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
