"""Holds a timm folder's pixels, logits, predictions and export to timm's own, on some photographs."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import onnxruntime
import timm
import torch
from PIL import Image
from safetensors.torch import load_file

from common import BIN, TESTS, output_of, print_header, print_row

LIMIT = 1e-4
# Each changes the folder's own preprocessing.
VARIANTS = [
    {},
    {"interpolation": "bilinear", "crop_pct": 0.875, "input_size": [3, 97, 97]},
    {"crop_mode": "squash", "crop_pct": 0.9, "input_size": [3, 64, 96]},
    {"crop_mode": "border", "crop_pct": 0.93, "input_size": [3, 96, 96], "mean": [0.5, 0.4, 0.3]},
    {"crop_pct": 0.8, "input_size": [3, 96, 65]},
    {"crop_pct": 1.15, "input_size": [3, 96, 96], "std": [0.5, 0.5, 0.5]},
]


def write_variant(source, changes, folder):
    config = json.loads((source / "config.json").read_text())
    config["pretrained_cfg"] |= changes
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "model.safetensors").symlink_to((source / "model.safetensors").resolve())


def differences(folder, files):
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    settings = timm.data.resolve_model_data_config(model)
    pictures = [Image.open(file).convert("RGB") for file in files]
    pixels, inputs = (
        torch.stack(list(map(timm.data.create_transform(**settings, normalize=normalize), pictures)))
        for normalize in (False, True)
    )
    with torch.no_grad():
        logits = model(inputs)

    output_of(TESTS / "pretrained_probe", folder, folder / "ours", *files)
    ours = load_file(folder / "ours")
    answers = output_of(BIN / "mantissa", "predict", folder, "--json", *files).splitlines()
    probabilities = torch.tensor([json.loads(answer)["probabilities"] for answer in answers])
    output_of(BIN / "mantissa", "export", folder, "--onnx", folder / "model.onnx")
    (exported,) = onnxruntime.InferenceSession(folder / "model.onnx").run(None, {"images": inputs.numpy()})
    pairs = [
        (ours["pixels"].float(), pixels),
        (ours["logits"], logits),
        (probabilities, logits.softmax(1)),
        (torch.from_numpy(exported), logits),
    ]
    return [(one - other).abs().max().item() for one, other in pairs]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="such as a download of timm/resnet18.a1_in1k")
    parser.add_argument("photographs", type=Path, nargs="+", help="opaque, and without an EXIF orientation")
    flags = parser.parse_args()
    print_header("Preprocessing", "Pixels", "Logits", "predict's probabilities", "The export's logits")
    found = []
    for changes in VARIANTS:
        with tempfile.TemporaryDirectory() as scratch:
            write_variant(flags.folder, changes, Path(scratch))
            found += differences(Path(scratch), flags.photographs)
        print_row(changes or "the folder's", *(f"{value:.1e}" for value in found[-4:]))
    sys.exit(0 if all(value < LIMIT for value in found) else f"differs from timm {timm.__version__}")


if __name__ == "__main__":
    main()
