"""NVRTC compiles every kernel for real architectures."""

import pytest

from gpuboost.cuda.source import OPTIONS, read_source, signatures
from tests.emulation import kernel_resources, require_nvrtc

REGISTERS_PER_BLOCK = 65536


@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_90", "sm_120"])
def test_kernels_compile_with_no_spills(architecture):
    require_nvrtc()
    source = read_source()
    kernels = kernel_resources(source, architecture, OPTIONS)
    assert kernels.keys() == signatures(source).keys()
    for name, used in kernels.items():
        assert (used.spill_bytes, used.stack_bytes, used.static_shared_bytes) == (0, 0, 0), name
    assert 1024 * kernels["build_histograms"].registers <= REGISTERS_PER_BLOCK
