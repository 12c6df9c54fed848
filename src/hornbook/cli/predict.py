"""`hornbook predict`: apply a saved model to a file."""

from pathlib import Path
from typing import TYPE_CHECKING

from click import argument, option

from hornbook.cli import options
from hornbook.cli.folder import MODEL
from hornbook.cli.reading import reads_table
from hornbook.errors import InputError

if TYPE_CHECKING:
    from hornbook.tables import ReadOptions


@argument("model", type=Path, help="A model.hornbook file, or its folder.")
@argument("file", type=Path, help="The rows to predict.")
@option("--output", type=Path, metavar="FILE", help="The CSV to write. [default: standard output]")
@options.force
@options.jobs
@reads_table
def predict(
    model: Path,
    file: Path,
    output: Path | None,
    force: bool,
    n_jobs: int | None,
    reading: "ReadOptions",
) -> None:
    """Write the rows of a file again, with a saved model's predictions."""
    if _looks_like_model(file) and not _looks_like_model(model):
        raise InputError("The model comes first: hornbook predict MODEL FILE.")
    if model.is_dir():
        model /= MODEL

    from hornbook._runtime.compiling import on_first_compile
    from hornbook.cli.predicting import write_predictions
    from hornbook.cli.progress import COMPILING
    from hornbook.cli.rows import writing_rows
    from hornbook.modelfile import load
    from hornbook.report.console import say, tell

    with (
        writing_rows(output, force, model, file) as writer,
        on_first_compile(lambda: tell(COMPILING)),
    ):
        notes = write_predictions(load(model), file, reading, writer, n_jobs)
    # Standard output holds either the rows or the notes.
    for note in notes:
        say(note) if output else tell(note)
    if output:
        say(f"Wrote {output}")


def _looks_like_model(path: Path) -> bool:
    return path.suffix == ".hornbook" or (path / MODEL).is_file()
