"""Prints the median milliseconds of one PyTorch training step, in one configuration."""

import argparse
import json
import statistics
import time

import torch
from torch.nn import functional

from torch_lenet import LeNet

DTYPES = {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}


def time_steps(step, seconds, device):
    """As `mantissa bench` does: a GPU is waited for once in 20 steps."""
    steps_per_sample = 1 if device == "cpu" else 20
    times = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(times) < 5:
        for _ in range(steps_per_sample):
            step()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times) / steps_per_sample


def measure(mode, precision, batch, seconds, device):
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    layout = torch.channels_last if "channels-last" in mode else torch.contiguous_format
    model = LeNet().to(device, memory_format=layout)
    images = torch.randn(batch, 3, 32, 32, device=device).contiguous(memory_format=layout)
    labels = torch.randint(10, (batch,), device=device)
    sgd = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9, fused=True)

    def loss():
        with torch.autocast(device, DTYPES[precision], enabled=precision != "fp32"):
            return functional.cross_entropy(model(images), labels)

    graphs = "reduce-overhead" if device == "cuda" else None
    forward = torch.compile(loss, dynamic=False, mode=graphs) if "compile" in mode else loss

    def step():
        sgd.zero_grad()
        forward().backward()
        sgd.step()

    step()
    time_steps(step, seconds / 4, device)
    return time_steps(step, seconds, device)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mode", required=True, help="eager or compile, with or without +channels-last")
    parser.add_argument("--precision", choices=DTYPES, required=True)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    flags = parser.parse_args()
    torch.set_num_threads(flags.threads)
    step_ms = measure(flags.mode, flags.precision, flags.batch, flags.seconds, flags.device)
    print(json.dumps({"step_ms": step_ms, "version": torch.__version__}))


if __name__ == "__main__":
    main()
