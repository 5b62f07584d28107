"""Reads every file in some folders here and in Pillow, and fails if a level differs by more than one."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy
from PIL import Image, ImageOps
from safetensors.numpy import load_file

from common import TESTS, output_of

BACKGROUNDS = (255, 0, 128, 192, 64, 224, 32, 160, 96)


def difference(path, scratch):
    picture = ImageOps.exif_transpose(Image.open(path))
    if picture.mode.startswith("I"):
        picture = Image.fromarray((numpy.asarray(picture) / 257).round().astype("uint8"))
    theirs = numpy.asarray(picture.convert("RGBA"), dtype=float)
    output_of(TESTS / "probe", "pixels", path, picture.height, picture.width, scratch)
    ours = load_file(scratch)["pixels"].transpose(1, 2, 0)
    colours, alpha = theirs[..., :3], theirs[..., 3:] / 255
    return min(abs((colours * alpha + grey * (1 - alpha)).round() - ours).max() for grey in BACKGROUNDS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    files = [path for folder in parser.parse_args().folders for path in sorted(folder.iterdir())]
    with tempfile.TemporaryDirectory() as folder:
        wrong = [str(path) for path in files if difference(path, Path(folder) / "pixels") > 1]
    print(f"{len(files) - len(wrong)} of {len(files)} files agree")
    sys.exit(", ".join(wrong) or 0)


if __name__ == "__main__":
    main()
