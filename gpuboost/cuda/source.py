"""The text of the kernels and how it is compiled. This needs no CuPy."""

import re
from importlib.resources import files

import numpy as np

# Fused multiply-adds would round gains differently from the CPU, and so flip near-ties.
OPTIONS = ("--std=c++17", "--fmad=false")

_FILES = (
    "common.cuh",
    "columns.cu",
    "log_loss.cu",
    "perceptron.cu",
    "fixed_point.cu",
    "histograms.cu",
    "gains.cuh",
    "cuts.cu",
    "splits.cu",
    "routing.cu",
    "leaves.cu",
)
_KERNEL = re.compile(r'extern "C" __global__ void (?:__launch_bounds__\(\d+\) )?(\w+)\(([^)]*)\)')
_PARAMETER = re.compile(r"(?:const )?(\w+)(\*?) (?:__restrict__ )?(\w+)")
_DTYPES = {
    "double": np.float64,
    "float": np.float32,
    "i64": np.int64,
    "int": np.int32,
    "i8": np.int8,
    "u8": np.uint8,
    "u32": np.uint32,
    # Records travel as bytes.
    "Candidate": np.uint8,
    "Node": np.uint8,
    "TreeNode": np.uint8,
}


def read_source() -> str:
    """All files as one text. An #include would escape the hash by which CuPy caches kernels."""
    folder = files("gpuboost.cuda") / "kernels"
    return "".join(f'#line 1 "{name}"\n{(folder / name).read_text("utf-8")}' for name in _FILES)


def signatures(source: str) -> dict[str, list[tuple[str, type[np.generic], bool]]]:
    """For each kernel, each parameter's name, its dtype, and whether it is a pointer."""
    return {
        kernel: [
            (name, _DTYPES[kind], bool(star)) for kind, star, name in _PARAMETER.findall(parameters)
        ]
        for kernel, parameters in _KERNEL.findall(source)
    }
