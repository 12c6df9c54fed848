"""Files as people save them give the clean file's table, or a message that names the cause."""

import bz2
import csv
import gzip
import io
import lzma
import random
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hornbook import InputError, ReadOptions
from hornbook.tables import limits, read_table
from tests.support import PENGUINS, run_python

CLEAN = gzip.decompress(PENGUINS.read_bytes()).decode()
HEADER, *LINES = CLEAN.splitlines()
nan = np.nan


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, ReadOptions(**options))

    return read


@pytest.fixture
def read_cells(read):
    def read_cells(cells, separator=",", **options):
        text = io.StringIO()
        rows = [("x", "y"), *((cell, "ab"[row % 2]) for row, cell in enumerate(cells))]
        csv.writer(text, delimiter=separator).writerows(rows)
        return read(text.getvalue(), **options).column("x")

    return read_cells


def contents(table):
    return [(column.name, column.kind, column.texts()) for column in table.columns]


def with_line(position, line):
    return "\n".join([HEADER, *LINES[:position], line, *LINES[position:]])


RESPELLINGS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "spaces": CLEAN.replace(",,", ",NaN,").replace(",,", ",NaN,").replace(",", "  "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN).replace(",", ", "),
    "excel's hint": "sep=:\n" + CLEAN.replace(",", ":"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators in the data": "\n".join([HEADER, *(line + "," for line in LINES)]),
    "leading separators": "\n".join("," + line for line in [HEADER, *LINES]),
    "thousands": re.sub(r",(\d)(\d{3}),", r',"\1,\2",', CLEAN),
    "case and padding": CLEAN.replace(",male", ", MALE ", 9).replace("Dream", "dream.", 1),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "quick bzip2": bz2.compress(CLEAN.encode(), 1),
    "xz": lzma.compress(CLEAN.encode()),
    "nul": CLEAN.replace("Dream", "Dream\0", 1),
}


@pytest.mark.parametrize("name", RESPELLINGS)
def test_respellings_give_the_clean_table(read, name):
    assert contents(read(RESPELLINGS[name])) == contents(read(CLEAN))


def totals(label):
    sums = [np.nansum(column.values) for column in read_table(PENGUINS).columns[2:6]]
    return f"{label},,{','.join(f'{total:.1f}' for total in sums)},,"


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("Penguins,,,,,,,\n,,,,,,,\n" + CLEAN, "1 title row (line 1)"),
        ("Exported,2024-01-31\nRows,344\n\n" + CLEAN, "2 title rows (lines 1 and 2)"),
        (",,bill,bill,body,body,,\n" + CLEAN, "1 title row"),
        (with_line(0, ",,mm,mm,mm,g,,"), "1 units row (line 2)"),
        (with_line(0, ",,-,-,-,-,,"), "1 units row (line 2)"),
        (with_line(9, "   ") + "\n,,,,,,,\n\n", "3 blank rows"),
        (with_line(300, HEADER), "1 repeated header (line 302)"),
        (with_line(152, totals("Adelie Total")), "1 totals row (line 154)"),
        (CLEAN + "Total,,1,2,3,4,,\nAverage,,1,2,3,4,,", "2 totals rows"),
        (CLEAN + totals(""), "line 346, which holds the totals"),
        (CLEAN + totals("Yhteensä"), "line 346, which holds the totals"),
        (CLEAN + "\nSource: Palmer Station,,,,,,,", "1 text row (line 347)"),
        (with_line(0, "---,---,---,---,---,---,---,---"), "1 blank row (line 2)"),
        (with_line(5, "Adelie,Dream,39.1,18.7,181,3750,2007"), "Skipped line 7"),
        (with_line(5, "AdelieDream,39.1,18.7,181,3750,male,2007"), "Skipped line 7"),
        (with_line(5, "Adelie,Dream,39,1,18.7,181,3750,male,2007"), "Skipped line 7"),
    ],
    ids=lambda value: value[:30],
)
def test_rows_that_are_not_data_are_skipped_and_named(read, text, note):
    table = read(text)
    assert contents(table) == contents(read(CLEAN))
    assert table.column("species").levels == ("Adelie", "Chinstrap", "Gentoo")
    assert note in " ".join(table.notes)


@pytest.mark.parametrize("label", ["Average", "Total"])
def test_a_label_that_sounds_like_a_summary_is_data(read, label):
    rows = [f"{label if row > 295 else 'Poor'},{row % 7}" for row in range(300)]
    assert read("\n".join(["grade,x", *rows])).n_rows == 300


def test_a_name_that_starts_like_a_summary_is_data(read):
    assert read("film,by,x\nUp,Docter,1\nTotal Recall,,2\nMean Girls,,4\n").n_rows == 3


def test_rows_may_end_early_where_that_is_usual(read):
    table = read("a,b,c\n1,2,3\n4,5\n6,7\n8,9,1\n")
    assert table.column("c").texts() == ["3", "", "", "1"]
    assert "lines 3 and 4" in table.notes[-1]


def test_a_lost_comma_blanks_the_cells_that_it_shifts(read):
    table = read(with_line(2, "Adelie,Dream,39.1 18.7,181,3750,,male,2007"))
    assert [column.texts()[2] for column in table.columns[2:]] == ["", "", "", "", "male", "2007"]
    assert "lost on line 4" in table.notes[-1]


@pytest.mark.parametrize(
    ("text", "names", "n_rows"),
    [
        ("1.5,a\n2.5,b\n3.5,a\n", ["column 1", "column 2"], 3),
        ("1,2,3\n4,5,6\n7,8,9\n", ["column 1", "column 2", "column 3"], 3),
        (",,3\n4,5,6\n7,8,9\n", ["column 1", "column 2", "column 3"], 3),
        ("x,s\ny,s\nx,t\n", ["column 1", "column 2"], 3),
        ("cap,stem\nx,s\ny,s\n", ["cap", "stem"], 2),
        ("0,1,2\n.5,.1,.3\n.7,.2,.9\n", ["0", "1", "2"], 2),
        ("0,1,y\n5,1,0\n7,2,1\n9,3,1\n", ["0", "1", "y"], 3),
        ("land,2019,2020\nChad,5,7\nPeru,8,9\n", ["land", "2019", "2020"], 2),
        ("1stFloor,2ndFloor,price\n5,7,1\n8,9,2\n", ["1stFloor", "2ndFloor", "price"], 2),
        ("a,A,a,\n1,2,3,4\n5,6,7,8\n", ["a", "A", "a (2)", "unnamed 4"], 2),
        ('"x" "y"\n"1" 5 6\n"2" 7 8\n', ["unnamed 1", "x", "y"], 2),
        ("x\n1,5\n2,25\n", ["x"], 2),
        ("first name\nAnn Lee\nBo\n", ["first name"], 2),
        ('x,note\n1,"two\nlines, and more"\n2,b\n', ["x", "note"], 2),
    ],
)
def test_header(read, text, names, n_rows):
    table = read(text)
    assert (table.names, table.n_rows) == (names, n_rows)


def test_header_can_be_told(read):
    assert read("7,3\n1,2\n", header=True).names == ["7", "3"]
    assert read("a,b\nc,d\n", header=False).n_rows == 2


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.234,5", "1.935"], [1234.5, 1935]),
        (["1,234.5", "1,935", "1.935"], [1234.5, 1935, 1.935]),
        (["1,200", "950"], [1200, 950]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1\u00a0234,5", "1'000", "1.000.000"], [1234.5, 1000, 1e6]),
        (["12,34,567", "1e3", "+.5"], [1234567, 1000, 0.5]),
        (["$1,200", "-$3", "($4.50)", "$ -2", "7"], [1200, -3, -4.5, -2, 7]),
        (["3,50 €", "4 €"], [3.5, 4]),
        (["12%", "7.5 %", "0"], [12, 7.5, 0]),
        (["−3", "4-", "(5)", "６"], [-3, -4, -5, 6]),
        (["1", "NA", "None", "n/a", "-", "#DIV/0!", "?", "2"], [1, *[nan] * 6, 2]),
        (["0", "1"] * 60 + ["l"], [0, 1] * 60 + [nan]),
        (["18:30", "6:15:00 PM", "12:00 am"], [18.5, 18.25, 0]),
        ([f"{kilos} kg" for kilos in range(20)] + ["300 g"], [*range(20), nan]),
        ([*map(str, range(20)), "1.5k", "inf", "1e999"], [*range(20), nan, nan, nan]),
        ([*map(str, range(30_000)), "2.5"], [*range(30_000), 2.5]),
    ],
)
def test_numbers(read_cells, cells, values):
    column = read_cells(cells)
    assert column.kind == "number"
    assert_array_equal(column.values, values)


@pytest.mark.parametrize(
    "cells",
    [
        ["NA", "EU", "None"],
        ["1", "2", "3", "4+"],
        ["3G", "4G", "5G"],
        ["2020_01", "2020_02"],
        ["1.2.10", "1.3.11"],
        ["AA", "Aa", "aa"],
        [*"abcdefghABCDEFGH"],
        ["12345678901234567890", "12345678901234567891"],
    ],
)
def test_labels_stay_labels(read_cells, cells):
    column = read_cells(cells * 3)
    assert (column.kind, column.texts()) == ("category", cells * 3)


def test_case_can_be_kept(read_cells):
    assert read_cells(["Polish", "polish", "polish", "wax"]).levels == ("polish", "wax")
    assert len(read_cells(["Polish", "polish", "wax"], keep_case=True).levels) == 3


def test_other_columns_settle_the_decimal_mark(read):
    assert read("a;b\n1.200;0,5\n3.400;1,5\n").column("a").texts() == ["1200", "3400"]
    assert read("a;b\n1.200;0.5\n3.400;1.5\n").column("a").texts() == ["1.2", "3.4"]


@pytest.mark.parametrize(
    ("cells", "separator"), [(["1.200", "3"], ";"), (["1,200", "3"], "\t"), (["1.200", "950"], ",")]
)
def test_an_ambiguous_number_names_the_option(read_cells, cells, separator):
    with pytest.raises(InputError, match=r"'x' is ambiguous: '1.200' could be .*--decimal"):
        read_cells(cells, separator)
    assert {read_cells(cells, separator, decimal=mark).values[0] for mark in ".,"} == {1.2, 1200}


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-02-03"],
        ["31/01/2024", "3/2/2024"],
        ["1/31/24", "2/3/24"],
        ["31.01.2024", "03.02.2024"],
        ["2024/1/31", "2024年2月3日"],
        ["31-Jan-24", "3. Februar 2024"],
        ["Wednesday, January 31st, 2024", "Feb 3 2024"],
        ["2024-01-31T01:00:00+01:00", "2024-02-03 00:00:00Z"],
        ["1/31/2024 12:00:00 AM", "2/2/2024 7:00 PM -05:00"],
    ],
)
def test_dates(read_cells, cells):
    column = read_cells([*cells, "NA"])
    assert (column.kind, column.texts()) == ("date", ["2024-01-31", "2024-02-03", ""])


def test_two_digit_years_are_found_by_their_spread(read_cells):
    assert read_cells(["24/01/31", "24/02/03"]).texts() == ["2024-01-31", "2024-02-03"]
    assert read_cells(["31/01/24", "03/02/24"]).texts() == ["2024-01-31", "2024-02-03"]


def test_an_ambiguous_date_names_the_option(read_cells):
    cells = ["02/01/2024", "03/01/2024"]
    with pytest.raises(InputError, match=r"order of day and month .*--date-order dmy"):
        read_cells(cells)
    assert read_cells(cells, date_order="dmy").texts() == ["2024-01-02", "2024-01-03"]
    assert read_cells(cells, date_order="mdy").texts() == ["2024-02-01", "2024-03-01"]


def test_a_code_for_missing(read):
    rows = [f"{row % 5},{row % 3},{row % 4}" for row in range(20)] + ["-200,-200,-200"] * 2
    text = "\n".join(["a,b,c", *rows])
    assert np.isnan(read(text).column("a").values[-1])
    assert read(text, missing=("",)).column("a").values[-1] == -200
    assert read("a,b\n-9.0,x\n2,void\n", missing=("-9", "void")).column("a").texts() == ["", "2"]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Brébeuf, Côte", "cp1252"), ("Самара", "cp1251"), ("おおさか", "cp932"), ("Łódź", "utf-8")],
)
def test_encodings_even_when_the_first_accent_comes_late(read, name, encoding):
    text = CLEAN + "\n".join(LINES * 20) + f'\nAdelie,"{name}",1,2,3,4,male,2007\n'
    assert name in read(text.encode(encoding)).column("island").levels


@pytest.mark.parametrize("labels", [["España", "Málaga"], ["Genève", "à"]])
def test_windows_text_with_only_two_words_outside_ascii(read, labels):
    table = read("place,x\n{},1\n{},2\n".format(*labels).encode("cp1252"))
    assert table.column("place").texts() == labels


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        (HEADER, {}, "no rows"),
        (bytes(range(256)) * 9, {}, "not text"),
        (gzip.compress(CLEAN.encode())[:999], {}, "cut short"),
        (b"PK\x03\x04 and no more", {}, "damaged"),
        (b"PAR1\x15\x04 and no more", {}, "damaged"),
        ('[{"a": 1, "b": 2}]', {}, "JSON"),
        ("é,b\n1,2".encode("cp1252"), {"encoding": "utf-8"}, "--encoding"),
        (CLEAN, {"encoding": "klingon"}, "no encoding"),
        (CLEAN, {"separator": "ab"}, "one character"),
        (CLEAN, {"sheet": "Data"}, "not a workbook"),
        (with_line(3, 'Adelie,"Dream,1,2,3,4,male,2007'), {}, "quote on line 5"),
        (CLEAN.replace("Dream", "Dream, North"), {}, "lines 32, 33, 34 and 121 more"),
        (CLEAN.replace(".", ","), {}, "do not line up"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_refusals(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_absent_file_and_folder(tmp_path):
    with pytest.raises(InputError, match="There is no file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="is a folder"):
        read_table(tmp_path)


@pytest.mark.parametrize(
    "limit", ["MOST_COLUMNS", "MOST_ROWS", "MOST_CELLS", "MOST_TEXT_BYTES", "MOST_LINE_LENGTH"]
)
def test_limits(read, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 5)
    with pytest.raises(InputError, match=r"more than 5 .* the limit"):
        read(gzip.compress(CLEAN.encode()))


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_a_file_far_too_long_is_refused_from_its_first_rows(read, monkeypatch, pack):
    monkeypatch.setattr(limits, "MOST_ROWS", 10_000)
    with pytest.raises(InputError, match="10,000 rows"):
        read(pack(b"a,b\n" + b"1,2\n" * 6000 + b'1,"2\n' + b"1,2\n" * 60_000))


@pytest.mark.parametrize("filler", ["", ",,,", HEADER])
def test_an_endless_run_of_lines_without_data_is_refused(read, monkeypatch, filler):
    monkeypatch.setattr(limits, "MOST_SKIPPED_TOGETHER", 100)
    assert read(CLEAN.replace("\n", f"\n{filler}\n")).n_rows == len(LINES)
    for text in (CLEAN + f"{filler}\n" * 101, "\n" * 101 + CLEAN):
        with pytest.raises(InputError, match="100 rows on end without data"):
            read(text)


def test_damaged_text_gives_a_table_or_one_clear_line(read):
    rng = random.Random(0)
    pieces = [*',;\t"\n\r .-:/\0é%(', "", "Total", "1e400", "02/01/24", "1.234", "²", "٣", "\ufeff"]
    n_read = 0
    for _ in range(600):
        text = list("\n".join([HEADER, *rng.sample(LINES, rng.choice([0, 1, 3, 25]))]))
        for _ in range(rng.choice([1, 3, 30])):
            start = rng.randrange(len(text) + 1)
            text[start : start + rng.choice([0, 1, 9])] = rng.choice(pieces)
        try:
            table = read("".join(text), header=rng.choice([None, None, True, False]))
        except InputError as error:
            assert "\n" not in str(error)  # noqa: PT017
        else:
            n_read += 1
            assert {len(column.texts()) for column in table.columns} == {table.n_rows} != {0}
            assert not any(np.isinf(column.values).any() for column in table.columns)
    assert n_read > 200


def test_reading_imports_nothing_heavy():
    heavy = "{'numba', 'sklearn', 'scipy', 'pandas', 'duckdb'}"
    script = "import sys; from hornbook.tables import read_table; read_table(sys.argv[1]); "
    assert (
        run_python("-c", f"{script} print({heavy} & set(sys.modules))", PENGUINS).stdout
        == "set()\n"
    )


@pytest.mark.parametrize(
    ("file", "shape", "column", "first", "note"),
    [
        ("air_quality.csv", (9357, 15), "AH", "0.7578", "-200 is taken as missing"),
        ("algerian_forest_fires.csv", (244, 14), "Classes", "not fire", "lost on line 171"),
        ("auto_imports.csv", (201, 26), "column 26", "13495", "No header row"),
        ("bank_marketing.csv", (4119, 21), "euribor3m", "1.313", "--missing 999"),
        ("montreal_bikes.csv", (310, 10), "Côte-Sainte-Catherine", "0", "day first"),
        ("real_estate_valuation.xlsx", (414, 8), "X2 house age", "32", "'Page 2'"),
        ("strain_locations_utf16.csv", (349, 7), "Location 1", "27.6648274, -81.5157535", "tabs"),
    ],
)
def test_real_files(data_dir, file, shape, column, first, note):
    table = read_table(data_dir / "messy" / file)
    assert (table.n_rows, len(table.columns)) == shape
    assert table.column(column).texts()[0] == first
    assert note in " ".join(table.notes)


@pytest.mark.parametrize(
    ("line", "sort"),
    [
        ("x1,x2,y", "repeated header"),
        ("Source: census of 2020,,", "text row"),
        ("Total for 2020,3,", "totals row"),
    ],
)
def test_a_row_that_ends_in_a_digit_need_not_be_data(read, line, sort):
    rows = [f"{row}.5,{row % 3},{'ab'[row % 2]}" for row in range(20)]
    table = read("\n".join(["x1,x2,y", *rows[:12], line, *rows[12:]]))
    assert contents(table) == contents(read("\n".join(["x1,x2,y", *rows])))
    assert f"Skipped 1 {sort} (line 14)." in table.notes
