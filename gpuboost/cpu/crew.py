"""Threads that run one function together, in step, where waking them each time would not pay.

Helpers watch a board for a while. A kernel posts a job there, and does it with those that come.
"""

import math
import sys
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from gpuboost.cpu.compiling import kernel, lean_helper
from gpuboost.cpu.jit import element, fetch_add, intrinsic_of
from gpuboost.model.arrays import HostArray

# A board's words.
VACANCIES, MOST, SIZE, FUNCTION, ARGUMENTS, N_DONE, N_FAILED, IS_DISMISSED = range(8)

# A waiting thread offers its core to others every so many looks: about once a microsecond. A helper
# leaves after about a millisecond with no job.
EAGER_LOOKS, IDLE_LOOKS = 2**11, 2**20

# So many jobs are timed alone first. A crew may then waste a share of the time that others take.
FIRST_ALONE, TRIAL_SHARE = 2, 0.05

_INT64 = ir.IntType(64)
_JOB = ir.FunctionType(_INT64, [_INT64] * 3)
_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"


def new_board() -> HostArray:
    return np.zeros(IS_DISMISSED + 1, np.int64)


@intrinsic_of
def _read(_typing: Any, array: Any, index: Any) -> Any:
    """`array[index]`, and with it all that its writer did before."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(element(context, builder, signature, arguments), "acquire", 8)

    return numba.int64(array, index), generate


@intrinsic_of
def publish(_typing: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = element(context, builder, signature, arguments)
        builder.store_atomic(arguments[2], address, "release", 8)

    return numba.void(array, index, numba.int64), generate


@intrinsic_of
def _give_way(_typing: Any) -> Any:
    """To any other thread that wants this core."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        prototype = ir.FunctionType(ir.IntType(32), [])
        builder.call(cgutils.get_or_insert_function(builder.module, prototype, _YIELD), [])

    return numba.void(), generate


@intrinsic_of
def _call(_typing: Any, function: Any, arguments: Any, rank: Any, size: Any) -> Any:
    """One if the job failed, and otherwise zero."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.call(builder.inttoptr(given[0], _JOB.as_pointer()), given[1:])

    return numba.int64(*[numba.int64] * 4), generate


@intrinsic_of
def own_entry(_typing: Any) -> Any:
    """For `run_job`: the address of the calling kernel, whose last arguments are `rank, size`.

    A kernel that named its job would have all of that job's code compiled a second time.
    """

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        kinds, returned = context.fndesc.argtypes, context.fndesc.restype
        room = context.get_value_type(numba.types.Tuple(kinds[:-2])).as_pointer()
        entry = ir.Function(builder.module, _JOB, builder.module.get_unique_name("job"))
        entry.linkage, inner = "internal", ir.IRBuilder(entry.append_basic_block())
        own = cgutils.unpack_tuple(inner, inner.load(inner.inttoptr(entry.args[0], room)))
        call = builder.function, returned, kinds, [*own, *entry.args[1:]]
        status, _ = context.call_conv.call_function(inner, *call)
        inner.ret(inner.zext(status.is_error, _INT64))
        return builder.ptrtoint(entry, _INT64)

    return numba.int64(), generate


@intrinsic_of
def _on_stack(_typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.ptrtoint(cgutils.alloca_once_value(builder, given[0]), _INT64)

    return numba.int64(value), generate


@lean_helper
def _pause(n_looks: int) -> int:
    if n_looks % EAGER_LOOKS == EAGER_LOOKS - 1:
        _give_way()
    return n_looks + 1


@lean_helper
def wait_for(board: HostArray, array: HostArray, index: int, least: int) -> bool:
    """Until `array.flat[index]` is at least that. False if a thread of the job has failed."""
    n_looks = 0
    while _read(array, index) < least:
        if _read(board, N_FAILED):
            return False
        n_looks = _pause(n_looks)
    return True


@kernel
def run_job(board: HostArray, entry: int, arguments: object, most: int, patience: int) -> None:
    """Call a kernel with the helpers that come within so many looks. One thread at a time may.

    `entry` is its `own_entry` for these very `arguments`, which the caller must keep alive.
    """
    size, job = 1, (entry, _on_stack(arguments))
    if most > 1:
        board[FUNCTION], board[ARGUMENTS], board[MOST] = job[0], job[1], most
        board[SIZE] = board[N_DONE] = n_looks = 0
        publish(board, VACANCIES, most - 1)
        while _read(board, VACANCIES) > 0 and n_looks < patience:
            n_looks = _pause(n_looks)
        size = most - max(0, fetch_add(board, VACANCIES, -most))
        publish(board, SIZE, size)
    n_failed, n_looks = _call(job[0], job[1], 0, size), 0
    if size > 1:
        fetch_add(board, N_FAILED, n_failed)
        while _read(board, N_DONE) < size - 1:
            n_looks = _pause(n_looks)
        n_failed, board[N_FAILED] = board[N_FAILED], 0
    if n_failed:  # nothing else in a kernel can fail
        raise MemoryError


@kernel
def help_out(board: HostArray) -> None:
    n_looks = 0
    while n_looks < IDLE_LOOKS and not _read(board, IS_DISMISSED):
        n_looks = _pause(n_looks)
        vacancies = _read(board, VACANCIES) > 0 and fetch_add(board, VACANCIES, -1)
        if vacancies > 0:
            while not _read(board, SIZE):
                n_looks = _pause(n_looks)
            rank, n_looks = board[MOST] - vacancies, 0
            fetch_add(board, N_FAILED, _call(board[FUNCTION], board[ARGUMENTS], rank, board[SIZE]))
            fetch_add(board, N_DONE, 1)


class Thrift:
    """Whether a crew pays. Where cores are short, each of its steps waits for one.

    It is used while it has saved time, and now and then on trial. The result is the same.
    """

    def __init__(self) -> None:
        self._alone, self._n_alone, self._saved = math.inf, 0, 0.0

    @property
    def pays(self) -> bool:
        return self._n_alone >= FIRST_ALONE and self._saved > -self._alone

    def note(self, seconds: float, *, had_crew: bool) -> None:
        if had_crew:
            self._saved += self._alone - seconds
        else:
            self._alone, self._n_alone = min(self._alone, seconds), self._n_alone + 1
            self._saved += TRIAL_SHARE * self._alone
