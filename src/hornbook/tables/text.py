"""Files of text, compressed or not."""

import bz2
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, TextIO

import chardet

from hornbook.errors import InputError
from hornbook.tables.limits import refuse_above

_OPENERS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}
_BYTES_EXAMINED = 1 << 25

# What spreadsheets and databases save today. A table has too few words to tell these from
# their many rare relatives, which would often win.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"),
    *("cp932", "cp949", "gb18030", "big5hkscs"),
)


def first_bytes(path: str | os.PathLike[str]) -> bytes:
    """Return the start of a file, which tells its kind, or raise an InputError."""
    name = repr(os.fspath(path))
    if not os.path.exists(path):
        raise InputError(f"There is no file {name}.")
    if not os.path.isfile(path):
        raise InputError(f"{name} is {'a folder' if os.path.isdir(path) else 'not a saved file'}.")
    try:
        with open(path, "rb") as file:
            return file.read(8)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from error


@contextmanager
def open_text(path: str | os.PathLike[str], encoding: str | None = None) -> Iterator[TextIO]:
    """Open a file as text, with its line ends as they are. A fault in it is an InputError."""
    name, opener = repr(os.fspath(path)), _opener(path)
    try:
        with opener(path, "rb") as file:
            encoding = encoding or _detected(file)
            if encoding is None:
                raise InputError(f"{name} is not text. If it is, name its --encoding.")
            file.seek(0)
            try:
                text = io.TextIOWrapper(file, encoding, newline="")
            except LookupError:
                raise InputError(f"There is no encoding {encoding!r}.") from None
            with text:
                yield text
    except UnicodeError as error:
        raise InputError(f"{name} is not all {encoding} text: name its --encoding.") from error
    except (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError) as error:
        raise InputError(f"{name} is damaged or cut short, and cannot be unpacked.") from error


def unpacked_size(path: str | os.PathLike[str], most: int) -> int:
    """Return the bytes of a file's text, or more than `most`. Call it inside `open_text`."""
    opener = _opener(path)
    if opener is open:
        return os.path.getsize(path)
    with opener(path, "rb") as file:
        return file.seek(most + 1)


def _opener(path: str | os.PathLike[str]) -> Any:
    start = first_bytes(path)
    return next((_OPENERS[magic] for magic in _OPENERS if start.startswith(magic)), open)


def read_text(
    path: str | os.PathLike[str], encoding: str | None, most_bytes: int
) -> tuple[str, str]:
    """Return the whole text of a file that is not too large, and its encoding."""
    with open_text(path, encoding) as file:
        text = file.read(most_bytes + 1)
        refuse_above(most_bytes, len(text), "characters")
        return text.removeprefix("\ufeff"), file.encoding


def _detected(file: Any) -> str | None:
    return chardet.detect(_sample(file), include_encodings=_ENCODINGS, compat_names=False)[
        "encoding"
    ]


def _sample(file: Any) -> bytes:
    """Return the distinct cells that are not plain ASCII, which digits would otherwise drown."""
    start = file.read(_BYTES_EXAMINED) + file.readline(_BYTES_EXAMINED)
    lines = [] if start.isascii() and 0 not in start else start.splitlines(keepends=True)
    telling = b"".join(islice((line for line in lines if not line.isascii() or 0 in line), 2000))
    if 0 in telling:
        return telling  # The bytes of UTF-16 must stay in their pairs.
    cells = dict.fromkeys(re.split(rb"[,;\t\r\n]", telling))
    return b" ".join(cell for cell in cells if not cell.isascii())
