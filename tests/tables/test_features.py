"""Tables, the choice of columns, their encoding, and safe writing."""

import numpy as np
import polars as pl
import pytest
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal

from hornbook import InputError
from hornbook.tables import Encoding, choose_features, read_table, table_from_frame
from hornbook.tables.writing import whole_file
from tests.support import PENGUINS

FORMS = ["native", "indicators", "scaled"]
ROWS = np.arange(200)
nan = np.nan


def table_of(**columns):
    return table_from_frame(pl.DataFrame(columns))


def test_names_are_matched_loosely_unless_that_is_ambiguous():
    table = table_of(bill_length=[1], a=[2], A=[3], ab=[4], AB=[5])
    assert table.column("Bill Length").name == "bill_length"
    assert table.column("A").values[0] == 3
    with pytest.raises(InputError, match="Did you mean 'bill_length'"):
        table.column("bil_lenght")
    with pytest.raises(InputError, match="'ab' or 'AB'"):
        table.column("Ab")


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("n", ROWS + 1, "row number"),
        ("n", default_rng(0).permutation(ROWS), "row number"),
        ("Unnamed: 0", ROWS * 7, "identifier"),
        ("customerID", ROWS**2 + 1000, "identifier"),
        ("code", [f"C{row}" for row in ROWS], "identifier"),
        ("review", [f"I have had {row} of these" for row in ROWS], "free text"),
        ("c", ["same"] * 200, "constant"),
        ("e", [""] * 200, "empty"),
        ("year", ROWS + 1800, None),
        ("built", ROWS + 1800, None),
        ("dose", ROWS, None),
        ("price", ROWS**2 + 1000, None),
        ("paid", ROWS * 3, None),
        ("depth", ROWS / 7, None),
        ("stamp", ROWS * 60 + 1_700_000_000, None),
        ("store_id", ROWS % 9, None),
        ("tick", ["x", ""] * 100, None),
    ],
)
def test_choice_of_features(name, values, reason):
    kept, left_out = choose_features(table_of(**{name: values}))
    assert (kept, left_out) == (([], [(name, reason)]) if reason else ([name], []))


def test_reserved_and_dropped_columns():
    kept, left_out = choose_features(table_of(a=[1, 2], b=[3, 4], y=[0, 1]), ["y"], ["B"])
    assert (kept, left_out) == (["a"], [("b", "dropped as asked")])


@pytest.mark.parametrize(
    ("form", "names", "rows"),
    [
        ("native", ["x", "c"], [[5, 2], [nan, nan], [3, 0]]),
        ("indicators", ["x", "c = a", "c = b", "c = c"], [[5, 0, 0, 1], [nan] * 4, [3, 1, 0, 0]]),
        (
            "scaled",
            ["x", "c = a", "c = b", "c = c"],
            [[3, 0, 0, 1], [0, 0.5, 0.25, 0.25], [1, 1, 0, 0]],
        ),
    ],
)
def test_forms_on_another_file(form, names, rows):
    encoding = Encoding.fit(table_of(x=[1, 3, 1, 3], c=[*"abca"]), ["x", "c"], form)
    matrix = encoding.transform(table_of(c=["c", "unseen", "A"], extra=[0] * 3, x=[5, None, 3]))
    assert encoding.names == names
    assert encoding.sources.tolist() == [0] + [1] * (len(names) - 1)
    assert encoding.categorical.tolist() == [name == "c" for name in names]
    assert_array_equal(matrix, rows)


@pytest.mark.parametrize("form", FORMS)
def test_a_row_is_encoded_alike_in_any_batch(form):
    table = read_table(PENGUINS)
    encoding = Encoding.fit(table, table.names, form)
    rows = default_rng(0).integers(table.n_rows, size=70_000)
    matrix = encoding.transform(table.take(rows))
    assert matrix.flags.c_contiguous
    assert_array_equal(matrix, encoding.transform(table)[rows])


@pytest.mark.parametrize(("offset", "unit"), [(1.7e15, 1), (0, 1e300), (0, 1e-300)])
def test_scaling_is_safe_at_any_offset_and_size(offset, unit):
    table = table_of(x=offset + unit * ROWS.astype(float))
    encoding = Encoding.fit(table, ["x"], "scaled")
    matrix = encoding.transform(table)
    assert_allclose(matrix[:, 0], (ROWS - ROWS.mean()) / ROWS.std(), atol=1e-12)
    assert_allclose(encoding.original_units(matrix)[1:, 0], table.column("x").values[1:])


@pytest.mark.parametrize("form", FORMS)
def test_a_fold_in_which_columns_are_empty_or_constant(form):
    table = table_of(x=[None, 1.0], c=[None, "a"], d=[None, "2024-01-31"], k=[7, 8])
    matrix = Encoding.fit(table.take(slice(1)), table.names, form).transform(table)
    assert np.isfinite(matrix[1]).all()
    assert form != "scaled" or np.isfinite(matrix).all()


@pytest.mark.parametrize(("form", "width"), [("native", 1), ("scaled", 64)])
def test_thousands_of_levels_are_pooled(form, width):
    table = table_of(c=[f"k{row % 5000}" for row in range(15_000)] + ["usual"] * 9)
    encoding = Encoding.fit(table, ["c"], form)
    usual, rare, unseen = encoding.transform(table_of(c=["usual", "k999", "new"])).tolist()
    assert len(usual) == width
    assert usual != rare == unseen


def test_dates_become_time_and_the_cycles_that_they_show():
    table = table_of(d=["2022-07-02 12:00", "2024-01-01 06:00"], near=["2024-01-01", "2024-01-03"])
    encoding = Encoding.fit(table, table.names, "native")
    assert encoding.names == ["d (year)", "d (month)", "d (weekday)", "d (hour)", "near (year)"]
    assert_allclose(encoding.transform(table)[0], [2022.5, 7, 6, 12, 2024], atol=0.01)


def test_a_file_is_written_whole_or_not_at_all(tmp_path):
    path = tmp_path / "out"

    def write(content, **keywords):
        with whole_file(path, **keywords) as file:
            file.write(b"new ")
            file.write(content)

    write(b"first")
    with pytest.raises(InputError, match="--force"):
        write(b"second")
    with pytest.raises(TypeError):
        write(None, force=True)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"new first", [path])
    write(b"third", force=True)
    assert path.read_bytes() == b"new third"


def test_commas_part_names_unless_they_are_in_one():
    table = table_of(**dict.fromkeys(["a", "b", "c", "d", "c,d"], ROWS / 7))
    assert choose_features(table, drop=["A, b", "c,d"])[0] == ["c", "d"]
