"""Writes a few valid inputs for a fuzz target to start from. Usage: seeds.py TARGET FOLDER"""

import gzip
import json
import struct
import sys
from pathlib import Path


def idx(shape, elements):
    return struct.pack(f">I{len(shape)}I", 0x800 + len(shape), *shape) + elements


IDX_FILES = [idx([2, 2, 2], b"abcdefgh"), idx([2], b"\0\1"), idx([1, 2, 2], b"ijkl"), idx([1], b"\1")]
NAMES = b"".join(b"%d\n" % n for n in range(100))
POLICY = {
    "precision": "fp16",
    "opt_level": "O2",
    "allow": ["exp"],
    "deny": ["linear"],
    "layers": {"fc*": "exempt", "fc1": "lower"},
}


def safetensors(dtype, width):
    header = {
        "__metadata__": {"format": "pt"},
        "a": {"dtype": dtype, "shape": [1, 2], "data_offsets": [0, 2 * width]},
        "b": {"dtype": "F32", "shape": [0, 3], "data_offsets": [0, 0]},
    }
    return json.dumps(header).encode() + b"\0" + bytes(range(2 * width))


SEEDS = {
    "cifar": [b"\2||\1pixels||\2pixels", b"\3||\1\5pixels||\2\7pixels||" + NAMES, b"\0||<html>"],
    "idx": [b"||".join(IDX_FILES), b"||".join(map(gzip.compress, IDX_FILES))],
    "policy": [
        json.dumps(POLICY).encode(),
        b'{"precision": "nvfp4", "output_fused": ["a"], "emulate": true}',
    ],
    "safetensors": [safetensors(*kind) for kind in (("BOOL", 1), ("BF16", 2), ("I32", 4), ("F64", 8))],
}

for number, seed in enumerate(SEEDS[sys.argv[1]]):
    (Path(sys.argv[2]) / f"seed{number}").write_bytes(seed)
