"""`hornbook compare`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from hornbook.cli import options
from hornbook.cli.folder import check_folder, make_folder
from hornbook.cli.progress import showing_progress
from hornbook.cli.reading import reads_table
from hornbook.report.console import say, say_command

if TYPE_CHECKING:
    from hornbook.analysis.comparison import Comparison
    from hornbook.tables import ReadOptions

MODEL, RESULTS, REPORT = "model.hornbook", "results.json", "report.html"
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
        float | None, Option(min=0, metavar="SECONDS", help="Then keep what has finished.")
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
    from hornbook.tables.writing import whole_file

    with showing_progress() as progress:
        comparison = hornbook.compare(
            file,
            target,
            task=task,
            metric=metric,
            learners=learners or (),
            drop=drop or (),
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
        progress(f"Fitting {comparison[comparison.chosen].title} to all the rows")
        model = comparison.model
        folder = make_folder(output, file)
        results = json.dumps({**comparison.to_dict(), "output": str(folder)}, indent=2)
        hornbook.save(model, folder / MODEL, force=force)
        with whole_file(folder / RESULTS, force=force) as results_file:
            results_file.write(f"{results}\n".encode())
        (folder / REPORT).unlink(missing_ok=True)
        if report:
            from hornbook.report.comparison_page import write_report

            progress("Writing the report")
            write_report(comparison, folder / REPORT, source=file, reading=reading, rows=show_rows)

    if as_json:
        print(results)
    else:
        _print(comparison, folder, file, report)
    if comparison.interrupted:
        raise typer.Exit(_INTERRUPTED)


def _print(comparison: "Comparison", folder: Path, file: Path, report: bool) -> None:
    from hornbook.modelfile import holds_training_rows
    from hornbook.report.comparison_text import print_comparison

    print_comparison(comparison, lines_after=4)
    say()
    holds = " (it holds training rows)" if holds_training_rows(comparison.model) else ""
    say(f"Saved the model{holds}, results{' and report' if report else ''} in {folder}")
    say("Next:")
    say_command("hornbook", "predict", folder / MODEL, file)
