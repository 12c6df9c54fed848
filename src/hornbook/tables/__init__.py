"""From files and data frames to typed columns, and from those to matrices."""

from hornbook.tables.encoding import Encoding, Form
from hornbook.tables.features import LeftOut, choose_features
from hornbook.tables.options import ReadOptions
from hornbook.tables.reading import as_table, read_table, table_from_frame
from hornbook.tables.table import Column, Kind, Table

__all__ = [
    "Column",
    "Encoding",
    "Form",
    "Kind",
    "LeftOut",
    "ReadOptions",
    "Table",
    "as_table",
    "choose_features",
    "read_table",
    "table_from_frame",
]
