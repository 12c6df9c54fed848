"""Writing a file so that it is either whole or not there, and nothing is lost by accident."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from hornbook.errors import InputError


def refuse_to_overwrite(path: str | os.PathLike[str], force: bool = False) -> None:
    """Raise an InputError if something is at `path`, unless it is a file and `force` is set."""
    if os.path.isdir(path):
        raise InputError(f"{os.fspath(path)!r} is a folder: name a file.")
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{os.fspath(path)!r} is not an ordinary file.")
    if os.path.lexists(path) and not force:
        raise InputError(
            f"{os.fspath(path)!r} exists. Replace it with --force (force=True in Python)."
        )


@contextmanager
def whole_file(path: str | os.PathLike[str], *, force: bool = False) -> Iterator[BinaryIO]:
    """Open a draft beside `path`, which takes its place only if the block ends without error."""
    refuse_to_overwrite(path, force)
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".hornbook-{os.urandom(6).hex()}.part")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        # The writing may have taken minutes.
        refuse_to_overwrite(path, force)
        os.replace(draft, target)
    except OSError as error:
        raise InputError(f"Cannot write {os.fspath(path)!r}: {error.strerror}.") from error
    finally:
        if os.path.lexists(draft):
            draft.unlink()
