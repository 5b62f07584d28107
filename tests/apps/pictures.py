"""Image files and data sets of them, written with the standard library."""

import random
import struct
import zlib

GREY, RGB, PALETTE, RGBA = 0, 2, 3, 6


def chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def png(values, width, kind=RGB):
    """The same grey picture, however it is stored."""
    pixel = {
        GREY: lambda v: [v],
        RGB: lambda v: [v] * 3,
        PALETTE: lambda v: [255 - v],
        RGBA: lambda v: [v, v, v, 255],
    }[kind]
    rows = [values[start : start + width] for start in range(0, len(values), width)]
    data = b"".join(bytes([0, *(byte for value in row for byte in pixel(value))]) for row in rows)
    palette = chunk(b"PLTE", bytes(255 - n // 3 for n in range(768))) if kind == PALETTE else b""
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, len(rows), 8, kind, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + palette + chunk(b"IDAT", zlib.compress(data)) + chunk(b"IEND", b"")


def raw_png(rows, kind, depth=8):
    """Each row is its bytes."""
    width = len(rows[0]) * 8 // depth // {GREY: 1, RGB: 3, RGBA: 4}[kind]
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, len(rows), depth, kind, 0, 0, 0))
    data = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + header + data + chunk(b"IEND", b"")


def picture_files(**options):
    return {f"{name}.png": png(values, 16) for name, values in pictures(**options).items()}


def pictures(classes=("cat", "dog", "train"), count=12, side=16, seed=0):
    """Lists of pixels by name, brighter for later classes."""
    noise = random.Random(seed)
    return {
        f"{name}/{number:02}": [60 * label + noise.randrange(60) for _ in range(side * side)]
        for label, name in enumerate(classes)
        for number in range(count)
    }


def write_files(folder, files):
    for name, contents in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(contents)
