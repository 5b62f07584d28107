"""Prints the median milliseconds of one PyTorch training step, in one configuration."""

import argparse
import functools
import json
import statistics
import time

import torch
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from torch_models import CLASSIFIERS, DECODERS, EXAMPLES, small_bart

DTYPES = {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}


def time_steps(step, seconds, device, least_samples):
    """As `mantissa bench` does: a GPU is waited for once in 20 steps."""
    steps_per_sample = 1 if device == "cpu" else 20
    times = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(times) < least_samples:
        for _ in range(steps_per_sample):
            step()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times) / steps_per_sample


def image_subject(name, batch, mode, device):
    if name == "unet":
        (make, loss_of), shape = EXAMPLES[name], (3, 64, 64)
        targets = torch.randint(2, (batch, 1, 64, 64), device=device).float()
    else:
        (make, shape), loss_of = CLASSIFIERS[name], functional.cross_entropy
        targets = torch.randint(10, (batch,), device=device)
    layout = torch.channels_last if "channels-last" in mode else torch.contiguous_format
    model = make().to(device, memory_format=layout)
    images = torch.randn(batch, *shape, device=device).contiguous(memory_format=layout)
    sgd = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9, fused=True)
    return sgd, lambda: loss_of(model(images), targets)


def lstm_subject(batch, device):
    make, loss_of = EXAMPLES["lstm"]
    model = make().to(device)
    inputs, targets = torch.randn(2, batch, 400, 1, device=device)
    return torch.optim.AdamW(model.parameters(), lr=0.0001, fused=True), lambda: loss_of(
        model(inputs), targets
    )


def bart_subject(batch, device):
    model = small_bart().to(device)
    source, inputs, targets = torch.randint(4, 8000, (3, batch, 32), device=device)
    adamw = torch.optim.AdamW(model.parameters(), lr=0.0001, fused=True)

    def loss():
        logits = model(input_ids=source, decoder_input_ids=inputs).logits
        return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())

    return adamw, loss


def decoder_subject(name, batch, device):
    model = DECODERS[name]().to(device)
    shape = (2, batch, model.config.max_position_embeddings)
    inputs, targets = torch.randint(model.config.vocab_size, shape, device=device)
    adamw = torch.optim.AdamW(model.parameters(), lr=0.0001, fused=True)
    if name == "gpt-char":
        adamw.register_step_pre_hook(lambda *_: clip(model))
    return adamw, lambda: functional.cross_entropy(model(inputs).logits.flatten(0, 1), targets.flatten())


def clip(model):
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1, foreach=True)


def measure(mode, precision, workload, seconds, device):
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    name, _, batch = workload.rpartition("-b")
    sequences = {"bart": bart_subject, "lstm": lstm_subject}
    sequences |= {name: functools.partial(decoder_subject, name) for name in DECODERS}
    optimizer, plain_loss = (
        sequences[name](int(batch), device)
        if name in sequences
        else image_subject(name, int(batch), mode, device)
    )

    def loss():
        with torch.autocast(device, DTYPES[precision], enabled=precision != "fp32"):
            return plain_loss()

    graphs = "reduce-overhead" if device == "cuda" else None
    forward = torch.compile(loss, dynamic=False, mode=graphs) if "compile" in mode else loss

    def step():
        optimizer.zero_grad()
        forward().backward()
        optimizer.step()

    if mode == "count":
        with FlopCounterMode(display=False) as counter:
            step()
        return {"gflop": counter.get_total_flops() / 1e9}
    step()
    time_steps(step, seconds / 4, device, least_samples=1)
    return {"step_ms": time_steps(step, seconds, device, least_samples=3)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--mode", required=True, help="eager or compile, with or without +channels-last; or count"
    )
    parser.add_argument("--precision", choices=DTYPES, required=True)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--workload", required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    flags = parser.parse_args()
    torch.set_num_threads(flags.threads)
    result = measure(flags.mode, flags.precision, flags.workload, flags.seconds, flags.device)
    print(json.dumps({**result, "version": torch.__version__}))


if __name__ == "__main__":
    main()
