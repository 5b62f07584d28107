"""Holds a gradient penalty's gradients to PyTorch's, and times slices in a loop and checkpointing."""

import sys
import tempfile
import timeit
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch.nn import functional

from common import TESTS, output_of, print_header, print_row

PROBE = TESTS / "tape_probe"
LIMIT = 1e-4  # In fp32, as a share of each gradient's largest value.
SHAPES = {
    "stem": (8, 3, 3, 3),
    "stem_bias": (8,),
    "batch_gain": (8,),
    "batch_bias": (8,),
    "grouped": (16, 4, 3, 3),
    "layer_gain": (16,),
    "qkv": (48, 16),
    "head": (16, 5),
}


def critic(images, p):
    x = functional.max_pool2d(functional.conv2d(images, p["stem"], p["stem_bias"], padding=1).relu(), 2)
    x = functional.gelu(functional.batch_norm(x, None, None, p["batch_gain"], p["batch_bias"], training=True))
    x = functional.conv2d(x, p["grouped"], stride=2, padding=1, groups=2).tanh()
    x = functional.avg_pool2d(x, 2, stride=1).flatten(2).transpose(1, 2)
    tokens = functional.layer_norm(x, (16,), p["layer_gain"])
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        qkv = functional.linear(tokens, p["qkv"]).split(16, -1)
        mixed = tokens + functional.scaled_dot_product_attention(*qkv, is_causal=True)
    return ((mixed.sigmoid() * mixed.softmax(1)).mean(1) @ p["head"] * 20).logsumexp(1)


def penalty_difference(precision):
    torch.manual_seed(0)
    weights = {name: torch.randn(shape) * (0.3 if len(shape) > 1 else 1) for name, shape in SHAPES.items()}
    images = torch.randn(6, 3, 16, 16)
    with tempfile.TemporaryDirectory() as folder:
        save_file(weights | {"images": images}, Path(folder, "inputs.safetensors"))
        output_of(PROBE, "penalty", precision, folder)
        ours = load_file(Path(folder, "result.safetensors"))
    for tensor in [images, *weights.values()]:
        tensor.requires_grad_()
    (slope,) = torch.autograd.grad(critic(images, weights).sum(), images, create_graph=True)
    (slope.flatten(1).norm(dim=1) - 1).square().mean().backward()
    return max(((ours[name] - w.grad).abs().max() / w.grad.abs().max()).item() for name, w in weights.items())


def torch_lstm_seconds(length):
    from_input, from_state = torch.nn.Linear(64, 256), torch.nn.Linear(64, 256)
    sequence = torch.randn(32, length, 64)

    def passes():
        h = c = torch.zeros(32, 64)
        outputs = []
        # PyTorch's own select() pads each gradient to the whole, so it gets its faster form.
        for step in from_input(sequence).unbind(1):
            i, f, g, o = (step + from_state(h)).chunk(4, 1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
            outputs.append(h)
        torch.stack(outputs).mean().backward()

    return min(timeit.repeat(passes, number=1, repeat=3))


def main():
    print_header("Precision", "The penalty's gradients against PyTorch's in fp32")
    differences = {precision: penalty_difference(precision) for precision in ("fp32", "fp16")}
    for precision, difference in differences.items():
        print_row(precision, f"{difference:.1e}")

    print_header("LSTM length", "Ours (ms)", "PyTorch (ms)")
    for length in (100, 400, 800):
        ours = float(output_of(PROBE, "lstm", length))
        print_row(length, f"{1000 * ours:.1f}", f"{1000 * torch_lstm_seconds(length):.1f}")

    print_header("Precision", "Saved (MB)", "With checkpointing (MB)", "Step time with it over without")
    for precision in ("fp32", "bf16"):
        plain, checkpointed, saved, kept = map(float, output_of(PROBE, "transformer", precision).split())
        print_row(precision, f"{saved / 1e6:.0f}", f"{kept / 1e6:.0f}", f"{checkpointed / plain:.2f}")
    sys.exit(0 if differences["fp32"] < LIMIT else f"differs from PyTorch {torch.__version__}")


if __name__ == "__main__":
    main()
