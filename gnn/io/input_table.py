"""A table of cleaned cells, read from a CSV file, a DataFrame or a dict of columns."""

from __future__ import annotations

import csv
import io
import os
import re
from collections.abc import Hashable, Sequence
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from autograd.extend import is_sequence
from gnn.io.cells import clean_cell, normalize_name

DELIMITERS = ",;\t|"
MAX_TITLE_ROWS = 30  # above the header


class InputTable:
    """Blank cells are None. Empty rows and repetitions of the header are left out.

    `row_numbers` are what errors print: line numbers for a file, row indices otherwise.
    """

    def __init__(
        self, title: str, names: list[Any], rows: dict[int, Sequence[Any]], delimiter: str = ""
    ) -> None:
        self.title, self.names, self.delimiter = title, names, delimiter
        self.declared_categories: dict[int, list[Any]] = {}  # of pandas categoricals, by column
        cleaned = {number: tuple(map(clean_cell, row)) for number, row in rows.items()}
        header = tuple(map(clean_cell, names))
        skipped = [(None,) * len(names)]
        # Concatenated files repeat their header, but "source" may also be the id of a node.
        if names and not any(header[0] in row for row in cleaned.values() if row != header):
            skipped += [header] if all(isinstance(name, str) for name in names) else []
        self.row_numbers = [number for number, row in cleaned.items() if row not in skipped]
        self._rows = [cleaned[number] for number in self.row_numbers]

    @property
    def is_file(self) -> bool:
        return bool(self.delimiter)

    def get_cells(self, column: int) -> list[Any]:
        return [row[column] for row in self._rows]

    def describe_row(self, row: int) -> str:
        number = self.row_numbers[row]
        return f"line {number}" if self.is_file else f"row {number} (counting from 0)"

    def find_column(self, name: Hashable, option: str) -> int:
        """Return the index of the column `name`, ignoring case and spaces if none is equal."""
        matches = [index for index, known in enumerate(self.names) if known == name] or [
            index
            for index, known in enumerate(self.names)
            if normalize_name(known) == normalize_name(name)
        ]
        if len(matches) == 1:
            return matches[0]
        fix = f"Name the right one with {option}="
        if self.is_file:
            fix += ". For a file with no header, pass column indices, as in source=0, target=1"
        elif len(self.names) == 1 and (delimiter := re.search("[;\t|,]", str(self.names[0]))):
            fix = f"It was read as one column; pass the file's path, or use sep={delimiter[0]!r}"
        else:
            fix += (
                ". If these are a title or data, pass the file's path, or read it with skiprows= "
                "or names=; if the column is the index, use reset_index()"
            )
        raise ValueError(
            f"{self.title} has {'several columns like' if matches else 'no column'} {name!r}. Its "
            f"columns are {self.names!r:.400}. {fix}"
        )


def read_table(table: Any, element: str, id_columns: list[Hashable], encoding: str) -> InputTable:
    """Read the table of nodes or edges, whose header contains `id_columns`."""
    if isinstance(table, str | os.PathLike):
        return _read_csv(Path(table), id_columns, encoding)
    title = f"the {element} table"
    if not hasattr(table, "items"):
        raise TypeError(
            f"{title} must be the path of a CSV file, a DataFrame or a dict of columns, got "
            f"{type(table).__name__}"
        )
    names, columns = [name for name, _ in table.items()], [cells for _, cells in table.items()]
    if not all(map(is_sequence, columns)):
        raise TypeError(f"each column of {title} must be a list or an array of cells")
    if len(set(map(len, columns))) > 1:
        lengths = dict(zip(names, map(len, columns)))
        raise ValueError(f"the columns of {title} differ in length: {lengths!r:.300}")
    cells = [column.tolist() if hasattr(column, "tolist") else column for column in columns]
    result = InputTable(title, names, dict(enumerate(zip(*cells))))
    for index, column in enumerate(columns):
        if hasattr(column, "cat"):
            result.declared_categories[index] = list(map(clean_cell, column.cat.categories))
    if hasattr(table, "index") and _has_shifted_columns(table.index, names, cells, id_columns):
        raise ValueError(
            f"{title} has an unnamed index that looks like data. If the file's rows have one cell "
            "more than its header, pandas has shifted the columns: complete the header, or pass "
            "index_col=False. If the columns are right, use reset_index(drop=True)"
        )
    return result


def _has_shifted_columns(
    index: Any, names: list[Any], columns: list[Any], id_columns: list[Hashable]
) -> bool:
    """Return whether an index is a file's first column, not the residue of filtering or concat."""
    labels = index.tolist()
    if not columns or any(index.names) or labels == list(range(len(labels))):
        return False
    id_names = set(map(normalize_name, id_columns))
    id_cells = [cells for name, cells in zip(names, columns) if normalize_name(name) in id_names]
    if not id_cells or labels in id_cells:
        return False
    return (
        index.dtype.kind not in "iuM"
        or all(clean_cell(cell) is None for cell in columns[-1])
        or any(isinstance(clean_cell(cell), float) for cells in id_cells for cell in cells)
        or any(a == b and x != y for (a, x), (b, y) in pairwise(zip(labels, id_cells[0])) if a)
    )


def _read_csv(path: Path, id_columns: list[Hashable], encoding: str) -> InputTable:
    try:
        text = path.read_text(encoding=encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding} text ({error}). Pass its encoding, such as "
            'encoding="cp1252" or "utf-16", or save it as CSV in UTF-8'
        ) from None
    has_header = not all(isinstance(name, int) for name in id_columns)
    try:
        delimiter, header_index = _find_header(text, id_columns)
        reader = _make_reader(text, delimiter, strict=True)
        numbered = [(reader.line_num, row) for row in reader]
    except csv.Error as error:
        raise ValueError(f"{path} is not valid CSV ({error}); check its quotation marks") from None
    rows = {line: row for line, row in numbered[header_index:] if _count_filled(row)}
    if not rows:
        raise ValueError(f"{path} is empty")
    first_line = next(iter(rows))
    names: list[Any] = rows.pop(first_line) if has_header else [*range(len(rows[first_line]))]
    while (
        has_header
        and clean_cell(names[-1]) is None
        and not any(_count_filled(row[len(names) - 1 :]) for row in rows.values())
    ):
        names = names[:-1]  # left by trailing delimiters
    for line, row in numbered[:header_index]:
        if _count_filled(row) >= max(2, len(names)):
            raise ValueError(
                f"line {line} of {path}, {row!r:.100}, looks like data but is above the header in "
                f"line {first_line}. Move or delete it"
            )
    for line, row in rows.items():
        if len(row) < len(names) or _count_filled(row[len(names) :]):
            raise ValueError(
                f"line {line} of {path} has {len(row)} cells, {row!r:.100}, but line {first_line} "
                f"has {len(names)}, {names!r:.200}. Complete the header or the line, and quote "
                f"cells that contain {delimiter!r}"
            )
    trimmed: Any = {line: row[: len(names)] for line, row in rows.items()}
    return InputTable(str(path), names, trimmed, delimiter)


def _make_reader(text: str, delimiter: str, strict: bool = False) -> Any:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)


def _find_header(text: str, id_columns: list[Hashable]) -> tuple[str, int]:
    """Return the delimiter and the index of the first row that contains the names `id_columns`."""
    required, prefix = set(map(normalize_name, id_columns)), text[: csv.field_size_limit()]
    heads = {d: list(islice(_make_reader(prefix, d), MAX_TITLE_ROWS)) for d in DELIMITERS}
    if not all(isinstance(name, int) for name in id_columns):
        for index in range(MAX_TITLE_ROWS):
            for delimiter, rows in heads.items():
                if index < len(rows) and required <= set(map(normalize_name, rows[index])):
                    return delimiter, index
    return max(DELIMITERS[::-1], key=lambda d: min(map(len, filter(None, heads[d])), default=0)), 0


def _count_filled(row: Sequence[str]) -> int:
    return sum(clean_cell(cell) is not None for cell in row)
