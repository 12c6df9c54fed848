"""The folder that takes a run's outputs."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from hornbook._text import listed
from hornbook.errors import InputError
from hornbook.report.console import say, say_command

MODEL, RESULTS, REPORT = "model.hornbook", "results.json", "report.html"


class Saved(NamedTuple):
    """Where a run was saved, its results as JSON, and whether its model holds training rows."""

    folder: Path
    results: str
    holds_rows: bool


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


def save_run(folder: Path, model: Any, results: dict[str, Any], force: bool) -> Saved:
    """Write the model and the results. An earlier run's report would not match them, and goes."""
    from hornbook.modelfile import holds_training_rows, save
    from hornbook.tables.writing import whole_file

    text = json.dumps({**results, "output": str(folder)}, indent=2, allow_nan=False)
    save(model, folder / MODEL, force=force)
    with whole_file(folder / RESULTS, force=force) as file:
        file.write(f"{text}\n".encode())
    if force:
        (folder / REPORT).unlink(missing_ok=True)
    return Saved(folder, text, holds_training_rows(model))


def say_what_is_next(saved: Saved, source: Path, *others: str, flags: Sequence[str] = ()) -> None:
    """Print what was saved, and the command that applies the model, with `flags` for reading."""
    say_what_was_saved(saved, "To apply the model to a file:", *others)
    say_command("hornbook", "predict", saved.folder / MODEL, source, *flags)


def say_what_was_saved(saved: Saved, ending: str, *others: str) -> None:
    """Print what was saved, and then `ending`."""
    model = "the model (which holds training rows)" if saved.holds_rows else "the model"
    report = ["report"] if (saved.folder / REPORT).exists() else []
    say()
    say(f"Saved {listed([model, *others, 'results', *report])} in {saved.folder}. {ending}")
