"""Whole files, read and written."""

import os
import secrets
from pathlib import Path

# On disk, or in memory.
File = Path | bytes


def replace_file(path: Path, content: bytes) -> None:
    """The old file stays until the new one is whole. A device or a pipe, such as /dev/stdout, is written as it is."""
    if path.exists() and not path.is_file():
        path.write_bytes(content)
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    unfinished = target.with_name(f".optrace-{secrets.token_hex(4)}.tmp")
    try:
        with unfinished.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            unfinished.chmod(target.stat().st_mode)
        unfinished.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        unfinished.unlink(missing_ok=True)


def content_of(file: File) -> bytes:
    return file if isinstance(file, bytes) else file.read_bytes()
