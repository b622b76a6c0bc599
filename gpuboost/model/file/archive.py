"""The zip: one JSON document, and a .npy member for each type of number.

All arrays of a type lie end to end in its member, since a model can have very many small ones.
"""

import io
import json
import math
from collections import Counter, defaultdict
from typing import IO, Any, TypeAlias
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

import numpy as np

from gpuboost.model.arrays import HostArray
from gpuboost.model.file.checks import ModelFileError, require, typed

Json: TypeAlias = Any

FORMAT = 2
DOCUMENT = "model.json"
MAX_NESTING = 100


def _max_uncompressed(n_bytes: int) -> int:
    return 2**22 + 50 * n_bytes


class Writer:
    def __init__(self) -> None:
        self._arrays: dict[str, list[HostArray]] = defaultdict(list)
        self._sizes: Counter[str] = Counter()

    def array(self, values: Any, dtype: str) -> Json:
        """Store an array, and give the reference to it."""
        array, start = np.asarray(values, np.dtype(dtype).newbyteorder("<")), self._sizes[dtype]
        self._arrays[dtype].append(array.ravel())
        self._sizes[dtype] += array.size
        return {"dtype": dtype, "start": start, "shape": array.shape}

    def pack(self, sections: dict[str, Json], *, compress: bool) -> bytes:
        text = json.dumps({"format": FORMAT} | sections, allow_nan=False, separators=(",", ":"))
        members = {DOCUMENT: text.encode()}
        for dtype, arrays in self._arrays.items():
            np.save(npy := io.BytesIO(), np.concatenate(arrays, dtype=arrays[0].dtype))
            members[f"{dtype}.npy"] = npy.getvalue()
        if compress:
            packed = _zipped(members, ZIP_DEFLATED)
            if sum(map(len, members.values())) <= _max_uncompressed(len(packed)):
                return packed  # else it shrinks so well that a reader would refuse it
        return _zipped(members, ZIP_STORED)


def _zipped(members: dict[str, bytes], method: int) -> bytes:
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            # A bare ZipInfo has a fixed date, so equal models give equal bytes.
            archive.writestr(ZipInfo(name), content, method, compresslevel=1)
    return buffer.getvalue()


class Reader:
    """It opens only the members that it is asked for, and takes memory in step with the file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._allowance = _max_uncompressed(file.seek(0, io.SEEK_END))
        self._archive = ZipFile(file)
        # A zip is found from its end, so of two models in one file the first would be passed over.
        start = min((member.header_offset for member in self._archive.infolist()), default=0)
        require(start == 0, f"{start:,} other bytes come before the model")
        self._numbers: dict[str, HostArray] = {}
        self._taken: Counter[str] = Counter()
        text = self._member(DOCUMENT)
        require(_nesting(text) <= MAX_NESTING, f"{DOCUMENT} is nested too deeply")
        self.sections: Json = typed(json.loads(text.decode()), dict)
        number = self.format = typed(self.sections["format"], int)
        if number > FORMAT:
            raise ModelFileError(
                f"it has format {number}, and this version reads up to {FORMAT}. Upgrade gpuboost"
            )
        require(number >= 1, f"there is no format {number}")

    def array(self, reference: Json, dtype: str, *shape: int | None) -> HostArray:
        """The array, which must have this type and shape. None stands for any length."""
        start, found = typed(reference["start"], int), typed(reference["shape"], list)
        require(reference["dtype"] == dtype, f"an array is not of type {dtype}")
        fits = len(found) == len(shape) and all(
            typed(length, int) >= 0 and wanted in (None, length)
            for length, wanted in zip(found, shape, strict=True)
        )
        require(fits, f"an array has the shape {found!r:.60}, and not {shape}")
        if dtype not in self._numbers:
            self._numbers[dtype] = _read_npy(self._member(f"{dtype}.npy"), dtype)
        numbers, size = self._numbers[dtype], math.prod(found)
        require(0 <= start <= len(numbers) - size, f"an array lies outside {dtype}.npy")
        self._taken[dtype] += size
        require(self._taken[dtype] <= len(numbers), f"arrays overlap in {dtype}.npy")
        return numbers[start : start + size].astype(dtype).reshape(found)

    def _member(self, name: str) -> bytes:
        require(name in self._archive.namelist(), f"it lacks {name}")
        info = self._archive.getinfo(name)
        require(info.compress_type in (ZIP_STORED, ZIP_DEFLATED), f"{name} is packed unusually")
        self._allowance -= info.file_size
        require(self._allowance >= 0, f"{name} would inflate to {info.file_size:,} bytes")
        with self._archive.open(info) as member:
            return member.read(info.file_size)  # with no size, it inflates past what is declared


def _read_npy(content: bytes, dtype: str) -> HostArray:
    """Not by `np.load`, which allocates whatever the header declares."""
    npy = io.BytesIO(content)
    require(np.lib.format.read_magic(npy) == (1, 0), f"{dtype}.npy is not of version 1.0")
    shape, _, found = np.lib.format.read_array_header_1_0(npy, max_header_size=256)
    numbers = np.frombuffer(content, np.dtype(dtype).newbyteorder("<"), offset=npy.tell())
    require((shape, found) == (numbers.shape, numbers.dtype), f"{dtype}.npy belies its header")
    return numbers


def _nesting(text: bytes) -> int:
    """How deep brackets go outside strings. Python's parser could run out of stack on them."""
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, bytes({*range(256)} - {*b'"[]{}'})), np.uint8)
    is_quote = marks == ord('"')
    brackets = marks[~(is_quote | np.logical_xor.accumulate(is_quote))]
    return int(np.where(np.isin(brackets, [*b"[{"]), 1, -1).cumsum().max(initial=0))
