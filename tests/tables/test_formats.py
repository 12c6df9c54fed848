"""Workbooks, Parquet files and data frames."""

import datetime
import random
from contextlib import suppress

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from hornbook import InputError, ReadOptions
from hornbook.tables import read_table, table_from_frame
from tests.support import PENGUINS

MOMENT = datetime.datetime(2024, 1, 31, 6, 30)
TYPED = {
    "number": [1.234, None],
    "Number": [1, 2],
    'odd "name"; --': ["$1,200.50", "NA"],
    "flag": [True, False],
    "day": [MOMENT.date(), None],
    "moment": [MOMENT, None],
    "time": [MOMENT.time(), None],
    "label": ["NA", "=1+1"],
}
TEXTS = {
    "number": ["1.234", ""],
    "Number": ["1", "2"],
    'odd "name"; --': ["1200.5", ""],
    "flag": ["true", "false"],
    "day": ["2024-01-31", ""],
    "moment": ["2024-01-31 06:30:00", ""],
    "time": ["6.5", ""],
    "label": ["NA", "=1+1"],
}
KINDS = ["number"] * 3 + ["category", "date", "date", "number", "category"]


def texts(table):
    return {column.name: column.texts() for column in table.columns}


def write_workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for row in sheet.iter_rows():
            for cell in row:
                cell.data_type = "s" if cell.data_type == "f" else cell.data_type
    book.save(path)
    return path


@pytest.mark.parametrize("kind", ["pandas", "polars", "parquet", "xlsx"])
def test_types(tmp_path, kind):
    path = tmp_path / "table"
    if kind == "parquet":
        pl.DataFrame(TYPED).write_parquet(path)
    if kind == "xlsx":
        write_workbook(path, data=[list(TYPED), *zip(*TYPED.values(), strict=True)])
    frames = {"pandas": pd.DataFrame, "polars": pl.DataFrame}
    table = table_from_frame(frames[kind](TYPED)) if kind in frames else read_table(path)
    assert texts(table) == TEXTS
    assert [column.kind for column in table.columns] == KINDS


def test_a_frame_gives_the_table_of_its_file():
    expected = texts(read_table(PENGUINS))
    frame = pd.read_csv(PENGUINS)
    for variant in (frame, frame.convert_dtypes(), frame.astype(object), pl.read_csv(PENGUINS)):
        assert texts(table_from_frame(variant)) == expected


def test_frames_keep_categoricals_and_are_not_changed():
    frame = pd.DataFrame({0: pd.Categorical([1, 2, None]), 1: [-9.0, np.inf, 3.0]})
    table = table_from_frame(frame, ReadOptions(missing=("-9",)))
    assert table.column("0").levels == ("1", "2")
    assert table.column("1").texts() == ["", "", "3"]
    assert frame[1].tolist() == [-9.0, np.inf, 3.0]


@pytest.mark.parametrize("frame", [[[1]], pd.DataFrame(), pd.DataFrame([[1, 2]], columns=[*"aa"])])
def test_unusable_frames(frame):
    with pytest.raises(InputError):
        table_from_frame(frame)


def test_long_integers_stay_distinct_and_nested_columns_keep_their_place(tmp_path):
    frame = pl.DataFrame({"a": [{"b": 1, "c": [2]}] * 2, "id": [2**60, 2**60 + 1], "z": [1, 2]})
    frame.write_parquet(tmp_path / "table")
    for table in (read_table(tmp_path / "table"), table_from_frame(frame)):
        assert table.names == ["a", "id", "z"]
        assert table.column("id").texts() == [str(2**60), str(2**60 + 1)]


def test_a_file_name_is_only_a_name(tmp_path):
    folder = tmp_path / "year=2024"
    folder.mkdir()
    names = ["a1", "a[1]", "a*", "a?", "a'; --", "{a1,b}"]
    for number, name in enumerate(names):
        pl.DataFrame({"x": [number]}).write_parquet(path := folder / "plain")
        path.rename(folder / name)
    for number, name in enumerate(names):
        assert texts(read_table(folder / name)) == {"x": [str(number)]}


def test_stored_numbers_keep_their_digits_beside_text(tmp_path):
    cells = [1 / 3, 1e-12, 1.234, "2,5", "1.234,5"]
    table = read_table(write_workbook(tmp_path / "a.xlsx", data=[["x"], *zip(cells)]))
    assert table.column("x").values.tolist() == [1 / 3, 1e-12, 1.234, 2.5, 1234.5]


def test_a_stored_number_with_three_decimals_is_spelt_as_saved_models_have_it(tmp_path):
    rows = [["size", "price", 1.375], *[[1.125, 1.125, 1], ["big", 950, 2]] * 3]
    table = read_table(write_workbook(tmp_path / "a.xlsx", data=rows), ReadOptions(header=True))
    assert table.names[-1] == "1.3750"
    assert table.column("size").levels == ("1.1250", "big")
    assert table.column("price").values.tolist() == [1.125, 950] * 3


def test_sheets(tmp_path):
    data = [["Report"], [], [None, "x", "y"], *([None, row % 7, row % 3] for row in range(30))]
    path = write_workbook(tmp_path / "a.xlsx", Notes=[["Read me"]], Data=data, More=[["z"], [1]])
    table = read_table(path)
    assert (table.names, table.n_rows) == (["x", "y"], 30)
    assert "sheet 'Data' (--sheet chooses another: 'Notes' and 'More')" in table.notes[0]
    assert read_table(path, ReadOptions(sheet="more")).names == ["z"]
    with pytest.raises(InputError, match="Did you mean 'Data'"):
        read_table(path, ReadOptions(sheet="Dta"))


def test_a_stray_cell_far_away_is_refused_before_the_sheet_is_allocated(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD4000"] = 1
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="cells in a sheet"):
        read_table(tmp_path / "a.xlsx")


@pytest.mark.parametrize("kind", ["parquet", "xlsx"])
def test_damaged_files_give_a_table_or_a_clear_error(tmp_path, kind):
    path, rng = tmp_path / "table", random.Random(0)
    if kind == "parquet":
        pl.DataFrame(TYPED).write_parquet(path)
    else:
        write_workbook(path, data=[["x", "y"], [1, "a"], [2, "b"]])
    sound, n_read = path.read_bytes(), 0
    for _ in range(25):
        damaged = bytearray(sound)
        damaged[rng.randrange(len(sound))] = rng.randrange(256)
        path.write_bytes(damaged)
        with suppress(InputError):
            n_read += read_table(path).n_rows > 0
    assert 0 < n_read < 25
