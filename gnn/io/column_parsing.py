"""One column of a table as ids, numbers or categories. Ambiguous cells raise an error."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from autograd.extend import Array
from gnn.io.cells import (
    clean_cell,
    get_match_key,
    normalize_name,
    parse_if_lossless,
    parse_number,
)
from gnn.io.input_table import InputTable

MAX_ONE_HOT_CELLS = 200_000_000  # rows × categories of one column
# A number with a decimal comma, grouped digits, a currency sign, a percent sign or the like.
FORMATTED_NUMBER = re.compile(r"[-+−–$€£¥('=\"\s]*\d[\d.,'’\s]*(e[-+]?\d+)?[-%$€£¥)\"\s]*", re.I)
# A number with a unit, a currency code or a bound; a date; or a time. "2nd" and "A1" are not.
QUANTITY = re.compile(
    r"[-+−]?\d[\d.,'’\s]*(?!(st|nd|rd|th)\b)([^\W\d]|[°‰%'\"/])\S{0,11}( \S{1,3})?"
    r"|([<>~≈≤≥±]=?|(USD|EUR|GBP|CHF|JPY|INR|CAD|AUD|R\$|US\$|[₹₩₽]))\s*[-−]?\d[\d.,'’\s]*\S{0,6}"
    r"|\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}.*|\d{1,2}:\d\d.*"
)
DECIMAL_COMMA_NUMBER = re.compile(r"[-+]?(\d+|[1-9]\d{0,2}([.\s]\d{3})+)(,\d+)?([eE][-+]?\d+)?")
AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 and 1.234
ZERO_PADDED_NUMBER = re.compile(r"0\d+")


class InputColumn:
    def __init__(self, table: InputTable, name: Hashable, option: str) -> None:
        index = table.find_column(name, option)
        self.table, self.name, self.cells = table, name, table.get_cells(index)
        self._declared_categories = table.declared_categories.get(index, [])

    def raise_cell_error(self, row: int, reason: str) -> NoReturn:
        cell = "blank" if self.cells[row] is None else f"{self.cells[row]!r:.60}"
        raise ValueError(
            f"column {self.name!r} of {self.table.title} is {cell} in "
            f"{self.table.describe_row(row)}. {reason}"
        )

    def get_ids(self) -> list[Any]:
        for row, cell in enumerate(self.cells):
            if cell is None:
                hint = "" if self.table.is_file else ". pandas blanks ids like NA: pass the path"
                self.raise_cell_error(row, f"Fill it in or drop the row{hint}")
            if isinstance(cell, float) and abs(cell) >= 2**53:
                self.raise_cell_error(row, "A float this large has lost digits; pass the path")
        return self.cells

    def encode(
        self, categorical: Mapping[str, Any], decimal: str | None
    ) -> tuple[list[Any], list[Any] | None]:
        """Return each cell's number or category index (None if blank), and the categories."""
        categories = categorical.get(normalize_name(self.name))
        if categories is not None:
            categories = list(map(clean_cell, categories))
        elif normalize_name(self.name) in categorical:
            if self.table.is_file:
                self.cells = parse_if_lossless(self.cells, int | float)
            categories = self._sort_categories()
        elif (numbers := self._parse_numbers(decimal)) is not None:
            return numbers, None
        else:
            self._require_category_names()
            categories = self._sort_categories()
        return self._find_category_indices(categories), categories

    def to_features(
        self, categorical: Mapping[str, Any], decimal: str | None
    ) -> tuple[Array, list[str]]:
        """Return one column of numbers or a one-hot column for each category, and their names."""
        codes, categories = self.encode(categorical, decimal)
        if categories is None:
            if None in codes:
                self.raise_cell_error(codes.index(None), "A feature needs a number; fill it in")
            return np.array(codes, float)[:, None], [str(self.name)]
        if len(codes) * len(categories) > MAX_ONE_HOT_CELLS:
            raise ValueError(
                f"column {self.name!r} has {len(categories):,} categories in {len(codes):,} rows, "
                f"above the limit of {MAX_ONE_HOT_CELLS:,} one-hot cells. Group them, or number "
                "them and use nn.Embedding"
            )
        indices = np.array([-1 if code is None else code for code in codes])[:, None]
        names = [f"{self.name}={category}" for category in categories]
        return indices == np.arange(len(categories)), names

    def _get_distinct_cells(self) -> list[Any]:
        return [cell for cell in dict.fromkeys(self.cells) if cell is not None]

    def _sort_categories(self) -> list[Any]:
        categories = {*self._get_distinct_cells(), *self._declared_categories} - {None}
        return sorted(categories, key=lambda cell: (parse_number(cell) or 0, str(cell)))

    def _find_category_indices(self, categories: Sequence[Any]) -> list[Any]:
        exact = {category: index for index, category in enumerate(categories)}
        indices = {get_match_key(category): index for category, index in exact.items()} | exact
        codes = [indices.get(cell, indices.get(get_match_key(cell))) for cell in self.cells]
        for row, (cell, code) in enumerate(zip(self.cells, codes)):
            if cell is not None and code is None:
                self.raise_cell_error(
                    row, f"That is not one of its categories, {categories!r:.200}"
                )
        return codes

    def _parse_numbers(self, decimal: str | None) -> list[Any] | None:
        """Return the cells as numbers, or None if one is not a number."""
        strings = [cell for cell in self._get_distinct_cells() if isinstance(cell, str)]
        spellings = {string: string for string in strings}
        if (decimal or self._infer_decimal(strings)) == ",":
            for string in strings:
                if DECIMAL_COMMA_NUMBER.fullmatch(string):
                    spellings[string] = re.sub(r"[.\s]", "", string).replace(",", ".")
        numbers = {x: parse_number(spellings.get(x, x)) for x in self._get_distinct_cells()}
        if None in numbers.values():
            return None
        first_cells: dict[Any, Any] = {}
        for cell, number in numbers.items():
            other = first_cells.setdefault(number, cell)
            if other != cell and any(ZERO_PADDED_NUMBER.fullmatch(str(x)) for x in (other, cell)):
                self.raise_cell_error(
                    self.cells.index(cell),
                    f"It also holds {other!r}, which is the same number. Spell them alike, or pass "
                    f"categorical=[{self.name!r}] to keep them distinct",
                )
        return list(map(numbers.get, self.cells))

    def _infer_decimal(self, strings: list[str]) -> str:
        """Return the decimal mark. Locales with a decimal comma use other delimiters."""
        marked = [string for string in strings if "." in string or "," in string]
        if self.table.delimiter in ("", ",") or not marked:
            return "."
        if not all(map(DECIMAL_COMMA_NUMBER.fullmatch, strings)):
            return "."
        if not all(map(AMBIGUOUS_NUMBER.fullmatch, marked)):
            return ","
        if self.table.delimiter == ";" or any("," in string for string in marked):
            self.raise_cell_error(
                self.cells.index(marked[0]),
                'Its separator may group thousands or mark decimals; pass decimal="." or ","',
            )
        return "."

    def _require_category_names(self) -> None:
        """Raise if the strings look like damaged numbers, or like two spellings of one name."""
        fix = f"or pass categorical=[{self.name!r}] to treat each string as a category"
        cells = self._get_distinct_cells()
        names = [cell for cell in cells if parse_number(cell) is None]
        quantities = [name for name in names if QUANTITY.fullmatch(str(name))]
        suspects = [name for name in names if FORMATTED_NUMBER.fullmatch(str(name))]
        suspects += names if len(names) < len(cells) else []
        suspects += quantities if 2 * len(quantities) >= len(names) else []
        spellings: dict[str, Any] = {}
        for name in names:
            if not isinstance(name, str):
                self.raise_cell_error(self.cells.index(name), f"Convert it to a number, {fix}")
        if suspects:
            self.raise_cell_error(
                self.cells.index(suspects[0]),
                "The column seems to hold numbers, but this is not a plain one. Remove units and "
                f'grouping, leave missing cells blank, pass decimal="," for a decimal comma, {fix}',
            )
        for name in names:
            if (other := spellings.setdefault(normalize_name(name).rstrip("."), name)) != name:
                self.raise_cell_error(
                    self.cells.index(name), f"It also holds {other!r}. Spell them alike, {fix}"
                )
