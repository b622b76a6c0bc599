"""NVRTC compiles every kernel for real architectures."""

import pytest

from gpuboost.cuda.source import OPTIONS, read_source, signatures
from tests.emulation import kernel_resources, require_nvrtc


@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_90", "sm_120"])
def test_kernels_compile_with_no_spills(architecture):
    require_nvrtc()
    source = read_source()
    kernels = kernel_resources(source, architecture, (*OPTIONS, "--split-compile=0"))
    assert kernels.keys() == signatures(source).keys()
    for name, used in kernels.items():
        assert (used.spill_bytes, used.stack_bytes) == (0, 0), name
    for name in "build_histograms", "search_splits", "partition_rows":
        assert kernels[name].registers <= 64, name
    # Its bins take all the 64 KB that a Turing card has.
    assert kernels["build_histograms"].static_shared_bytes == 0
