"""The emulator and the stand-in for CuPy are right, and as strict as they claim to be."""

import inspect
import operator
import pickle
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests import emulation
from tests.emulation import LaunchError, fake_cupy, load_kernel, thread_order
from tests.emulation.standin import NAMES

SOURCE = r"""
#ifndef DYNAMIC_SHARED
#define DYNAMIC_SHARED(type, name) extern __shared__ type name[]
#endif
#define ALL 0xffffffffu
struct Pair { int first; double second; };

extern "C" __global__ void __launch_bounds__(2 * 64) scale(double* x, int n, double factor) {
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const int i = block * blockDim.x + threadIdx.x;
  if (i >= n) return;
  x[i] *= factor;
}

extern "C" __global__ void unpack(const Pair* __restrict__ pairs, long long i, double* out) {
  if (threadIdx.x == 0) *out = pairs[i].first + pairs[i].second;
}

extern "C" __global__ void warp_tools(const double* x, double* out) {
  const double mine = x[threadIdx.x];
  out += 5 * threadIdx.x;
  out[0] = __shfl_sync(ALL, mine, 3);
  out[1] = __shfl_up_sync(ALL, __double2ll_rn(mine), 2);
  out[2] = __shfl_xor_sync(ALL, (int)threadIdx.x, 5);
  out[3] = __ballot_sync(ALL, mine > 0);
  if (threadIdx.x >= 32) return;
  __syncthreads();
  out[4] = 1;
}

extern "C" __global__ void read_unwritten(int* out) {
  __shared__ int fixed[2];
  DYNAMIC_SHARED(int, sized);
  if (threadIdx.x) return;
  out[2 * blockIdx.x] = fixed[1];
  out[2 * blockIdx.x + 1] = sized[1];
  fixed[1] = sized[1] = 0;
}

extern "C" __global__ void diverge(int lanes) {
  if (threadIdx.x < lanes) __shfl_sync(ALL, 1, 0);
}

enum Flaw { NONE, BARRIER, SHARED_ATOMIC, GLOBAL_ATOMIC, STATIC_OVERRUN, DYNAMIC_OVERRUN, OVERRUN };

extern "C" __global__ void count_threads(int* total, int flaw) {
  __shared__ int one[1];
  DYNAMIC_SHARED(int, sum);
  if (threadIdx.x == 0) *(one + (flaw == STATIC_OVERRUN)) = 1, sum[flaw == DYNAMIC_OVERRUN] = 0;
  if (flaw != BARRIER) __syncthreads();
  if (flaw == SHARED_ATOMIC) *sum += *one;
  else atomicAdd(sum, *one);
  __syncthreads();
  if (threadIdx.x) return;
  if (flaw == GLOBAL_ATOMIC) *total += *sum;
  else atomicAdd(total + (flaw == OVERRUN), *sum);
}

extern "C" __global__ void add_apart(int stride) {
  DYNAMIC_SHARED(unsigned, words);
  atomicAdd(words + threadIdx.x % 32 * stride, 1u);
}

extern "C" __global__ void index_local_array(int* x) {
  int local[64] = {};
  for (int i = 0; i < x[0]; ++i) local[x[i]] += i;
  x[0] = local[x[1]];
}
"""
FLAWS = re.search(r"enum Flaw { (.*) }", SOURCE)[1].split(", ")


def kernel(name):
    emulation.require_compiler()
    return load_kernel(SOURCE, name)


def count_threads(flaw):
    total = np.zeros(1, np.int32)
    kernel("count_threads")((5,), (1024,), (total, np.int32(FLAWS.index(flaw))), shared_mem=4)
    return total[0]


@pytest.fixture
def machine():
    with fake_cupy(memory=1 << 20) as machine:
        yield machine


@pytest.fixture
def cp(machine):
    return sys.modules["cupy"]


class TestEmulator:
    def test_a_grid_covers_three_dimensions(self):
        x = np.arange(2 * 3 * 4 * 64 - 5.0)
        kernel("scale")((2, 3, 4), (64,), (x, np.int32(x.size), 3.0))
        assert_array_equal(x, 3 * np.arange(x.size))

    def test_structs_travel_as_bytes(self):
        pairs, out = np.array([(1, 0.5), (2, 0.25)], np.dtype("i4,f8", align=True)), np.zeros(1)
        kernel("unpack")((1,), (32,), (pairs.view(np.uint8), 1, out))
        assert out == 2.25

    @pytest.mark.parametrize("reverse", [False, True])
    def test_warps_exchange_values_and_may_leave_early(self, reverse):
        x, out = np.random.default_rng(0).integers(-99, 99, (2, 32)) / 2, np.zeros((2, 32, 5))
        with thread_order(reverse=reverse):
            kernel("warp_tools")((1,), (64,), (x, out))
        lane = np.arange(32)
        expected = np.broadcast_arrays(
            x[:, [3]],
            np.rint(x[:, np.where(lane < 2, lane, lane - 2)]),
            np.arange(64).reshape(2, 32) ^ 5,
            (x > 0) @ 2 ** lane[:, None],
            [[1], [0]],
        )
        assert_array_equal(out, np.stack(expected, axis=-1))

    def test_every_block_finds_garbage_in_shared_memory(self):
        out = np.zeros(4, np.int32)
        kernel("read_unwritten")((2,), (32,), (out,), shared_mem=8)
        assert out.all()

    @pytest.mark.parametrize(("stride", "ways"), [(1, 1), (5, 1), (2, 2), (8, 8), (0, 32)])
    def test_bank_conflicts_are_counted(self, stride, ways):
        add_apart = kernel("add_apart")
        with emulation.shared_atomics() as counts:
            add_apart((3,), (64,), (np.int32(stride),), shared_mem=1024)
        assert counts == [6, 6 * ways]

    def test_reverse_order_exposes_a_missing_barrier(self):
        with thread_order(reverse=True):
            assert count_threads("NONE") == 5 * 1024
            assert count_threads("BARRIER") != 5 * 1024

    def test_a_divergent_shuffle_is_an_error_that_spares_the_next_launch(self):
        with pytest.raises(LaunchError, match="part of a warp"):
            kernel("diverge")((2,), (64,), (np.int32(40),))
        assert count_threads("NONE") == 5 * 1024

    @pytest.mark.parametrize(
        ("args", "message"),
        [
            ((np.zeros(4), np.int32(4)), "takes 3 arguments"),
            ((np.zeros(4, np.float32), np.int32(4), 1.0), "array of float64"),
            ((np.zeros(8)[::2], np.int32(4), 1.0), "C-contiguous"),
            ((np.zeros(4), 4, 1.0), "scalar of int32, got int64"),
            ((np.zeros(4), np.int32(4), 1), "scalar of float64"),
            ((np.zeros(4), np.int32(4), np.ones(())), "scalar of float64"),
        ],
    )
    def test_wrong_arguments_are_refused(self, args, message):
        with pytest.raises(TypeError, match=message):
            kernel("scale")((1,), (32,), args)

    @pytest.mark.parametrize(
        ("name", "grid", "block"),
        [("diverge", (1,), (1056,)), ("scale", (1,), (160,)), ("scale", (1, 65536), (32,))],
    )
    def test_oversized_launches_are_refused(self, name, grid, block):
        with pytest.raises(LaunchError, match="exceeds"):
            kernel(name)(grid, block, ())

    def test_there_is_no_signed_64_bit_atomic(self):
        emulation.require_compiler()
        with pytest.raises(emulation.CompileError, match="atomicAdd"):
            load_kernel('extern "C" __global__ void f(long long* x) { atomicAdd(x, 1LL); }', "f")


class TestSanitizers:
    @pytest.mark.parametrize("sanitizer", ["address", "thread"])
    def test_sound_kernels_pass(self, sanitizer):
        emulation.require_compiler()
        result = emulation.run_pytest(sanitizer, __file__, "-k", "exchange or grid or is_counted")
        assert result.returncode == 0, result.stdout

    @pytest.mark.parametrize(
        ("sanitizer", "flaw", "report"),
        [
            ("thread", "BARRIER", "data race"),
            ("thread", "SHARED_ATOMIC", "data race"),
            ("thread", "GLOBAL_ATOMIC", "data race"),
            ("address", "STATIC_OVERRUN", "global-buffer-overflow|insufficient space"),
            ("address", "DYNAMIC_OVERRUN", "heap-buffer-overflow"),
            ("address", "OVERRUN", "heap-buffer-overflow"),
        ],
    )
    def test_a_flaw_is_reported_with_its_line(self, sanitizer, flaw, report):
        emulation.require_compiler()
        code = f"from {__name__} import count_threads as run; run('NONE'); run({flaw!r})"
        result = emulation.run_python(sanitizer, "-c", code)
        assert result.returncode != 0
        assert re.search(report, result.stdout), result.stdout
        assert re.search(r"source\.cu:\d+", result.stdout), result.stdout


class TestNvrtc:
    def test_resources_are_reported_by_kernel(self):
        emulation.require_nvrtc()
        resources = emulation.kernel_resources(SOURCE, "sm_75", ["--fmad=false"])
        assert resources["scale"].registers > 0
        assert resources["scale"][1:] == (0, 0, 0)
        assert resources["index_local_array"].stack_bytes == 256
        assert resources["count_threads"].static_shared_bytes >= 4

    def test_an_error_carries_the_log(self):
        emulation.require_nvrtc()
        with pytest.raises(emulation.CompileError, match="int64_t"):
            emulation.kernel_resources("__device__ int64_t x;", "sm_90")


class TestStandIn:
    @pytest.mark.parametrize(
        "compute",
        [
            lambda xp, a: (np.float64(2) * a.T @ xp.exp(-a) + 1) ** 2 / a.sum(),
            lambda xp, a: np.where(np.float64(2) < a, np.log1p(a), 0.0),
            lambda xp, a: xp.concatenate([a[:, ::-1], xp.ldexp(*xp.frexp(a))], axis=1),
            lambda xp, a: xp.take_along_axis(a, xp.argsort(-a), 1)[xp.arange(1, 2), 1:],
            lambda xp, a: np.linalg.solve(xp.stack([a.T @ a + xp.eye(3)]), a.T[None]),
            lambda xp, a: operator.iadd(a, a.astype(xp.int32).clip(1, None) << 2),
        ],
    )
    def test_results_are_those_of_numpy(self, cp, compute):
        a = np.arange(6.0).reshape(2, 3)
        assert_array_equal(compute(cp, cp.asarray(a)).get(), compute(np, a), strict=True)

    @pytest.mark.parametrize(
        "misuse",
        [
            lambda cp, a: np.asarray(a),
            lambda cp, a: cp.asarray([a[0], a[1]]),
            lambda cp, a: pickle.dumps(a),
            lambda cp, a: a + np.ones(2),
            lambda cp, a: np.ones(2) + a,
            lambda cp, a: a * [1, 2],
            lambda cp, a: a[np.array([0])],
            lambda cp, a: operator.setitem(a, ..., np.ones(2)),
            lambda cp, a: cp.exp(np.ones(2)),
            lambda cp, a: cp.stack([a, np.ones(2)]),
            lambda cp, a: cp.zeros(a.argmax()),
            lambda cp, a: range(a.argmax()),
            lambda cp, a: np.median(a),
            lambda cp, a: np.tan(a),
            lambda cp, a: np.add.reduce(a),
            lambda cp, a: cp.exp(a, where=a > 0),
            lambda cp, a: a.max(initial=0),
            lambda cp, a: cp.zeros(2, "i4,f8"),
            lambda cp, a: cp.asarray([None]),
            lambda cp, a: cp.from_dlpack(np.ones(2)),
        ],
    )
    def test_misuse_is_refused(self, cp, misuse):
        with pytest.raises(TypeError):
            misuse(cp, cp.ones(2))

    def test_conflicting_writes_are_refused(self, cp):
        with pytest.raises(ValueError, match="repeated index"):
            cp.zeros(2)[cp.asarray([0, 0])] = cp.arange(2.0)

    def test_a_negative_nan_sorts_first(self, cp):
        ordered = cp.sort(cp.asarray([2, np.nan, -np.nan, 1]))
        assert_array_equal(ordered.get(), [np.nan, 1, 2, np.nan])

    def test_ravel_may_keep_a_stride(self, cp):
        assert not cp.ones((3, 2))[:, 0].ravel().flags.c_contiguous

    def test_bad_numbers_come_without_a_word(self, cp):
        assert np.isnan(cp.empty(3).get()).all()
        assert (cp.empty(3, cp.int32).get() > 1e9).all()
        assert float(cp.log(cp.zeros(()))) == -np.inf
        solutions = cp.linalg.solve(cp.stack([cp.eye(2), cp.ones((2, 2))]), cp.ones((2, 2, 1)))
        assert_array_equal(solutions.get()[..., 0], [[1, 1], [np.nan, np.nan]])

    @pytest.mark.parametrize(
        "wait",
        [
            lambda cp, a: cp.asnumpy(a),
            lambda cp, a: a[0].item(),
            lambda cp, a: float(a.sum()),
            lambda cp, a: int(a[1]),
            lambda cp, a: bool(a.any()),
            lambda cp, a: a[a > 0],
            lambda cp, a: operator.setitem(a, a > 0, 0),
            lambda cp, a: cp.nanmax(a),
            lambda cp, a: cp.cuda.Device().synchronize(),
        ],
    )
    def test_a_wait_is_counted(self, cp, machine, wait):
        wait(cp, cp.ones(2))
        assert machine.waits == 1

    def test_work_and_traffic_are_counted(self, cp, machine):
        a = cp.asarray(np.ones((4, 4)))
        a[0] += a.T.reshape(16)[:4]
        a[:2].get()
        assert machine.operations == dict.fromkeys(
            ["upload", "reshape", "add", "setitem", "download"], 1
        )
        assert (machine.bytes_uploaded, machine.bytes_downloaded) == (128, 64)

    def test_a_copy_to_pinned_memory_arrives_at_the_next_wait(self, cp, machine):
        memory = cp.cuda.alloc_pinned_memory(16)
        cp.ones(2).data.copy_to_host_async(memory.ptr, 16)
        assert (np.frombuffer(memory).tolist(), machine.waits) == ([0, 0], 0)
        cp.cuda.get_current_stream().synchronize()
        assert (np.frombuffer(memory).tolist(), machine.waits) == ([1, 1], 1)

    def test_memory_is_held_until_the_last_view_goes(self, cp, machine):
        view = cp.zeros(100_000)[:1]
        with pytest.raises(cp.cuda.memory.OutOfMemoryError):
            cp.zeros(100_000)
        del view
        assert (machine.live_bytes, machine.peak_bytes) == (0, 800_000)

    def test_arrays_belong_to_a_card_and_a_card_to_a_thread(self, cp):
        with cp.cuda.Device(1), ThreadPoolExecutor() as pool:
            a = cp.ones(2)
            assert (a.device.id, pool.submit(cp.ones, 2).result().device.id) == (1, 0)
        with pytest.raises(ValueError, match="on card 1"):
            a.sum()
        with pytest.raises(cp.cuda.runtime.CUDARuntimeError), cp.cuda.Device(2):
            pass

    def test_a_copy_between_cards_must_wait_for_the_source(self, cp):
        a = cp.ones(2)
        with cp.cuda.Device(1):
            with pytest.raises(RuntimeError, match="race"):
                a.copy()
            cp.cuda.Device(0).synchronize()
            assert a.copy().device.id == 1

    def test_a_launch_is_counted_and_checked(self, cp, machine):
        emulation.require_compiler()
        count = cp.RawModule(code=SOURCE).get_function("count_threads")
        args = (cp.zeros(1, cp.int32), np.int32(0))
        with pytest.raises(TypeError, match="expected a device array"):
            count((3,), (64,), (np.zeros(1, np.int32), np.int32(0)), shared_mem=4)
        with pytest.raises(LaunchError, match="shared bytes"):
            count((3,), (64,), args, shared_mem=50_000)
        with pytest.raises(LaunchError, match="shared bytes"):
            count.max_dynamic_shared_size_bytes = 70_000
        count.max_dynamic_shared_size_bytes = 50_000
        count((3,), (64,), args, shared_mem=50_000)
        assert (machine.launches, machine.waits) == ({"count_threads": 1}, 0)
        assert args[0].item() == 3 * 64

    def test_imports_are_restored(self, monkeypatch):
        modules = {name: ModuleType(name) for name in ("cupy", "gpuboost", "gpuboost.cuda")}
        modules["gpuboost"].cuda = modules["gpuboost.cuda"]
        for name, module in modules.items():
            monkeypatch.setitem(sys.modules, name, module)
        before = dict(sys.modules)
        with fake_cupy():
            assert "gpuboost.cuda" not in sys.modules
            assert not hasattr(modules["gpuboost"], "cuda")
        assert sys.modules == before
        assert modules["gpuboost"].cuda is modules["gpuboost.cuda"]

    def test_real_cupy_has_every_name_and_parameter(self):
        cupy = emulation.require_real_cupy()
        for path, ours in NAMES.items():
            real = operator.attrgetter(path)(cupy)
            if inspect.isfunction(ours):
                assert_accepts(real, ours, path)
            elif inspect.isclass(ours) and ours.__module__.startswith("tests."):
                for name, member in vars(ours).items():
                    if not re.match(r"_[a-z]|__slots__|__dict__|__weakref__|__module__", name):
                        assert hasattr(real, name), f"{path}.{name}"
                    if inspect.isfunction(member) and not name.startswith("_"):
                        assert_accepts(getattr(real, name), member, f"{path}.{name}")


def assert_accepts(real, ours, path):
    """Every keyword of ours is one of CuPy's, and every position means the same."""
    try:
        names = list(inspect.signature(real).parameters)
    except ValueError:  # Compiled functions give their signature in the docstring.
        declared = re.search(r"\((.*)\)", real.__doc__.splitlines()[0])[1]
        names = re.findall(r"(\w+)(?:=[^,]*)?(?:,|$)", declared)
    for position, (name, parameter) in enumerate(inspect.signature(ours).parameters.items()):
        if parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
            assert names[position] == name, path
        elif parameter.kind == parameter.KEYWORD_ONLY:
            assert name in names, path
