"""The folder that takes a run's outputs."""

import os
import re
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from hornbook.errors import InputError


def check_folder(requested: Path | None, names: Iterable[str], force: bool) -> None:
    """Refuse, before any work is done, a folder in which the files could not be written."""
    folder = requested or Path()
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"{existing} is a file, but --output takes a folder.")
    if not os.access(existing, os.W_OK):
        raise InputError(f"Cannot write in {existing.absolute()}: choose a folder with --output.")
    taken = [name for name in names if requested and (requested / name).exists()]
    if taken and not force:
        raise InputError(f"{folder / taken[0]} exists: add --force, or choose another --output.")


def make_folder(requested: Path | None, source: Path) -> Path:
    """Create the folder asked for, or else a new one that is named after the source file."""
    if requested is not None:
        requested.mkdir(parents=True, exist_ok=True)
        return requested
    stem = re.sub(r"\W+", "-", source.name.partition(".")[0])[:40]
    numbers = count(1)
    while True:
        folder = Path(f"hornbook-{stem}-{next(numbers)}")
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        return folder
