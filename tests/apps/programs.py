"""Runs the built programs in a temporary folder that holds a small data set."""

import json
import os
import random
import shutil
import struct
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

BUILD = Path(os.environ["MANTISSA_BUILD"])


def cifar_files():
    """40 training images and 20 test images of noise, brighter for higher labels."""
    noise = random.Random(0)

    def batch(records):
        labels = [noise.randrange(10) for _ in range(records)]
        return b"".join(bytes([n, *(20 * n + byte // 4 for byte in noise.randbytes(3072))]) for n in labels)

    return {**{f"data_batch_{n}.bin": batch(8) for n in range(1, 6)}, "test_batch.bin": batch(20)}


def tensors_in(contents):
    (length,) = struct.unpack_from("<Q", contents)
    header, data = json.loads(contents[8 : 8 + length]), contents[8 + length :]
    del header["__metadata__"]
    return {name: data[slice(*entry["data_offsets"])] for name, entry in header.items()}


def split_safetensors(contents):
    """Gives the metadata, and each tensor's dtype, shape and bytes."""
    (length,) = struct.unpack_from("<Q", contents)
    header = json.loads(contents[8 : 8 + length])
    data = tensors_in(contents)
    return header["__metadata__"], {
        name: (header[name]["dtype"], header[name]["shape"], data[name]) for name in data
    }


def join_safetensors(metadata, tensors):
    header, data = {"__metadata__": metadata}, b""
    for name, (dtype, shape, contents) in tensors.items():
        header[name] = {
            "dtype": dtype,
            "shape": shape,
            "data_offsets": [len(data), len(data) + len(contents)],
        }
        data += contents
    text = json.dumps(header, separators=(",", ":")).encode()
    return struct.pack("<Q", len(text)) + text + data


class ProgramTest(unittest.TestCase):
    trainer = "bin/train_cifar"

    def setUp(self):
        temporary = tempfile.TemporaryDirectory()
        self.addCleanup(temporary.cleanup)
        self.folder = Path(temporary.name)
        self.batches = self.folder / "data" / "cifar-10-batches-bin"
        self.batches.mkdir(parents=True)
        for name, contents in cifar_files().items():
            (self.batches / name).write_bytes(contents)
        self.environment = {
            **os.environ,
            "MANTISSA_DATA": str(self.folder / "data"),
            "no_proxy": "*",
            "CUDA_VISIBLE_DEVICES": "",
        }

    def run_program(self, program, *arguments, status=0, stdin="", timeout=300, **options):
        result = subprocess.run(
            [BUILD / program, *map(str, arguments)],
            cwd=self.folder,
            env=self.environment,
            input=stdin,
            encoding="utf-8",
            check=False,
            timeout=timeout,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
        )
        self.assertEqual(result.returncode, status, result.stderr or result.stdout)
        return result

    def run_tool(self, *command):
        """One of the system's, which may take long."""
        return self.run_program(shutil.which(command[0]), *command[1:], timeout=3000).stdout

    def train(self, *flags):
        return self.run_program(self.trainer, *flags).stdout

    def assert_refused(self, flags, message, status=2, program=None):
        lines = self.run_program(program or self.trainer, *flags, status=status).stderr.splitlines()
        self.assertEqual(len(lines), 1, lines)
        self.assertIn(message, lines[0])

    def read(self, path):
        return (self.folder / path).read_bytes()

    def write(self, path, contents):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_bytes(contents.encode() if isinstance(contents, str) else contents)

    def contents_of(self, folder):
        return {path.name: path.is_file() and path.read_bytes() for path in (self.folder / folder).iterdir()}

    def mantissa(self, *arguments, **options):
        return self.run_program("bin/mantissa", *arguments, **options)

    def start(self, *flags, **options):
        command = [BUILD / self.trainer, *map(str, flags)]
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        process = subprocess.Popen(command, cwd=self.folder, env=self.environment, **pipes | options)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def wait_until(self, process, condition):
        while not condition():
            self.assertIsNone(process.poll())
            time.sleep(0.001)

    def summary(self, run):
        return json.loads(self.read(f"{run}/summary.json"))
