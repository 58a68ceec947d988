"""Writing a file so that a failure never damages what was there."""

from __future__ import annotations

import os
import shutil
import uuid
from pathlib import Path

PathLike = str | os.PathLike[str]


def write_whole(path: PathLike, content: bytes) -> Path:
    """Write beside the file, then swap it in. Missing folders are made."""
    named = Path(path).expanduser()
    target = named.resolve()  # through a link, so that the link stays
    if target.is_dir():
        raise IsADirectoryError(f"{named} is a folder: name a file to write")
    if named.exists():
        if not named.is_file():  # a pipe or a device is written to, never replaced
            named.write_bytes(content)
            return named
        os.close(os.open(named, os.O_WRONLY))  # a swap alone would ignore that it is read-only
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    return named
