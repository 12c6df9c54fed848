"""`hornbook compare`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from hornbook.cli import options
from hornbook.cli.folder import (
    MODEL,
    REPORT,
    RESULTS,
    Saved,
    check_folder,
    make_folder,
    save_run,
    say_what_is_next,
    say_what_was_saved,
)
from hornbook.cli.head_start import compiling_ahead
from hornbook.cli.progress import showing_progress
from hornbook.cli.reading import flags_for_layout, reads_table
from hornbook.report.console import say_command, tell

if TYPE_CHECKING:
    from hornbook.analysis.comparison import Comparison
    from hornbook.tables import ReadOptions

_INTERRUPTED = 130


@reads_table
def compare(
    file: Annotated[Path, Argument(metavar="FILE", help="CSV, TSV, xlsx or Parquet.")],
    target: Annotated[str, Option(metavar="COLUMN", help="The column to predict.")],
    task: Annotated[
        Literal["classification", "regression"] | None,
        Option(help="By default, inferred from the target."),
    ] = None,
    metric: Annotated[
        str | None,
        Option(
            metavar="NAME", help="accuracy, balanced_accuracy, f1, auc, log_loss; r2, rmse, mae."
        ),
    ] = None,
    learners: Annotated[
        list[str] | None, Option(metavar="NAMES", help="Try only these, joined by commas.")
    ] = None,
    drop: options.Drop = None,
    keep: options.Keep = None,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Keep the rows of each group in one fold.")
    ] = None,
    time: Annotated[
        str | None, Option(metavar="COLUMN", help="Learn from earlier rows, test on later ones.")
    ] = None,
    drop_duplicates: Annotated[
        bool, Option("--drop-duplicates", help="Leave out rows that repeat an earlier row.")
    ] = False,
    drop_rare: Annotated[
        int, Option(min=0, metavar="N", help="Leave out classes of fewer than N rows.")
    ] = 0,
    wide: Annotated[bool, Option("--wide", help="Tune over wider grids.")] = False,
    seed: options.Seed = 0,
    time_limit: Annotated[
        float | None,
        Option(min=0, metavar="SECONDS", help="Stop then, and keep what has finished."),
    ] = None,
    jobs: options.Jobs = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Spread the fits over a Dask cluster.")
    ] = None,
    as_json: options.Json = False,
    output: options.Output = None,
    force: options.Force = False,
    report: options.Report = True,
    show_rows: Annotated[
        bool, Option("--show-rows", help="List the worst-predicted rows in the report.")
    ] = False,
    *,
    reading: "ReadOptions",
) -> None:
    """Tune and cross-validate the learners, say which to use, and save it."""
    # An old report must not be left beside a new model, even when no new one is written.
    check_folder(output, [MODEL, RESULTS, REPORT], force)

    import hornbook
    from hornbook.report.comparison_text import print_comparison

    with showing_progress() as progress, compiling_ahead(1 if learners or scheduler else jobs):
        comparison = hornbook.compare(
            file,
            target,
            task=task,
            metric=metric,
            learners=learners or (),
            drop=drop or (),
            keep=keep or (),
            group=group,
            time=time,
            drop_duplicates=drop_duplicates,
            drop_rare=drop_rare,
            wide=wide,
            seed=seed,
            time_limit=time_limit,
            n_jobs=jobs,
            scheduler=scheduler,
            reading=reading,
            progress=progress,
        )
        saved = None
        try:
            progress(f"Fitting {comparison[comparison.chosen].title} to all the rows")
            model = comparison.model
            saved = save_run(make_folder(output, file), model, comparison.to_dict(), force)
            if report:
                progress("Writing the report")
                from hornbook.report.comparison_page import write_report

                path = saved.folder / REPORT
                write_report(comparison, path, source=file, reading=reading, rows=show_rows)
        except KeyboardInterrupt:
            comparison.interrupted = True
            tell(f"Stopped by Ctrl-C before the {'report' if saved else 'model'} was written.")

    if as_json:
        print(saved.results if saved else json.dumps(comparison.to_dict(), indent=2))
    else:
        print_comparison(comparison, lines_after=4)
        if saved and comparison.verdict == "suspicious":
            _say_how_to_fix(comparison, saved, overwriting=bool(output) and not force)
        elif saved:
            say_what_is_next(saved, file, flags=flags_for_layout(reading))
    if comparison.interrupted:
        raise typer.Exit(_INTERRUPTED)


def _say_how_to_fix(comparison: "Comparison", saved: Saved, overwriting: bool) -> None:
    fixes = [word for finding in comparison.warnings if finding.spoils for word in finding.fix]
    say_what_was_saved(saved, "To compare again with that put right:")
    say_command("hornbook", *sys.argv[1:], *fixes, *["--force"] * overwriting)
