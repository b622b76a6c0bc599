from tests.cuda.conftest import emulated, gpu

__all__ = ["emulated", "gpu"]
