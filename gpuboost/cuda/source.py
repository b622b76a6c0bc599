"""The text of the kernels and how it is compiled. This needs no CuPy."""

import re
from importlib.resources import files
from typing import NamedTuple

# Fused multiply-adds would round gains differently from the CPU, and so flip near-ties.
OPTIONS = ("--std=c++17", "--fmad=false")

_FILES = (
    "common.cuh",
    "collectives.cuh",
    "growth.cuh",
    "copies.cu",
    "roots.cu",
    "histograms.cu",
    "gains.cuh",
    "sets.cuh",
    "paths.cuh",
    "splits.cuh",
    "search.cu",
    "partition.cu",
    "pruning.cu",
    "screening.cu",
    "leaves.cu",
    "losses.cu",
    "ranking.cu",
    "mlp.cu",
    "columns.cu",
    "binning.cu",
    "jumps.cu",
    "pairs.cu",
    "sampling.cu",
    "prediction.cu",
)
_KERNEL = re.compile(r'extern "C" __global__ void (?:__launch_bounds__\(.*?\)\s+)?(\w+)\(([^)]*)\)')
_STRUCT = re.compile(r"^struct (\w+) {([^{}]*)};", re.MULTILINE)
_DECLARATION = re.compile(r"(?:const )?(\w+)(\*?) (?:__restrict__ )?(\w+(?:,\s+\w+(?=[,;]))*)")


class Variable(NamedTuple):
    """A kernel's parameter, or a struct's field."""

    name: str
    kind: str  # its C++ type, or the one that it points to
    is_pointer: bool


def read_source() -> str:
    """All files as one text. An #include would escape the hash by which CuPy caches kernels."""
    folder = files("gpuboost.cuda") / "kernels"
    return "".join(f'#line 1 "{name}"\n{(folder / name).read_text("utf-8")}' for name in _FILES)


def signatures(source: str) -> dict[str, list[Variable]]:
    """Each kernel's parameters."""
    return {name: _variables(text) for name, text in _KERNEL.findall(source)}


def layouts(source: str) -> dict[str, list[Variable]]:
    """The fields of each struct that a kernel takes by value."""
    taken = {
        each.kind for own in signatures(source).values() for each in own if not each.is_pointer
    }
    return {name: _variables(text) for name, text in _STRUCT.findall(source) if name in taken}


def _variables(text: str) -> list[Variable]:
    return [
        Variable(name.strip(), kind, bool(star))
        for kind, star, names in _DECLARATION.findall(re.sub("//.*", "", text))
        for name in names.split(",")
    ]
