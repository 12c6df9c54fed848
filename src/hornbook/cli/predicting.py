"""The work of `hornbook predict`, a batch of rows at a time, so that no file is too long."""

from pathlib import Path
from typing import Any

from hornbook._text import counted
from hornbook.cli.rows import RowWriter
from hornbook.errors import InputError
from hornbook.modelfile import SequenceModel, TableModel
from hornbook.modelfile.tally import Tally
from hornbook.tables import ReadOptions
from hornbook.tables.reading import describe, open_source, typed_batches
from hornbook.tables.rows import Lines
from hornbook.tables.typist import Typist


def write_predictions(
    model: Any, file: Path, reading: ReadOptions, writer: RowWriter, jobs: int | None
) -> list[str]:
    """Write a model's predictions for a file, and return the notes on them."""
    if not isinstance(model, TableModel | SequenceModel):
        raise InputError(
            f"The model is a bare {type(model).__name__}, which does not know how to read a "
            "file. Apply it in Python, with hornbook.load."
        )
    model.estimator.set_params(n_jobs=jobs)
    if isinstance(model, SequenceModel):
        from hornbook.analysis.sequences import score_sequences

        columns, notes = score_sequences(model, file, reading.encoding)
        writer.write_header(list(columns))
        writer.write(list(columns.values()))
        return notes
    return _write_table(model, file, reading, writer)


def _write_table(
    model: TableModel, file: Path, reading: ReadOptions, writer: RowWriter
) -> list[str]:
    labels = model.labels if model.gives_probabilities else ()
    added = ["prediction", *(f"probability_{label}" for label in labels)]
    tally, damaged, n_rows = Tally(model), Lines(), 0
    skipped: list[str] = []
    with open_source(file, reading, model.expected) as source:
        typist = Typist(source, reading, model.expected)
        for batch, table in typed_batches(source, typist, model.expected, skipped.append):
            values, probabilities = model.apply(table)
            if n_rows == 0:
                writer.write_header(source.names, added)
            writer.write_batch(batch, [values, *(() if probabilities is None else probabilities.T)])
            tally.add(table, values)
            n_rows += table.n_rows
            for row in batch.damaged:
                damaged.add(batch.lines[row])
        if n_rows == 0:
            raise InputError("The table has no rows of data.")
        notes = describe(source, typist, n_rows, len(source.names)) + skipped
    if damaged.count:
        notes.append(
            f"No prediction for {counted(damaged.count, 'row')} whose cells do not line up with "
            f"the columns: {damaged.where(source.place)}."
        )
    if "prediction" in source.names:
        notes.append("The file's own 'prediction' column is written as 'prediction (2)'.")
    return notes + tally.notes()
