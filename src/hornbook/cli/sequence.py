"""`hornbook sequence`."""

from pathlib import Path
from typing import Any

from click import argument, option

from hornbook.cli import options
from hornbook.cli.folder import (
    MODEL,
    REPORT,
    RESULTS,
    check_folder,
    make_folder,
    save_run,
    say_what_is_next,
)
from hornbook.cli.progress import showing_progress


@argument("file", type=Path, help="One sequence a line, or FASTA.")
@options.flag("--tokens", help="Symbols are words, not single characters.")
@option("--separator", metavar="CHAR", help="Symbols are tokens between these, or tab.")
@option(
    "--group",
    multiple=True,
    metavar="NAME=SYMBOLS",
    help="Treat these as one: vowel=aeiouy. May be repeated.",
)
@option("--rest", metavar="NAME", help="The group of all other symbols.")
@options.flag("--ignore-case", help="Read capitals as small letters.")
@options.whole("--depth", least=1, default=6, help="The longest context.")
@options.whole("--max-edges", least=0, help="Edges to grow. [default: those that pay]")
@options.whole("--top", least=0, default=8, help="Rules and surprises to list.")
@option(
    "--fasta/--no-fasta", default=None, help="Whether the file is FASTA. [default: as it looks]"
)
@options.encoding
@options.seed
@options.jobs
@options.outputs
def sequence(
    file: Path,
    tokens: bool,
    separator: str | None,
    group: tuple[str, ...],
    rest: str | None,
    ignore_case: bool,
    fasta: bool | None,
    encoding: str | None,
    as_json: bool,
    output: Path | None,
    force: bool,
    report: bool,
    **settings: Any,
) -> None:
    """Learn what follows what in sequences, and find the surprising ones."""
    check_folder(output, [MODEL, RESULTS, REPORT], force)

    from hornbook.analysis.sequences import Notation, read_sequences, study_sequences
    from hornbook.report.sequences import print_study, write_report

    notation = Notation(
        tokens=tokens or separator is not None,
        separator="\t" if separator in ("tab", r"\t") else separator,
        case="lower" if ignore_case else None,
        rest=rest,
        fasta=fasta,
    )
    with showing_progress() as progress:
        corpus = read_sequences(file, notation, groups=group, encoding=encoding)
        study = study_sequences(corpus, **settings, progress=progress)
        saved = save_run(make_folder(output, file), study.model, study.to_dict(), force)
        if report:
            progress("Writing the report")
            write_report(study, saved.folder / REPORT, source=file.name)

    if as_json:
        print(saved.results)
    else:
        print_study(study)
        say_what_is_next(saved, file, flags=["--encoding", encoding] if encoding else [])
