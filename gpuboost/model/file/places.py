"""Where a model file goes to and comes from: a path, or a file that is open in binary mode."""

import io
import os
import shutil
from pathlib import Path
from typing import IO, Any, TypeAlias

from gpuboost.model.file.checks import ModelFileError

Place: TypeAlias = str | os.PathLike[str] | IO[bytes]


def write_to(place: Place, content: bytes) -> None:
    if isinstance(place, str | os.PathLike):
        _write_atomically(_expanded(place), content)
        return
    try:
        place.write(b"")
    except (AttributeError, TypeError, io.UnsupportedOperation):
        raise _unsuited(place, "wb") from None
    place.write(content)
    place.flush()


def open_to_read(place: Place) -> IO[bytes]:
    """The caller's own file is read from where it stands to its end, and stays open."""
    if isinstance(place, str | os.PathLike):
        return _expanded(place).open("rb")
    try:
        memoryview(place.read(0))  # which text cannot give
    except (AttributeError, TypeError, io.UnsupportedOperation):
        raise _unsuited(place, "rb") from None
    if not (content := place.read()):
        raise ModelFileError(
            f"{describe(place)} has nothing left to read. If it was just written, call seek(0)."
        )
    return io.BytesIO(content)  # a zip is read out of order, and a stream cannot seek


def describe(place: Place) -> str:
    name = os.fspath(place) if isinstance(place, str | os.PathLike) else getattr(place, "name", "")
    return name if name and isinstance(name, str) else "The file"


def _write_atomically(path: Path, content: bytes) -> None:
    """Whatever happens, `path` holds either all of its old content or all of the new."""
    target = path.resolve()  # so that a link stays a link
    if target.exists() and not target.is_file():
        raise OSError(f"{path} is a folder or a device. Give the name of a file.")
    # Not by tempfile, whose files only their owner may read.
    temporary = target.with_name(f".gpuboost-{os.urandom(8).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        error.filename = os.fspath(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def _expanded(path: str | os.PathLike[str]) -> Path:
    """Not by `Path.expanduser`, which would refuse a name such as "~draft.zip"."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def _unsuited(place: Any, mode: str) -> TypeError:
    return TypeError(
        f"A model file needs a path, or a file that is open in the binary mode {mode!r}, such as "
        f"open(path, {mode!r}) or io.BytesIO(). But this is {place!r:.100}."
    )
