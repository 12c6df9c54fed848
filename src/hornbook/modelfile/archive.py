"""The container: a zip of one JSON document and the raw bytes of the arrays that it names.

Nothing in it is ever run or unpacked to disk. Sizes are checked before anything is
allocated, and each member is read once, so loading takes memory in proportion to the
size of the file.
"""

import json
import math
import re
import zipfile
from typing import Any, BinaryIO

import numpy as np

from hornbook._estimator.state import require
from hornbook._runtime.arrays import Array

DOCUMENT = "model.json"
MOST_DOCUMENT_BYTES = 1 << 28
MOST_EXPANSION = 20
"""We store members uncompressed. This much lets a file that was zipped again still load."""

_PLAIN_DTYPE = re.compile(r"[<|]([biuf][1248]|[US][1-9]\d{0,5}|[Mm]8\[[A-Za-z]{1,2}\])")
_PIECE = 1 << 24


class Writer:
    """Collects arrays, then writes them with the document that names them."""

    def __init__(self) -> None:
        self._arrays: dict[str, Array] = {}

    def add(self, array: Array) -> dict[str, Any]:
        """Take an array, and return its entry for the document."""
        array = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        if not _PLAIN_DTYPE.fullmatch(array.dtype.str):
            raise TypeError(f"an array of {array.dtype}")
        member = f"arrays/{len(self._arrays)}"
        self._arrays[member] = array
        return {"member": member, "dtype": array.dtype.str, "shape": list(array.shape)}

    def write(self, file: BinaryIO, document: Any) -> None:
        """Write the zip. It holds no dates, so equal models give equal bytes."""
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo(DOCUMENT), json.dumps(document, allow_nan=False))
            for member, array in self._arrays.items():
                entry = zipfile.ZipInfo(member)
                entry.file_size = array.nbytes
                with archive.open(entry, "w") as stream:
                    stream.write(_bytes_of(array))


class Reader:
    """Gives the document and the arrays of an untrusted zip."""

    def __init__(self, archive: zipfile.ZipFile, file_size: int) -> None:
        self._archive = archive
        self._unread = {entry.filename: entry for entry in archive.infolist()}
        unpacked = sum(entry.file_size for entry in self._unread.values())
        require(
            unpacked <= MOST_EXPANSION * file_size + (1 << 20),
            f"it would unpack to {unpacked:,} bytes, over {MOST_EXPANSION} times its size",
        )

    def document(self) -> Any:
        """Return the parsed JSON."""
        entry = self._take(DOCUMENT)
        require(entry.file_size <= MOST_DOCUMENT_BYTES, f"{DOCUMENT} is too large")
        return json.loads(self._read(entry).tobytes())

    def array(self, member: str, dtype: str, shape: list[int]) -> Array:
        """Return the array that an entry of the document describes."""
        entry = self._take(member)
        require(_PLAIN_DTYPE.fullmatch(dtype), f"{member} has a dtype that is not allowed")
        # Beside an axis of 0, another could be vast without the array taking any room.
        sound = len(shape) <= 8 and all(type(size) is int and 0 <= size < 1 << 31 for size in shape)
        require(
            sound and math.prod(shape) * np.dtype(dtype).itemsize == entry.file_size,
            f"{member} does not have the size that its shape needs",
        )
        raw = self._read(entry)
        array = raw.view(dtype).reshape(shape)
        if array.dtype.kind == "U":
            require(raw.view("<u4").max(initial=0) <= 0x10FFFF, f"{member} is not text")
        if array.dtype.kind == "b":
            require(raw.max(initial=0) <= 1, f"{member} is not a mask")
        return array.astype(array.dtype.newbyteorder("="), copy=False)

    def _take(self, member: str) -> zipfile.ZipInfo:
        require(member in self._unread, f"{member} is missing")
        entry = self._unread.pop(member)
        usual = entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        require(usual, f"{member} is compressed in a way that is not allowed")
        return entry

    def _read(self, entry: zipfile.ZipInfo) -> Array:
        raw = np.empty(entry.file_size, np.uint8)
        with self._archive.open(entry) as stream:
            for start in range(0, len(raw), _PIECE):
                piece = raw[start : start + _PIECE]
                data = stream.read(len(piece))
                require(len(data) == len(piece), f"{entry.filename} is cut short")
                piece[:] = np.frombuffer(data, np.uint8)
        return raw


def _bytes_of(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data
