"""Fails unless TensorBoard's own reader finds the log's values in a resumed run and an overwritten one."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from common import BIN, output_of


def check(run, label):
    logged = defaultdict(list)
    for line in map(json.loads, (run / "metrics.jsonl").read_text().splitlines()):
        for name in line.keys() - {"step"}:
            logged[name].append((line["step"], float(numpy.float32(line[name]))))
    reader = EventAccumulator(str(run), size_guidance={"scalars": 0}).Reload()
    read = {tag: [(e.step, e.value) for e in reader.Scalars(tag)] for tag in reader.Tags()["scalars"]}
    if read != logged or not 0 <= time.time() - reader.FirstEventTimestamp() < 3600:
        sys.exit(f"{label}: the event file differs from metrics.jsonl")
    print(f"{label}: {sum(map(len, read.values()))} values of {len(read)} scalars agree")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a data set of images")
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder) / "run"
        trainer = [BIN / "train_cifar", "--out", run, "--data", parser.parse_args().data]
        flags = ["--val-fraction", 0.1, "--log-every", 2, "--checkpoint-every", 100, "--max-steps", 1000]
        with subprocess.Popen(list(map(str, trainer + flags)), stdout=subprocess.PIPE) as process:
            while not process.stdout.readline().startswith(b"step 350/") and process.poll() is None:
                pass
            process.kill()
        output_of(*trainer, "--resume", "--max-steps", 1000)
        check(run, "killed and resumed")
        output_of(*trainer, "--overwrite", "--max-steps", 300)
        check(run, "overwritten")


if __name__ == "__main__":
    main()
