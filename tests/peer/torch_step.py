"""Prints the median milliseconds of one PyTorch training step, in one configuration."""

import argparse
import json
import statistics
import time

import torch
from torch.nn import functional

from torch_lenet import LeNet

DTYPES = {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}


def time_steps(step, seconds):
    times = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(times) < 5:
        step()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def measure(mode, precision, batch, seconds):
    torch.manual_seed(0)
    layout = torch.channels_last if "channels-last" in mode else torch.contiguous_format
    model = LeNet().to(memory_format=layout)
    images = torch.randn(batch, 3, 32, 32).contiguous(memory_format=layout)
    labels = torch.randint(10, (batch,))
    sgd = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9, fused=True)

    def loss():
        with torch.autocast("cpu", DTYPES[precision], enabled=precision != "fp32"):
            return functional.cross_entropy(model(images), labels)

    forward = torch.compile(loss, dynamic=False) if "compile" in mode else loss

    def step():
        sgd.zero_grad()
        forward().backward()
        sgd.step()

    step()
    time_steps(step, seconds / 4)
    return time_steps(step, seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mode", required=True, help="eager or compile, with or without +channels-last")
    parser.add_argument("--precision", choices=DTYPES, required=True)
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    flags = parser.parse_args()
    torch.set_num_threads(flags.threads)
    step_ms = measure(flags.mode, flags.precision, flags.batch, flags.seconds)
    print(json.dumps({"step_ms": step_ms, "version": torch.__version__}))


if __name__ == "__main__":
    main()
