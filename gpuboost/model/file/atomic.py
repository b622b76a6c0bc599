"""Replaces a file all at once."""

import os
import shutil
from pathlib import Path


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Whatever happens, `path` holds either all of its old content or all of the new."""
    target = Path(path).resolve()  # so that a link stays a link
    if target.exists() and not target.is_file():
        raise OSError(f"{path} is a folder or a device. Give the name of a file.")
    # Not by tempfile, whose files only their owner may read.
    draft = target.with_name(f".gpuboost-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
