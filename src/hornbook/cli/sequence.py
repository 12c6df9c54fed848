"""`hornbook sequence`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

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


def sequence(
    file: Annotated[Path, Argument(metavar="FILE", help="One sequence a line, or FASTA.")],
    tokens: Annotated[
        bool, Option("--tokens", help="Symbols are words, not single characters.")
    ] = False,
    separator: Annotated[
        str | None, Option(metavar="CHAR", help="Symbols are tokens between these, or tab.")
    ] = None,
    group: Annotated[
        list[str] | None,
        Option(metavar="NAME=SYMBOLS", help="Treat these as one: vowel=aeiouy. May be repeated."),
    ] = None,
    rest: Annotated[
        str | None, Option(metavar="NAME", help="The group of all other symbols.")
    ] = None,
    ignore_case: Annotated[
        bool, Option("--ignore-case", help="Read capitals as small letters.")
    ] = False,
    depth: Annotated[int, Option(min=1, metavar="N", help="The longest context.")] = 6,
    max_edges: Annotated[
        int | None, Option(min=0, metavar="N", help="Edges to grow. [default: those that pay]")
    ] = None,
    top: Annotated[int, Option(min=0, metavar="N", help="Rules and surprises to list.")] = 8,
    fasta: Annotated[
        bool | None,
        Option("--fasta/--no-fasta", help="Whether the file is FASTA. [default: as it looks]"),
    ] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="Such as utf-8 or cp1252.")] = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    as_json: options.Json = False,
    output: options.Output = None,
    force: options.Force = False,
    report: options.Report = True,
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
        corpus = read_sequences(file, notation, groups=group or (), encoding=encoding)
        study = study_sequences(
            corpus,
            depth=depth,
            max_edges=max_edges,
            top=top,
            seed=seed,
            n_jobs=jobs,
            progress=progress,
        )
        saved = save_run(make_folder(output, file), study.model, study.to_dict(), force)
        if report:
            progress("Writing the report")
            write_report(study, saved.folder / REPORT, source=file.name)

    if as_json:
        print(saved.results)
    else:
        print_study(study)
        say_what_is_next(saved, file, flags=["--encoding", encoding] if encoding else [])
