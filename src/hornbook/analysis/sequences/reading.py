"""Files of sequences: one a line, as characters or tokens, or FASTA."""

import csv
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from hornbook._text import counted
from hornbook.errors import InputError
from hornbook.tables.limits import refuse_above
from hornbook.tables.text import read_text

MOST_CHARACTERS = 200_000_000
MOST_SYMBOLS = 40_000_000

_FASTA_SUFFIXES = {".fasta", ".fa", ".fna", ".faa", ".ffn", ".fas"}
_COMMENT_MARKS = ";#"
_TABLE_SUFFIXES = {".csv", ".tsv"}
_STRETCH = re.compile(r".{1,1000000}[^\r\n]{0,10000}", re.DOTALL)
_HEADER_OR_COMMENT = re.compile(rf"[>{_COMMENT_MARKS}][^\r\n]*")


@dataclass(frozen=True)
class Notation:
    """How text becomes symbols. A model keeps this, to read new files in the same way."""

    tokens: bool = False
    separator: str | None = None
    """Between tokens, in place of white space."""
    case: Literal["kept", "upper", "lower"] | None = None
    """None is upper for FASTA, whose small letters only mark repeats, and otherwise kept."""
    groups: Mapping[str, str] = field(default_factory=dict)
    """The name of the group that stands for a symbol."""
    rest: str | None = None
    """The group of all other symbols."""
    fasta: bool | None = None
    """None leaves it to each file's first line and name."""

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise InputError(f"--separator takes one character, or tab, not {self.separator!r}.")

    def split(self, text: str, place: str) -> Sequence[str]:
        """Return the symbols of a text, before any grouping. Errors name its `place`."""
        if "\0" in text:
            raise InputError(f"{place} holds a null character: is the --encoding right?")
        text = unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")
        if self.case in ("upper", "lower"):
            text = text.upper() if self.case == "upper" else text.lower()
        if self.separator is None:
            return text.split() if self.tokens else text
        cells = csv.reader([text], delimiter=self.separator, skipinitialspace=True, strict=True)
        try:
            return list(filter(None, map(str.strip, next(cells))))
        except csv.Error as error:
            raise InputError(f"{place} cannot be split into tokens: {error}.") from None

    def grouped(self, symbols: Sequence[str]) -> Sequence[str]:
        """Replace symbols by their groups."""
        if not self.groups:
            return symbols
        return [self.groups.get(symbol, self.rest or symbol) for symbol in symbols]


class Record(NamedTuple):
    """One sequence as it stands in the file."""

    line: int
    name: str
    """Its FASTA header, or else its own text."""
    text: str


class Corpus(NamedTuple):
    """A file's sequences, and how they were read."""

    records: list[Record]
    sequences: list[Sequence[str]]
    notation: Notation
    notes: list[str]


def read_sequences(
    path: str | os.PathLike[str],
    notation: Notation,
    *,
    groups: Iterable[str] = (),
    encoding: str | None = None,
) -> Corpus:
    """Read a file, gzipped or not. `groups` are definitions such as ``vowel=aeiouy``."""
    text, encoding = read_text(path, encoding, MOST_CHARACTERS)
    if len(text) > MOST_SYMBOLS:
        _refuse_many_symbols(text, notation)
    # str.splitlines would also break at form feeds, and so miscount the lines.
    numbered = enumerate(map(str.strip, re.split(r"\r{0,2}\n|\r", text)), start=1)
    records = [Record(number, line, line) for number, line in numbered if line]
    if records and re.fullmatch(r"sep=\W?", records[0].text):
        del records[0]  # A hint to spreadsheets.
    is_fasta = _is_fasta(records, notation, {suffix.lower() for suffix in Path(path).suffixes})
    if is_fasta:
        records = _fasta_records(records, notation.separator or (" " if notation.tokens else ""))
        # New files for this model need not be FASTA too.
        notation = replace(notation, fasta=None)
    notation = replace(notation, case=notation.case or ("upper" if is_fasta else "kept"))
    notation = _with_groups(notation, groups)
    sequences = [notation.split(record.text, f"Line {record.line}") for record in records]
    if not any(sequences):
        raise InputError(f"{os.fspath(path)!r} holds no sequences.")
    if notation.tokens and max(map(len, sequences)) == 1 and (mark := _separator_in(records)):
        raise InputError(f"No line has two tokens. If {mark} parts them, use --separator {mark}.")
    amount = counted(sum(map(len, sequences)), "token" if notation.tokens else "character")
    form = counted(len(records), "FASTA record" if is_fasta else "line")
    notes = [f"Read {amount} in {form} ({encoding})."]
    if not notation.tokens and any(" " in record.text for record in records):
        notes.append("Spaces are symbols too. To read words, add --tokens.")
    return Corpus(records, list(map(notation.grouped, sequences)), notation, notes)


def _refuse_many_symbols(text: str, notation: Notation) -> None:
    """Count what are surely symbols, before an object for each line exhausts the memory."""
    n_symbols = 0
    for stretch in _STRETCH.finditer(text):
        body = _HEADER_OR_COMMENT.sub("", unicodedata.normalize("NFC", stretch[0]))
        if notation.separator is not None:
            body = body.replace(notation.separator, "\n").replace(" ", "")
        words = body.split()
        n_symbols += len(words if notation.tokens else "".join(words))
        refuse_above(MOST_SYMBOLS, n_symbols, "symbols")


def _with_groups(notation: Notation, definitions: Iterable[str]) -> Notation:
    groups = dict(notation.groups)
    for definition in definitions:
        name, _, members = definition.partition("=")
        if not (name := name.strip()) or not members:
            raise InputError(f"--group takes NAME=SYMBOLS, as in vowel=aeiouy, not {definition!r}.")
        for member in notation.split(members, f"--group {name}"):
            if groups.setdefault(member, name) != name:
                raise InputError(f"{member!r} is in two groups, {groups[member]!r} and {name!r}.")
    if notation.rest is not None and not (groups and notation.rest):
        raise InputError("--rest goes with --group, and names the symbols that are in none.")
    return replace(notation, groups=groups)


def _is_fasta(lines: list[Record], notation: Notation, suffixes: set[str]) -> bool:
    """Tell FASTA from plain lines, and refuse the formats that would pass for the latter."""
    if notation.fasta is not None:
        return notation.fasta
    if [line.text[0] for line in lines[:5:2]] in (["@", "+"], ["@", "+", "@"]):
        raise InputError("This looks like FASTQ: turn it into FASTA, or add --no-fasta.")
    if suffixes & _TABLE_SUFFIXES and notation.separator is None and (mark := _separator_in(lines)):
        raise InputError(
            "This looks like a table. Save the sequences alone, one a line, or add "
            f"--separator {mark} if each cell is a token, or --no-fasta to take the lines whole."
        )
    opening = next((line.text for line in lines if line.text[0] not in _COMMENT_MARKS), "")
    return opening.startswith(">") or bool(suffixes & _FASTA_SUFFIXES)


def _separator_in(lines: list[Record]) -> str | None:
    """Return, as it would be typed, a usual separator that the first lines hold."""
    for mark, typed in {"\t": "tab", ";": "';'", ",": "','"}.items():
        if any(mark in line.text for line in lines[:100]):
            return typed
    return None


def _fasta_records(lines: list[Record], joint: str) -> list[Record]:
    entries: list[tuple[Record, list[str]]] = []
    for line in lines:
        if line.text.startswith(">"):
            entries.append((line, []))
        elif line.text[0] not in _COMMENT_MARKS:
            if not entries:
                raise InputError(
                    f"Line {line.line} comes before any FASTA header, which starts with '>'. "
                    "Remove it, or add --no-fasta if each line is a sequence."
                )
            if ">" in line.text:
                raise InputError(f"Line {line.line} has a FASTA header that does not start it.")
            entries[-1][1].extend(line.text.split())
    return [Record(head.line, head.text[1:].strip(), joint.join(body)) for head, body in entries]
