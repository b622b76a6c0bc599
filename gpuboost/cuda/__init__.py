"""The CUDA backend: CUDA C++ kernels, compiled at run time and launched through CuPy."""
