"""What a model needs of a new table: its columns, and how they were written in training."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from hornbook._text import listed
from hornbook.errors import InputError
from hornbook.tables.table import Kind, Spelling, Table, match_name, name_key


@dataclass(frozen=True)
class Expected:
    """The columns to read from a new table. All its other columns are passed over."""

    kinds: dict[str, Kind]
    spellings: dict[str, Spelling]
    optional: str | None
    """The target, which a new table need not have."""
    all_names: tuple[str, ...]
    """The names of all the columns in training, used or not."""
    missing: tuple[str, ...]
    keep_case: bool

    @classmethod
    def of(cls, table: Table, names: Sequence[str], target: str | None) -> "Expected":
        """Describe some columns of a training table, and its target if it has one."""
        columns = [table.column(name) for name in (*names, *filter(None, [target]))]
        return cls(
            {column.name: column.kind for column in columns},
            {column.name: column.spelling for column in columns},
            target,
            tuple(table.names),
            table.options.missing,
            table.options.keep_case,
        )

    def positions(self, names: Sequence[str]) -> dict[str, int]:
        """Return where each column is among `names`, or raise an error that names those absent."""
        exact = {name: position for position, name in enumerate(names)}
        # A name that was another column's in training cannot be a respelling.
        others = set(self.all_names)
        loose = defaultdict(list)
        for name in exact.keys() - others:
            loose[name_key(name)].append(exact[name])
        found = {}
        for name in self.kinds:
            if name in exact:
                found[name] = exact[name]
            elif len(alike := loose.pop(name_key(name), [])) == 1:
                found[name] = alike[0]
        absent = [name for name in self.kinds if name not in found and name != self.optional]
        if len(absent) == 1 and (spare := [name for name in names if name not in others]):
            match_name(absent[0], spare)
        if absent:
            needed = listed([repr(name) for name in absent])
            raise InputError(f"The model needs columns that are not there: {needed}.")
        return found
