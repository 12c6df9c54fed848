"""The ways in which a missing cell is written.

"NA" and "None" can be labels (North America; no garage), so they are missing only among
numbers and dates.
"""

_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")

AMONG_WORDS = frozenset(
    ["", "?", "nan", "NaN", "NULL", "null", "\\N", "<NA>", "NaT", *_SPREADSHEET_ERRORS]
)
AMONG_VALUES = AMONG_WORDS | {
    *("NA", "N/A", "N.A.", "None", "nil", "missing", "unknown"),
    *("-", "--", "–", "—", ".", "..", "..."),
}
NOT_AVAILABLE = ("NA", "N/A", "N.A.", "na", "n/a", "n.a.")
"""In a target, these mark a row whose label nobody knows."""
_FOLDED = frozenset(blank.casefold() for blank in AMONG_VALUES)


def is_blank_among_values(text: str) -> bool:
    """Return whether a tidy text stands for a missing number or date."""
    return text.casefold() in _FOLDED
