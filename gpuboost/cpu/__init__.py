"""The CPU backend: Numba kernels that release the GIL, on a pool of threads."""
