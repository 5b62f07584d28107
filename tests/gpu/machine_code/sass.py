"""Reads cuobjdump's listing of kernels, and finds the longest way that a thread can take through each."""

import math
import os
import re
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

INSTRUCTION = re.compile(r"^\s+/\*([0-9a-f]{4,})\*/\s+(@!?U?P\w+ )?([A-Z][\w.]*)(.*);", re.MULTILINE)
ACCESS_BYTES = {"128": 16, "64": 8, "U16": 2, "S16": 2, "U8": 1, "S8": 1}
INSTRUCTION_BYTES = 16


@dataclass(frozen=True)
class Instruction:
    opcode: str
    modifiers: tuple[str, ...]
    is_conditional: bool
    target: int | None

    @property
    def global_bytes(self) -> int:
        if self.opcode not in ("LDG", "STG", "LD", "ST"):
            return 0
        return next((ACCESS_BYTES[each] for each in self.modifiers if each in ACCESS_BYTES), 4)


def parse_instruction(guard: str, name: str, operands: str) -> Instruction:
    opcode, *modifiers = name.split(".")
    is_branch = opcode == "BRA"
    target = int(operands.split()[-1], 16) // INSTRUCTION_BYTES if is_branch else None
    return Instruction(opcode, tuple(modifiers), bool(guard) or (is_branch and "," in operands), target)


class Kernel:
    """A call leads to what is rare, such as a division of subnormals, so no way that counts makes one."""

    def __init__(self, name: str, code: list[Instruction]) -> None:
        self.name = name
        self.code = code
        self.order: list[int] = []
        self.back_edges: set[tuple[int, int]] = set()
        self._search(0, set(), set())

    def _successors(self, at: int) -> list[int]:
        instruction = self.code[at]
        following = [at + 1] if instruction.is_conditional else []
        if instruction.opcode == "BRX":
            raise ValueError(f"{self.name} has a switch")
        if instruction.opcode in ("EXIT", "CALL", "BPT") or "DIV" in instruction.modifiers:
            return following
        return [at + 1] if instruction.target is None else [instruction.target, *following]

    def _search(self, at: int, seen: set[int], open_places: set[int]) -> None:
        seen.add(at)
        open_places.add(at)
        for following in self._successors(at):
            if following in open_places:
                self.back_edges.add((at, following))
            elif following not in seen:
                self._search(following, seen, open_places)
        open_places.remove(at)
        self.order.append(at)

    def _loops(self) -> dict[int, set[int]]:
        """The instructions of each loop, under its first."""
        predecessors: dict[int, list[int]] = {at: [] for at in self.order}
        for at in self.order:
            for following in self._successors(at):
                predecessors[following].append(at)
        loops: dict[int, set[int]] = {}
        for last, first in self.back_edges:
            body, waiting = loops.setdefault(first, {first}), [last]
            while waiting:
                if (at := waiting.pop()) not in body:
                    body.add(at)
                    waiting += predecessors[at]
        return loops

    def accesses(self) -> list[int]:
        """The bytes of each load and store of global memory."""
        return [self.code[at].global_bytes for at in self.order if self.code[at].global_bytes]

    def uses_local_memory(self) -> bool:
        return any(instruction.opcode in ("LDL", "STL") for instruction in self.code)

    def longest_way(self, trips: int) -> int:
        """In instructions, if every loop makes that many trips."""
        loops = self._loops()

        def forward_from(places: set[int]) -> set[int]:
            """Where a loop turns back, the way goes on as if it had ended."""
            edges = {(at, following) for at in places for following in self._successors(at)}
            onward = {following for _, following in edges - self.back_edges}
            for _, first in edges & self.back_edges:
                if not loops[first] <= places:
                    onward |= forward_from(loops[first])
            return onward - places

        @cache
        def length_from(at: int) -> float:
            ending = 0 if self.code[at].opcode == "EXIT" else -math.inf
            rest = max([ending, *map(length_from, forward_from({at}))])
            return rest + trips ** sum(at in body for body in loops.values())

        return int(length_from(0))


def read_kernels(cuobjdump: Path, library: Path, name_pattern: str) -> list[Kernel]:
    """Those for sm_90 whose demangled names match."""
    command = [cuobjdump, "--dump-sass", "--gpu-architecture", "sm_90", library]
    # It runs nvdisasm, which lies beside it.
    environment = {**os.environ, "PATH": f"{cuobjdump.parent}:{os.environ['PATH']}"}
    listing = subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout
    names, texts = zip(*(part.split("\n", 1) for part in listing.split("Function : ")[1:]), strict=True)
    demangled = subprocess.run(["c++filt", *names], check=True, capture_output=True, text=True).stdout
    kernels = []
    for signature, text in zip(demangled.splitlines(), texts, strict=True):
        name = re.sub(r"^void |mantissa::|ops::|cuda::|\([\w:]+<.*$| (?=>)", "", signature)
        if re.search(name_pattern, name):
            code = [parse_instruction(*parts[1:]) for parts in INSTRUCTION.findall(text)]
            kernels.append(Kernel(name, code))
    return kernels
