"""What a model needs of a new table: its columns, and how they were written in training."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from hornbook._text import listed
from hornbook.errors import InputError
from hornbook.tables.source import Source, numbered_names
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
        )

    def positions(self, source: Source) -> dict[str, int]:
        """Return where each column is, in the file's order, or raise an error naming the absent."""
        names = source.names if source.has_header else self._names_by_position(len(source.names))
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
        return dict(sorted(found.items(), key=lambda item: item[1]))

    def _names_by_position(self, width: int) -> list[str]:
        names = numbered_names(len(self.all_names))
        if tuple(names) != self.all_names:
            raise InputError("The file has no header row, and the model finds its columns by name.")
        if width == len(names) - 1 and self.optional:
            names.remove(self.optional)
        if width != len(names):
            raise InputError(
                f"The file has {width} columns and no header, and the model's had {len(names)}."
            )
        return names
