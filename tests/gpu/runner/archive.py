"""Where the archive's programs and data are, and what they need from the host."""

import json
import os
import random
import sys
from pathlib import Path
from typing import Any, NamedTuple, Optional

from runner.steps import Programs

LIBRARIES = {"cuBLASLt": "libcublasLt.so.*", "cuDNN": "libcudnn.so.9", "NCCL": "libnccl.so.2"}


def find_library(pattern: str) -> Optional[Path]:
    """Python's wheels come first, so that both frameworks use the same version."""
    wheels = [folder for entry in sys.path for folder in Path(entry).glob("nvidia/*/lib")]
    system = [
        *os.environ.get("LD_LIBRARY_PATH", "").split(":"),
        "/usr/local/cuda/lib64",
        "/usr/lib/x86_64-linux-gnu",
    ]
    return next((path for folder in [*wheels, *system] for path in Path(folder).glob(pattern)), None)


def environment_for(device: str) -> dict[str, str]:
    folders = [str(path.parent) for path in map(find_library, LIBRARIES.values()) if path]
    return {
        **os.environ,
        "LD_LIBRARY_PATH": ":".join(filter(None, [*folders, os.environ.get("LD_LIBRARY_PATH")])),
        "MANTISSA_TEST_DEVICE": device,
        "PYTHONUNBUFFERED": "1",
    }


class Archive(NamedTuple):
    folder: Path
    device: str
    cifar: Optional[Path]

    @property
    def is_trial(self) -> bool:
        """The CPU only tries the archive, so it takes small sizes."""
        return self.device == "cpu"

    def program(self, name: str) -> Path:
        return self.folder / "bin" / name

    def peer(self, name: str) -> list[object]:
        return [sys.executable, self.folder / "peer" / name, "--device", self.device]

    def training_flags(self, data: Path) -> list[object]:
        return ["--device", self.device, "--data", data, "--out", self.folder / "last-run", "--overwrite"]

    def train(self, programs: Programs, data: Path, *flags: object) -> dict[str, Any]:
        """Gives the run's summary."""
        programs.output_of(self.program("train_cifar"), *self.training_flags(data), *flags)
        return json.loads((self.folder / "last-run/summary.json").read_text())

    def noise(self, images: int) -> Path:
        """A folder laid out as CIFAR-10's, with this many images in each of its six files."""
        folder = self.folder / "noise"
        folder.mkdir(exist_ok=True)
        batch = b"".join(bytes([n % 10]) + random.randbytes(3072) for n in range(images))
        for name in [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]:
            (folder / f"{name}.bin").write_bytes(batch)
        return folder
